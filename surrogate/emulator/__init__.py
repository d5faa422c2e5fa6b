"""A fitted regression from end to end. It needs no scikit-learn."""

from surrogate.emulator.emulator import Emulator
from surrogate.emulator.relocation import relocated, selected

__all__ = ["Emulator", "relocated", "selected"]
