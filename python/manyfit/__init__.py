"""Small neural networks for process data, trained from thousands of starts."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use: scikit-learn takes a second to import, and a `Model`
# needs none of it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
