"""A field as a function of the inputs and the position, predicted point by point."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.fitted import Description
from surrogate.core.tracing import Symbolic
from surrogate.emulator import power_law  # noqa: F401 (stored names)
from surrogate.emulator.part import Evaluated, Part
from surrogate.emulator.submodel import Evaluation, Submodel
from surrogate.encoding.interpolation import nearest
from surrogate.encoding.modes import ALL
from surrogate.encoding.placement import Placement
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor, count_jobs
from surrogate.storage.flatten import stored_as
from surrogate.validation.examples import Examples, compact

CHUNK_PAIRS = 1 << 14  # of a row and a point
COST = 1024  # of a value, against decoding one


@stored_as("point_model")
@final
@attrs.frozen(eq=False)
class PointModel:
    """The model of a field's components at one point, from the table [inputs, position]."""

    submodel: Submodel
    components: Indices  # rising: those of the placement that it predicts
    logarithmic: Mask  # (p,): the coordinates that it takes the logarithm of
    # The points of the example runs, whose `table` has only the coordinates.
    held: Examples = attrs.field(converter=compact)


def coordinates(positions: Array, logarithmic: Mask) -> Array:
    if (positions[:, logarithmic] <= 0).any():
        raise ValueError("The points of the fit were positive and spanned decades. Give such ones.")
    return np.log(positions, where=logarithmic, out=positions.copy())


@stored_as("pointwise")
@final
@attrs.frozen(eq=False)
class Pointwise(Part):
    """A `PointModel` at the points of a placement.

    Its `decoder` predicts nothing. It holds each output's limits, and a linear basis of the runs.
    """

    model: PointModel
    placement: Placement

    @property
    def cost(self) -> int:
        return COST

    def at(self, table: Array, n_jobs: int | None = -1) -> "PointEvaluation":
        return PointEvaluation(self, table, n_jobs)

    def held_out(self) -> "PointEvaluation":
        examples = self.validation.examples
        return PointEvaluation(self, examples.table, 1, examples.numbers)

    def predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        if not isinstance(table, Symbolic):
            return self.at(table, n_jobs).values()
        positions, points, outputs = self.locate_columns(ALL)
        y = table.beside_each(positions, lambda pair: self.model.submodel.predict(pair, 1))
        return self.decoder.clip(y[None, points, outputs])

    def gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        inner, width = self.model.submodel, table.shape[1]
        evaluation = self.at(table, n_jobs)
        slopes = evaluation.over_pairs(lambda t, _: inner.gradient(t, 1)[:width], ALL, (width,))
        assert self.decoder.limits is not None
        slopes[..., self.decoder.limits[0] == self.decoder.limits[1]] = 0
        return slopes

    def describe(self) -> Description:
        line = "Point by point, from the inputs and the position"
        return {"kind": "pointwise", "lines": [line], "parts": [self.model.submodel.describe()]}

    def check(self) -> None:
        self.inputs.check()
        self.model.submodel.check()
        flat = (self.mean, self.std, self.validation.rmse, self.decoder.codec.mean)
        if {array.shape for array in flat} != {self.columns.shape}:
            raise ValueError("its arrays disagree on the number of outputs")
        self.at(self.inputs.low[None]).values([0, -1])

    def locate_columns(self, columns: Any) -> tuple[Array, Indices, Indices]:
        """The coordinates of their distinct points; for each, its point there and its output."""
        points, components = self.placement.locate(self.columns[columns])
        distinct, points = np.unique(points, return_inverse=True)
        positions = coordinates(self.placement.points[distinct], self.model.logarithmic)
        return positions, points, np.searchsorted(self.model.components, components)


@final
@attrs.frozen(eq=False)
class PointEvaluation(Evaluated):
    """Of a held-out run, each point gets the values of the nearest one that was validated."""

    submodel: Pointwise
    table: Array
    n_jobs: int | None
    numbers: Indices | None = None  # of the rows in the user's arrays, if they are held out

    def values(self, columns: Any = ALL) -> Array:
        return self.remembered(partial(self._read, Evaluation.values), columns)

    def true(self, columns: Any = ALL) -> Array:
        return self._read(Evaluation.true, columns)

    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        low, high = self._read(lambda each: np.array(each.interval(coverage)), columns, (2,))
        return low, high

    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        """A draw is a smooth function of the inputs and the position, the same in every chunk."""
        return self._read(lambda each: each.sample(count, seed, ALL, coverage), columns, (count,))

    def take(self, rows: Indices) -> Self:
        numbers = None if self.numbers is None else self.numbers[rows]
        return attrs.evolve(self, table=self.table[rows], numbers=numbers)

    def over_pairs(
        self, function: Callable[[Array, slice], Array], columns: Any, lead: tuple[int, ...]
    ) -> Array:
        """(*lead, n, k), from `function(table of pairs, its rows)`, which is (*lead, pairs, c)."""
        positions, points, outputs = self.submodel.locate_columns(columns)
        (count, width), components = self.table.shape, len(self.submodel.model.components)
        result = np.empty((*lead, count, len(positions), components))

        def fill(chunk: tuple[slice, slice]) -> None:
            rows, here = self.table[chunk[0]], positions[chunk[1]]
            pairs = np.empty((len(rows), len(here), width + here.shape[1]))
            pairs[..., :width], pairs[..., width:] = rows[:, None], here
            found = function(pairs.reshape(-1, pairs.shape[2]), chunk[0])
            result[..., chunk[0], chunk[1], :] = found.reshape(*lead, *pairs.shape[:2], components)

        step = max(CHUNK_PAIRS // max(len(positions), 1), 1) if self.numbers is None else 1
        parts = blocks.ranges(len(positions), CHUNK_PAIRS)
        chunks = [(rows, part) for rows in blocks.ranges(count, step) for part in parts]
        Executor(count_jobs(self.n_jobs)).map(fill, chunks)
        flat = result.reshape(*lead, count, len(positions) * components)
        places = points * components + outputs
        return flat if np.array_equal(places, np.arange(flat.shape[-1])) else flat[..., places]

    def _read(
        self, read: Callable[[Evaluation], Array], columns: Any, lead: tuple[int, ...] = ()
    ) -> Array:
        y = self.over_pairs(lambda pairs, rows: read(self._inner(pairs, rows)), columns, lead)
        return self.submodel.decoder.clip(y, columns)

    def _inner(self, pairs: Array, rows: slice) -> Evaluation:
        model, width = self.submodel.model, self.table.shape[1]
        if self.numbers is None:
            return model.submodel.at(pairs, 1)
        own = np.flatnonzero(model.held.numbers == self.numbers[rows.start])
        held = model.held.take(own[nearest(model.held.table[own], pairs[:, width:])])
        table = np.hstack([pairs[:, :width], held.table])
        return model.submodel.held_out(attrs.evolve(held, table=table))
