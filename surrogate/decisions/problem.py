"""A design problem on the unit cube: its costs, its constraints with their margins, its walls."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.decisions.caution import Caution
from surrogate.decisions.minimize import Criteria
from surrogate.decisions.responses import Responses
from surrogate.runtime import blocks

WORK = 1 << 19  # of one row, in the unit of `Part.cost`, up to which a search is full

Wall = Callable[[Array], Mask]
"""Says which points a design may take."""


@final
@attrs.frozen(eq=False)
class Trials:
    """Points that were evaluated."""

    u: Array  # (n, width)
    costs: Array  # (n, k); NaN behind the conditions
    violation: Array  # (n,): the worst excess with its margin, in the output's scale, or 0
    open: Mask  # (n, walls)

    @property
    def feasible(self) -> Mask:
        feasible: Mask = self.open.all(axis=1) & (self.violation <= 0)
        return feasible

    def take(self, rows: Indices | Mask | slice) -> "Trials":
        return Trials(*(each[rows] for each in attrs.astuple(self, recurse=False)))

    @staticmethod
    def joined(several: "list[Trials]") -> "Trials":
        fields = (attrs.astuple(each, recurse=False) for each in several)
        return Trials(*map(np.concatenate, zip(*fields, strict=True)))


@final
@attrs.define(eq=False)
class Problem:
    """Constraints hold a *margin* from the prediction: the interval's, times a `Caution`.

    An interval may take hundreds of draws of a field. So margins are measured at a few points,
    among them every result, and any other point borrows those of the nearest.
    """

    responses: Responses
    criteria: Criteria  # on the responses, followed by all inputs
    coverage: float | None
    walls: Mapping[str, Wall]  # the first is the conditions, behind which nothing is evaluated
    _measured: list[Array] = attrs.Factory(list)
    _margins: list[Array] = attrs.Factory(list)
    _known: dict[bytes, Array] = attrs.Factory(dict)  # rows, by their points

    @cached_property
    def effort(self) -> float:
        """The share of a full search that the model's speed allows."""
        return min(WORK / self.responses.work, 1)

    @cached_property
    def scales(self) -> Array:
        """Of each of the `rows`' columns: its deviation over the runs, or a number like it."""
        own, codec = self.responses, self.responses.space.codec
        spreads = np.append(own.typical.std[own.columns], (codec.high - codec.low) / 3)
        spreads = np.nan_to_num(spreads)
        for output in own.outputs or ():  # a field's quiet values must not decide
            spreads[own.places(output)] = spreads[own.places(output)].max()
        return np.where(spreads > 0, spreads, 1.0)

    @property
    def measured(self) -> Array:
        """(n, width): the points whose own margins are known."""
        return np.reshape(self._measured, (-1, self.responses.space.width))

    def rows(self, u: Array) -> Array:
        """(n, k + d): the responses and the inputs. They are kept, since each may take a mesh."""
        keys, rows = [point.tobytes() for point in u], np.empty((len(u), len(self.scales)))
        is_new = np.array([key not in self._known for key in keys], bool)
        if len(new := u[is_new]):
            rows[is_new] = np.hstack([self.responses.values(new), self.responses.space.table(new)])
        for key, row in zip(keys, rows, strict=True):
            if key in self._known:
                row[:] = self._known[key]
            elif len(self._known) * len(row) < blocks.BLOCK_VALUES:
                self._known[key] = row.copy()
        return rows

    def slopes(self, u: Array) -> Array:
        """(k + d, width): of the row at one point."""
        space, steps = self.responses.space, np.where(u > 0.5, -1e-6, 1e-6)
        table = space.table(np.vstack([u, u + np.diag(steps * space.is_continuous)]))
        return np.vstack([self.responses.slopes(u), (table[1:] - table[0]).T / steps])

    def excess(self, rows: Array, margins: Array | float) -> Array:
        """(..., c), in the outputs' scales. A value that no model predicts is within any limit."""
        excess = (self.criteria.excess(rows) + margins) / self.scales[self.criteria.limited]
        return np.where(np.isnan(excess) & self._is_unmodelled, -1.0, excess)

    def margins(self, u: Array) -> Array:
        """(n, c): those of the nearest point where they were measured."""
        from scipy.spatial.distance import cdist

        if not self._margins:
            return np.zeros((len(u), len(self.criteria.limited)))
        nearest = cdist(u, self.measured).argmin(axis=1)
        return np.array([self._margins[number] for number in nearest])

    def measure(self, u: Array) -> None:
        """Find the margins at these points."""
        if self.coverage is None or not len(u):
            return
        limited, sides, y = self.criteria.limited, self.criteria.sides, self.responses.values(u)
        ends = np.abs(self.responses.interval(u, self.coverage) - y) * self.caution(u)
        ends = np.pad(ends, [(0, 0), (0, 0), (0, len(self.scales) - y.shape[1])])
        self._measured += list(u)
        self._margins += list(np.where(sides > 0, ends[1][:, limited], ends[0][:, limited]))

    def caution(self, u: Array) -> Array:
        """(n, k): for each limited output, the largest factor of the submodels behind it."""
        table = self.responses.space.table(u)
        factors = np.ones((len(u), len(self.responses.columns)))
        for places, caution in self._cautions:
            factors[:, places] = np.maximum(factors[:, places], caution(table)[:, None])
        return factors

    def open(self, u: Array) -> Mask:
        """(n, walls)."""
        return np.column_stack([wall(u) for wall in self.walls.values()])

    def trials(self, u: Array) -> Trials:
        opened = self.open(u)
        costs = np.full((len(u), len(self.criteria.objectives)), np.nan)
        violation, allowed = np.full(len(u), np.inf), np.flatnonzero(opened[:, 0])
        for part in blocks.ranges(len(allowed), blocks.BLOCK_VALUES // len(self.scales)):
            rows = self.rows(u[own := allowed[part]])
            costs[own] = self.criteria.costs(rows)
            violation[own] = self.excess(rows, self.margins(u[own])).max(axis=1, initial=0)
        violation[np.isnan(violation) | ~np.isfinite(costs).all(axis=1)] = np.inf
        return Trials(u, costs, violation, opened)

    def checked(self, u: Array) -> Trials:
        """One point, with its own margins."""
        if self.open(u[None]).all():
            self.measure(u[None])
        return self.trials(u[None])

    @cached_property
    def _cautions(self) -> list[tuple[Indices, Caution]]:
        own = self.responses
        limited = (own.places(o) for o in own.outputs or () if o in self.criteria.owners)
        return [
            (places, Caution.of(part))
            for places in (limited if self.coverage else ())
            for part in attrs.evolve(own, kept=places).fitted_parts
        ]

    @cached_property
    def _is_unmodelled(self) -> Mask:
        own = self.responses
        means = np.append(own.typical.mean[own.columns], own.space.codec.low)
        unmodelled: Mask = np.isnan(means[self.criteria.limited])
        return unmodelled
