"""A fitted regression from end to end. It needs no scikit-learn."""

from surrogate.emulator.emulator import Emulator

__all__ = ["Emulator"]
