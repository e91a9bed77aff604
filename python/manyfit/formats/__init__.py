"""Writes, or reads back, what was already computed."""
