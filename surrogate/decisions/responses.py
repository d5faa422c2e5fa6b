"""The values that a decision rests on, as a function of points of the unit cube."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.decisions.minimize import Output
from surrogate.decisions.space import Space
from surrogate.emulator import Emulator, relocated
from surrogate.emulator.derived import Derived
from surrogate.emulator.part import Part
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.modes import ALL
from surrogate.encoding.outputs import OutputLayout
from surrogate.runtime import blocks

STEP, MESH_STEP = 1e-6, 1e-3  # of a difference quotient, without and with new points at each step
RELOCATION_WORK = 1 << 23  # in the unit of `Part.cost`


@final
@attrs.frozen(eq=False)
class _View:
    """The model at some points, with only the submodels of the wanted columns."""

    emulator: Emulator
    columns: Indices  # rising
    order: Indices  # the place among those of each wanted value

    @classmethod
    def of(cls, emulator: Emulator, wanted: Indices) -> Self:
        columns, order = np.unique(wanted, return_inverse=True)
        parts = [each for each in emulator.submodels if np.isin(each.columns, columns).any()]
        return cls(attrs.evolve(emulator, submodels=tuple(parts)), columns, order)


@final
@attrs.frozen(eq=False)
class Responses:
    """Some outputs side by side, (n, k). A field sits at `points`, or at `points(x)`."""

    emulator: Emulator
    space: Space
    outputs: tuple[Output, ...] | None  # None for all that were fitted
    points: Any = None
    kept: Any = ALL  # among their values
    n_jobs: int | None = 1

    @cached_property
    def typical(self) -> Emulator:
        """The model at the points of one design."""
        return self.placed(self._typical_point)

    @cached_property
    def columns(self) -> Indices:
        """(k,): in a flat row of the `typical` model."""
        columns: Indices = self._all_columns(self.typical)[self.kept]
        return columns

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._view.emulator.submodels

    @property
    def fitted_parts(self) -> list[Part]:
        """The submodels behind them, as they were fitted."""
        own = (each.sources if isinstance(each, Derived) else [each] for each in self.parts)
        names = {part.name for parts in own for part in parts}
        return [each for each in self.emulator.underived.submodels if each.name in names]

    @property
    def work(self) -> int:
        """Of one row, in the unit of `Part.cost`."""
        counts = (np.isin(each.columns, self.columns).sum() for each in self.parts)
        work = sum(max(each.cost, 1) * int(n) for each, n in zip(self.parts, counts, strict=True))
        return work + RELOCATION_WORK * callable(self.points)

    def places(self, output: Output) -> Indices:
        """Where the values of one of its outputs stand among all of theirs."""
        assert self.outputs is not None
        sizes = [len(self.typical.outputs.columns_of(each)) for each in self.outputs]
        number = self.outputs.index(output)
        return sum(sizes[:number]) + np.arange(sizes[number])

    def placed(self, u: Array) -> Emulator:
        """The whole model at the points of one design."""
        points = self.points
        if callable(points):
            points = points(self.space.labelled(u[None])[0])
        if isinstance(points, Emulator):  # from the command line, which moves it onto a mesh
            return points
        return self.emulator if points is None else relocated(self.emulator, points)

    def values(self, u: Array, near: Array | None = None) -> Array:
        """(n, k). Angles are turned to within half a period of `near`, (k,)."""

        def read(view: _View, at: Predictions) -> Array:
            if near is None:
                return at.values(view.columns)
            return at.nearest(y := at.values(view.columns), _like(y, near, view), view.columns)

        return self._read(u, read)

    def interval(self, u: Array, coverage: float) -> Array:
        """(2, n, k)."""
        return self._read(u, lambda view, at: np.array(at.interval(coverage, view.columns)))

    def errors(self, u: Array, count: int, seed: int) -> Array:
        """(count, n, k): joint draws of the true values less the predictions."""

        def read(view: _View, at: Predictions) -> Array:
            draws, y = at.vouching(0.5).sample(count, seed, view.columns), at.values(view.columns)
            return np.array([at.nearest(each, y, view.columns) - y for each in draws])

        return self._read(u, read, count)

    def slopes(self, u: Array) -> Array:
        """(k, width), at one point: analytic, unless the field's points move with it."""
        step = MESH_STEP if callable(self.points) else STEP
        steps = np.where(u > 0.5, -step, step) * self.space.is_continuous
        stepped = np.vstack([u, u + np.diag(steps)])
        rates = np.divide(1, steps, out=np.zeros(len(u)), where=steps != 0)
        if callable(self.points):
            y = self.values(stepped)
            return np.array((y[1:] - y[0]).T * rates)
        view, table = self._view, self.space.table(stepped)
        gradient = view.emulator.flat_gradient(table[:1], self.n_jobs)[:, 0]
        slopes: Array = ((table[1:] - table[0]) @ gradient[:, self.columns]).T * rates
        return slopes

    def whole_row(self, u: Array, coverage: float | None) -> tuple[OutputLayout, Array]:
        """The layout of one design's outputs, and (3, m): their values, lows and highs."""
        emulator = self.placed(u).meshless
        at = emulator.at(self.space.table(u[None]), self.n_jobs)
        y = at.values()
        flat = np.vstack([y, *(at.interval(coverage) if coverage else [y + np.nan] * 2)])
        flat[:, without_points(emulator)] = np.nan
        return emulator.outputs, flat

    @cached_property
    def _typical_point(self) -> Array:
        """A mesher is only asked for designs that meet the conditions."""
        u = self.space.scattered(1024, np.random.default_rng(0))
        u = u[np.argsort(np.abs(u - 0.5).sum(axis=1))]
        return np.array(u[self.space.allows(u).argmax()])

    @cached_property
    def _view(self) -> _View:
        if np.isin(self.columns, without_points(self.typical)).any():
            raise ValueError(
                "That takes a field for which each run had points of its own, so say where to "
                "predict it. Give points=, as nodes or a function of the design; on the command "
                "line, --mesh, with --mesher if the shape varies. For one number, such as a peak, "
                "it is quicker to fit its value in each run, which a study's log.csv has."
            )
        return _View.of(self.typical, self.columns)

    def _all_columns(self, emulator: Emulator) -> Indices:
        if self.outputs is None:
            return np.arange(emulator.outputs.size)
        return np.concatenate([emulator.outputs.columns_of(each) for each in self.outputs])

    def _views(self, u: Array, depth: int) -> Iterator[tuple[_View, Array]]:
        if not callable(self.points):
            size = blocks.BLOCK_VALUES // (depth * len(self.columns))
            yield from ((self._view, u[rows]) for rows in blocks.ranges(len(u), size))
            return
        for row in u:
            columns = self._all_columns(emulator := self.placed(row))
            if len(columns) != len(self._all_columns(self.typical)):
                raise ValueError(
                    "The number of points differs between designs, so a field's values cannot be "
                    "named one by one. Derive a number, as in model.derive(peak='max(T)')."
                )
            yield _View.of(emulator, columns[self.kept]), row[None]

    def _read(self, u: Array, read: Callable[[_View, Predictions], Array], depth: int = 1) -> Array:
        found = [
            read(view, view.emulator.at(self.space.table(rows), self.n_jobs))[..., view.order]
            for view, rows in self._views(u, depth)
        ]
        return np.concatenate(found, axis=-2) if found else np.empty((0, len(self.columns)))


def _like(y: Array, values: Array, view: _View) -> Array:
    """The wanted `values` in the view's order, for each row of y."""
    row = np.empty(len(view.columns))
    row[view.order] = values
    return np.broadcast_to(row, y.shape)


def without_points(emulator: Emulator) -> Indices:
    """The columns of fields whose points only stand in for a design's own, and of their derived."""
    own = {each.name: each.columns for each in emulator.placements if not each.is_common}
    derived = [e.columns for e in emulator.derived if e.lacks_mesh or e.formula.field in own]
    return np.concatenate([np.empty(0, np.intp), *own.values(), *derived])
