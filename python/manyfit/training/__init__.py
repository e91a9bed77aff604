"""Rows, scaling, seeds and starting weights become batches; one scheduler runs them."""
