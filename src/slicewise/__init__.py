"""Fast kernel sums and distances between samples, in any dimension, with a checked error."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so a program pays only for the
# parts, and the dependencies, that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
