"""What the plots of one model are drawn from, each part computed once."""

from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.files.fields import saved_mesh
from surrogate.plots.quantities import Quantity, quantities
from surrogate.plots.runs import Runs
from surrogate.plots.sensitivity import Sensitivity
from surrogate.plots.surface import Surface

SHOWN = 6  # quantities; the report's table has the others
FEWEST_IN_GROUP = 5


@final
@attrs.frozen
class Held:
    """The share of true values that the intervals held, in a group of runs or outputs."""

    label: str
    share: float
    runs: int
    promised: float

    @property
    def chance(self) -> float:
        """How far chance moves the share: two standard errors, if a run's outputs miss together."""
        return float(2 * np.sqrt(self.promised * (1 - self.promised) / self.runs))

    @property
    def falls_short(self) -> bool:
        return self.share < self.promised - max(1.25 * self.chance, 0.05)


@final
class Study:
    """A fitted model, and the evidence about it.

    Args:
        model: A fitted `Surrogate`.
        test: Inputs and outputs `(X, Y)` of runs that the model has not seen, and optionally
            their numbers. Without them, the plots show the runs held out in the fit.
        mesh: To draw fields on: a `meshio.Mesh`. By default the one saved with the model.
    """

    def __init__(self, model: Any, test: tuple[Any, ...] | None = None, mesh: Any = None) -> None:
        self.emulator: Emulator = model if isinstance(model, Emulator) else model.emulator
        self.mesh = saved_mesh(self.emulator) if mesh is None else mesh
        self.quantities = quantities(self.emulator)
        self.held_out = Runs.held_out(self.emulator)
        self.tested = None if test is None else Runs.tested(self.emulator, *test)
        self.runs = self.tested or self.held_out
        self.is_validated = self.emulator.validation.calibration.runs > 1
        self.description = self.emulator.describe()
        self._sensitivities: dict[Quantity, Sensitivity] = {}

    @staticmethod
    def of(model: Any) -> "Study":
        return model if isinstance(model, Study) else Study(model)

    def quantity(self, output: str | int) -> Quantity:
        for number, quantity in enumerate(self.quantities):
            if output in (number, quantity.name):
                return quantity
        names = listed(quantity.name for quantity in self.quantities)
        raise ValueError(f"There is no output {output!r}. Give the name or number of: {names}.")

    def hardest(self, count: int) -> list[Quantity]:
        """Up to `count` quantities that vary, those of largest error, in their own order."""
        varying = [quantity for quantity in self.quantities if quantity.spread]
        ranked = sorted(varying, key=lambda quantity: -quantity.relative(self.runs.rmse))[:count]
        return sorted(ranked, key=lambda quantity: quantity.field.start)

    @cached_property
    def surface(self) -> Surface | None:
        return None if self.mesh is None else Surface.of(self.mesh)

    @cached_property
    def shown(self) -> list[Quantity]:
        return self.hardest(SHOWN)

    def sensitivity(self, quantity: Quantity) -> Sensitivity:
        """The quantities that are shown share one pass of predictions."""
        if quantity not in self._sensitivities:
            wanted = self.shown if quantity in self.shown else [quantity]
            self._sensitivities |= Sensitivity.of(self.emulator, wanted)
        return self._sensitivities[quantity]

    @property
    def level(self) -> float | None:
        """The coverage to show: 90%, or less where too few runs can vouch for that."""
        highest = self.emulator.validation.calibration.highest_coverage
        return next((level for level in (0.9, 0.8, 0.5) if level <= highest), None)

    def inside(self, level: float) -> Array:
        """(runs, shown): the share of each quantity's values that lie in their intervals."""
        return np.column_stack([self.runs.inside(q.sampled, level).mean(1) for q in self.shown])

    @cached_property
    def coverages(self) -> list[Held]:
        """Of all values, then of each output and each group of runs; empty with no intervals."""
        if (level := self.level) is None or not self.shown:
            return []
        inside = self.inside(level)
        groups = [("All values", inside)]
        if len(self.shown) > 1:
            groups += [(q.name, column) for q, column in zip(self.shown, inside.T, strict=True)]
        regions = self._regions().items()
        groups += [(label, inside[rows]) for label, rows in regions if sum(rows) >= FEWEST_IN_GROUP]
        return [Held(label, float(held.mean()), len(held), level) for label, held in groups]

    def _regions(self) -> dict[str, Mask]:
        """Groups that are known before the truth is, so that each should keep the promise."""
        codec, runs = self.emulator.inputs, self.runs
        table, z, spread = (values[: runs.fair] for values in (runs.table, runs.z, runs.spread))
        offsets = (table - (codec.low + codec.high) / 2) * codec.gain
        measures = {
            ("Central inputs", "Outer inputs"): np.linalg.norm(offsets, axis=1),
            ("Ordinary predictions", "Extreme predictions"): np.linalg.norm(z, axis=1),
            ("Narrow intervals", "Wide intervals"): spread,
        }
        regions: dict[str, Mask] = {}
        for (lowest, highest), measure in measures.items():
            low, high = np.quantile(measure, [1 / 3, 2 / 3])
            if high > 1.01 * low:
                regions |= {lowest: measure <= low, highest: measure >= high}
        return regions | {"Outside the training range": runs.outside[: runs.fair]}
