"""Choosing settings and experiments with a `Model`."""
