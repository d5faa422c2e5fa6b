"""The peak of a wide field for statistics over many inputs, without the whole field for each."""

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.derived import Derived
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.part import Part

PILOT_ROWS = 32
TOLERANCE = 0.01  # of the peak's standard deviation


def with_quick_peaks(emulator: Emulator, table: Array) -> Emulator:
    """Each is sought where it lies in some rows of the table, if that finds it in some others."""

    def quick(part: Part) -> Part:
        if not (isinstance(part, Derived) and part.is_wide_peak) or part.lacks_mesh:
            return part
        near, others = part.at(table[:PILOT_ROWS]).near_its_peak(), table[-PILOT_ROWS:]
        exact = part.predict(others)
        finds_it = np.abs(near.predict(others) - exact).max() <= TOLERANCE * exact.std()
        return near if finds_it else part

    return attrs.evolve(emulator, submodels=tuple(map(quick, emulator.submodels)))
