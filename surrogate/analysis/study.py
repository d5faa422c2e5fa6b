"""The evidence about one model, each part computed once."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.counterparts import in_every_shape
from surrogate.analysis.coverage import GroupCoverage, coverage_by_group, shares_inside
from surrogate.analysis.fresh_runs import comparison_of
from surrogate.analysis.highlights import telling_runs
from surrogate.analysis.principal_components import PrincipalComponents
from surrogate.analysis.quantities import (
    is_complex,
    is_slow,
    spread,
    uniform_sample,
)
from surrogate.analysis.run_field import Miss, RunField, on_kept_mesh, placement_of
from surrogate.analysis.sensitivity import Sensitivity, Sweep, sensitivities
from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.emulator.part import Part
from surrogate.emulator.peaks import with_quick_peaks
from surrogate.emulator.pointwise import Pointwise
from surrogate.emulator.units import unit_of
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.value_maps import Logarithm
from surrogate.files.fields import saved_mesh, saved_run_meshes
from surrogate.uncertainty.distributions import Distributions

SHOWN = 6  # quantities; the report's table has the others


@final
class Study:
    """A fitted model, and the evidence about it.

    Args:
        model: A fitted `Surrogate`.
        test: Inputs and outputs `(X, Y)` of runs that the model has not seen, and optionally
            their numbers. Without them, the plots show the runs held out in the fit.
        mesh: To draw fields on: a `meshio.Mesh`. By default the one saved with the model. A list
            holds that of each test run.
        points: If each test run has its own, a list of them, as `predict` takes it.
        units: Of inputs and outputs, by name, beside those that the model was saved with.
    """

    def __init__(
        self,
        model: Any,
        test: Any = None,
        mesh: Any = None,
        *,
        points: list[Any] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.emulator: Emulator = model if isinstance(model, Emulator) else model.emulator
        self.mesh = saved_mesh(self.emulator) if mesh is None else mesh
        self.record: dict[str, Any] = self.emulator.attachments.get("study", {})
        self.units = units or {}
        self.quantities = list(self.emulator.outputs.quantities)
        self.held_out = Comparison.held_out(self.emulator)
        self.tested = (
            None if test is None else comparison_of(self.emulator, test, self.mesh, points)
        )
        if not self.held_out.singles and not isinstance(self.mesh, list):
            self.held_out = attrs.evolve(self.held_out, mesh=self.mesh)
        self.runs = self.tested or self.held_out
        self.is_validated = self.emulator.highest_coverage > 0
        # Of a model that is only a basis, no held-out projections are kept.
        self.compares_runs = test is not None or not self.emulator.is_basis_only
        self._sensitivities: dict[Quantity, Sensitivity] = {}
        self._sweep = cache(lambda number, is_slow: Sweep.of(self._sampled, number, is_slow))
        self._explicable = cache(self._explicable_part)
        self.telling_fields = cache(self._telling_fields)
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

    def is_remeshed(self, quantity: Quantity) -> bool:
        """Did each run have its own mesh, so that the model's points only stand in for them?"""
        placement = placement_of(self.emulator, quantity)
        return bool(placement and not placement.is_common and placement.points.dimension > 1)

    def is_half_trained(self, quantity: Quantity) -> bool:
        """Are its held-out runs shown, as predicted by networks that then trained on?"""
        parts = self.submodels(quantity) if self.tested is None else []
        sources = (source for each in parts for source in getattr(each, "sources", [each]))
        return any(
            isinstance(each, Pointwise) and _has_network(each.describe()) for each in sources
        )

    @property
    def row(self) -> str:
        """What the numbers of the runs count: the runs of a study, or the rows of a table."""
        return "run" if self.record.get("made_runs") and self.tested is None else "row"

    def is_logarithmic(self, quantity: Quantity) -> bool:
        maps = (each.decoder.value_map for each in self.submodels(quantity))
        return any(isinstance(each, Logarithm) for each in maps)

    def hardest(self, count: int) -> list[Quantity]:
        """Up to `count` quantities that vary, those of largest error, in their own order."""
        return sorted(self._ranked[:count], key=self.quantities.index)

    @cached_property
    def shown(self) -> list[Quantity]:
        return self.hardest(SHOWN)

    @cached_property
    def explained(self) -> list[Quantity]:
        """Those of the `shown` that can be predicted for any inputs, with no mesh of the shape."""
        return [quantity for quantity in self.shown if self._explicable(quantity)]

    def leading_inputs(self, count: int) -> Indices:
        """Rising: those that the hardest output depends on most."""
        width, hardest = len(self.emulator.inputs.names), filter(self._explicable, self._ranked)
        if width <= count or (quantity := next(hardest, None)) is None:
            return np.arange(min(width, count))
        return np.sort(self.sensitivity(quantity).inputs[:count])

    def unit(self, name: str) -> str:
        """A shipped formula keeps the unit of its source."""
        return unit_of(self.emulator, name, self.units)

    def labelled(self, name: str) -> str:
        return f"{name} [{unit}]" if (unit := self.unit(name)) else name

    def miss(self, run: int, quantity: Quantity) -> Miss:
        alone = self.runs.alone(run)
        return RunField.of(alone, self.emulator, quantity, alone.mesh).largest_miss()

    def sensitivity(self, quantity: Quantity) -> Sensitivity:
        """The quantities that are shown share one pass of predictions."""
        if quantity not in self._sensitivities:
            wanted = self.explained if quantity in self.explained else [quantity]
            found = sensitivities(self._sampled, list(map(self._explained_part, wanted)))
            self._sensitivities |= zip(wanted, found.values(), strict=True)
        return self._sensitivities[quantity]

    def effects(self, number: int, quantity: Quantity) -> tuple[Array, Array]:
        """An input's values, (s,), and a number's parts or a field's amplitudes, (s, draws, k).

        A field on meshes of its own has no modes, and gives its root mean square.
        """
        part = self._explained_part(quantity)
        sweep = self._sweep(number, is_slow(self.emulator, quantity))
        if self.is_remeshed(quantity):
            squares = sweep.outputs(uniform_sample(self.emulator, part)) ** 2
            return sweep.values, np.sqrt(squares.mean(axis=2, keepdims=True))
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

    def _telling_fields(self, quantity: Quantity) -> dict[str, RunField]:
        """In the "typical" and the "worst" run. Of held-out meshes, a model keeps only a few."""
        kept = {} if self.tested else saved_run_meshes(self.emulator)
        rows, fields = self.emulator.held_out().numbers.tolist(), {}
        among = np.isin(rows, list(kept)) if kept and self.is_remeshed(quantity) else True
        for label, run in telling_runs(self.runs, quantity, among).items():
            alone = self.runs.alone(run)
            if kept and (mesh := kept.get(rows[run])):
                true = self.emulator.attachments.get("run_fields", {}).get(str(rows[run]), {})
                whole = on_kept_mesh(self.emulator, rows[run], mesh, true)
                alone = attrs.evolve(whole, numbers=alone.numbers)
            fields[label] = RunField.of(alone, self.emulator, quantity, alone.mesh)
        return fields

    def _explicable_part(self, quantity: Quantity) -> Quantity | None:
        """What can be predicted of it for any inputs, with no mesh of the shape."""
        if any(each.lacks_mesh and each.name == quantity.name for each in self.emulator.derived):
            return None
        if not (self.is_remeshed(quantity) and (placed := placement_of(self.emulator, quantity))):
            return quantity
        part = in_every_shape(placed, [run.emulator for run in self.held_out.singles], quantity)
        return part if part.size else None

    def _explained_part(self, quantity: Quantity) -> Quantity:
        if (part := self._explicable(quantity)) is None:
            raise ValueError(f"{quantity.name} needs a mesh of each shape. Choose another output.")
        return part

    @cached_property
    def _sampled(self) -> Emulator:
        """For statistics over many inputs."""
        (table,) = Distributions.of(self.emulator.inputs, None).draw(8, seed=0)
        return with_quick_peaks(self.emulator, table)

    @cached_property
    def _ranked(self) -> list[Quantity]:
        varying = (quantity for quantity in self.quantities if spread(self.emulator, quantity))
        shares = {quantity: self.runs.relative_rmse(quantity) for quantity in varying}
        return sorted((q for q in shares if not np.isnan(shares[q])), key=lambda q: -shares[q])

    @cached_property
    def _samples(self) -> dict[str, Indices]:
        return {quantity.name: uniform_sample(self.emulator, quantity) for quantity in self.shown}


def _has_network(description: Description) -> bool:
    return description["kind"] == "network" or any(map(_has_network, description["parts"]))
