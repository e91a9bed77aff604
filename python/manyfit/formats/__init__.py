"""A model for other programs, and from them."""
