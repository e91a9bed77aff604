"""Columns, rows, folds and random streams."""
