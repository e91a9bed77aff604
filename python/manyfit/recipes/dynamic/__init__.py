"""The default dynamic model: closed loops, chosen by simulating held-out stretches."""
