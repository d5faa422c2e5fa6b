"""The error model of one fitted model. Intervals, samples and the stated error all read it."""

from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.storage.flatten import stored_as
from surrogate.validation.calibration import Calibration
from surrogate.validation.examples import Examples
from surrogate.validation.region import Region

NOTEWORTHY = 0.01, 0.1  # of an output's standard deviation: never below, and always above
OUTSIDE = 0.05  # widths of the box: a new draw of the same inputs may lie that far beyond it


@stored_as("set_aside")
@final
@attrs.frozen(eq=False)
class SetAside:
    """Runs that the model does not follow. Near each, the intervals include its outputs."""

    x: Array  # (k, d)
    radii: Array  # (k,)
    values: Array  # (k, m)

    def near(self, x: Array) -> Mask:
        """(k, n)."""
        near: Mask = np.linalg.norm(x - self.x[:, None], axis=2) <= self.radii[:, None]
        return near


@stored_as("error_model")
@final
@attrs.frozen(eq=False)
class Validation:
    """What the held-out runs showed. Its size does not grow with their number."""

    rmse: Array  # (m,), in the user's units
    relative: float  # RMS error over the outputs' deviation, in the inner product or scaled alike
    learned: bool  # does it beat the mean of the outputs?
    projects: bool  # are those the errors of a projection, for a model that is only a basis?
    calibration: Calibration
    region: Region
    examples: Examples
    set_aside: SetAside | None = None

    def untested(self, table: Array) -> Mask:
        """(n,): the rows that are outside the box, or unlike the runs by more than the error."""
        unlike = self.region.untested(table) > self._noteworthy
        untested: Mask = unlike | (self.region.box.outside(table) > OUTSIDE)
        return untested

    def causes(self, probes: Array) -> list[tuple[str, ...]]:
        """The sets of inputs that the runs do not vary enough to test the probes."""
        return list(self.region.causes(probes, self._noteworthy))

    @property
    def _noteworthy(self) -> float:
        return float(np.clip(self.relative, *NOTEWORTHY))
