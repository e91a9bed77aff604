"""A table becomes an Analysis: inputs, split, fit, verdict, report."""
