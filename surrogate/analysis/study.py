"""The evidence about one model, each part computed once."""

from functools import cache, cached_property, partial
from typing import Any, final

import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.coverage import GroupCoverage, coverage_by_group, shares_inside
from surrogate.analysis.principal_components import PrincipalComponents
from surrogate.analysis.quantities import is_complex, spread, uniform_sample
from surrogate.analysis.sensitivity import Sensitivity, Sweep, sensitivities
from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.emulator.part import Part
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.value_maps import Logarithm
from surrogate.files.fields import saved_mesh

SHOWN = 6  # quantities; the report's table has the others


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
        self.quantities = list(self.emulator.outputs.quantities)
        self.held_out = Comparison.held_out(self.emulator)
        self.tested = None
        if test is not None:
            X, *results = test
            self.tested = Comparison.tested(self.emulator, self.emulator.inputs.table(X), *results)
            if not any(errors.counts.any() for errors in self.tested.errors.values()):
                raise ValueError("Every output of the test runs is missing. Give their results.")
        self.runs = self.tested or self.held_out
        self.is_validated = self.emulator.highest_coverage > 0
        # Of a model that is only a basis, no held-out projections are kept.
        self.compares_runs = test is not None or not self.emulator.is_basis_only
        self._sensitivities: dict[Quantity, Sensitivity] = {}
        self._sweep = cache(partial(Sweep.of, self.emulator))
        self.components = cache(partial(PrincipalComponents.of, self.held_out))

    @staticmethod
    def of(model: Any) -> "Study":
        return model if isinstance(model, Study) else Study(model)

    def quantity(self, output: str | int) -> Quantity:
        for number, quantity in enumerate(self.quantities):
            if output in (number, quantity.name):
                return quantity
        names = listed(quantity.name for quantity in self.quantities)
        raise ValueError(f"There is no output {output!r}. Give the name or number of: {names}.")

    def submodels(self, quantity: Quantity) -> list[Part]:
        """A field has several if parts of it are missing in other runs than the rest."""
        every = self.emulator.submodels
        return [each for each in every if np.isin(each.columns, quantity.columns).any()]

    def is_logarithmic(self, quantity: Quantity) -> bool:
        maps = (each.decoder.value_map for each in self.submodels(quantity))
        return any(isinstance(each, Logarithm) for each in maps)

    def hardest(self, count: int) -> list[Quantity]:
        """Up to `count` quantities that vary, those of largest error, in their own order."""
        return sorted(self._ranked[:count], key=self.quantities.index)

    @cached_property
    def shown(self) -> list[Quantity]:
        return self.hardest(SHOWN)

    def sensitivity(self, quantity: Quantity) -> Sensitivity:
        """The quantities that are shown share one pass of predictions."""
        if quantity not in self._sensitivities:
            wanted = self.shown if quantity in self.shown else [quantity]
            self._sensitivities |= sensitivities(self.emulator, wanted)
        return self._sensitivities[quantity]

    def effects(self, number: int, quantity: Quantity) -> tuple[Array, Array]:
        """An input's values, (s,), and a number's parts or a field's amplitudes, (s, draws, k)."""
        sweep = self._sweep(number)
        if quantity.size > 1:
            amplitudes = map(self.components(quantity).amplitudes, sweep.predictions)
            return sweep.values, np.array(list(amplitudes))
        parts = 1 + is_complex(self.emulator, quantity)
        return sweep.values, sweep.outputs(quantity.columns[:parts])

    @property
    def level(self) -> float | None:
        """The coverage to show: 90%, or less where too few runs can vouch for that."""
        highest = 0 if self.emulator.is_basis_only else self.emulator.highest_coverage
        return next((level for level in (0.9, 0.8, 0.5) if level <= highest), None)

    def inside(self, level: float) -> Array:
        """(runs, shown): the share of each quantity's values that lie in their intervals."""
        return shares_inside(self.runs, self._samples, level)

    @cached_property
    def coverages(self) -> list[GroupCoverage]:
        """Of all values, then of each output and each group of runs; empty with no intervals."""
        if self.level is None or not self.shown:
            return []
        return coverage_by_group(self.runs, self._samples, self.level)

    @cached_property
    def _ranked(self) -> list[Quantity]:
        varying = (quantity for quantity in self.quantities if spread(self.emulator, quantity))
        shares = {quantity: self.runs.relative_rmse(quantity) for quantity in varying}
        return sorted((q for q in shares if not np.isnan(shares[q])), key=lambda q: -shares[q])

    @cached_property
    def _samples(self) -> dict[str, Indices]:
        return {quantity.name: uniform_sample(self.emulator, quantity) for quantity in self.shown}
