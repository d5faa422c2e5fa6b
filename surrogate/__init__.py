"""Surrogate models of expensive simulations.

The public names stand in `__init__.pyi`. Each is imported at first use, because scikit-learn
alone takes a second to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
