"""The outputs of the runs as the planner measures them: each quantity against its own spread."""

from collections.abc import Sequence
from typing import Any, Self, final

import attrs
import numpy as np
from scipy.spatial import KDTree

from surrogate.core.arrays import Array, Mask
from surrogate.emulator import Emulator
from surrogate.encoding import inner_product
from surrogate.encoding.columns import column_names
from surrogate.encoding.division import divide
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.outputs import OutputLayout, read_outputs
from surrogate.encoding.own_points import OwnPoints
from surrogate.encoding.snapshots import SAMPLED_COLUMNS, SnapshotMatrix
from surrogate.estimators.base import as_seed
from surrogate.estimators.plain import PlainSurrogate
from surrogate.files.fields import declaration, output_fields
from surrogate.files.shapes import moved, remeshed_fields
from surrogate.fitting import marks
from surrogate.learning.run import Run, places
from surrogate.learning.runs import Runs

ROUND_OFF = 1e-10  # of a quantity's size: a smaller spread is that of a constant
OVERSIZED = 100.0  # times the largest of the other values


def declared(runs: Runs, groups: Any) -> tuple[Any, Any]:
    """The `y` and the `groups` of a fit to the runs. The user's own `groups` prevail."""
    Y, fields = runs.Y, runs.fields
    if not fields:
        return Y, groups
    flat = Y.reshape(len(Y), -1)
    parts = {
        name: flat[:, place.start : place.stop].reshape(-1, *fields[name])
        for name, place in places(fields).items()
    }
    if not any(fields.values()):
        return parts, groups
    return declaration(parts) if groups is None else (Y, groups)


def on_own_points(emulator: Emulator, run: Run) -> tuple[Emulator, Array]:
    """The model on a run's mesh and steps, and the run's outputs as its flat row, (1, m)."""
    steps = None if run.points is None else run.points[np.isfinite(run.points)]
    there = moved(emulator, run.mesh if remeshed_fields(emulator) else None, steps)
    layout = there.underived.outputs
    if not run.fields:
        return there, layout.flatten(np.asarray(run.y)[None])
    outputs = run.outputs
    parts = [outputs[f.name][tuple(map(slice, f.shape))] for f in output_fields(there.underived)]
    return there, layout.flatten(np.concatenate(parts, axis=None).reshape(1, *layout.shape))


@final
@attrs.frozen(eq=False)
class Outcomes:
    """The flat outputs of the runs that succeeded."""

    layout: OutputLayout
    x: Array  # (n, d), in the unit cube
    values: Array  # (n, m), with NaN for what is missing or a mark of failure
    matrix: Any  # the inner product, sparse (m, m), or None

    @classmethod
    def of(cls, runs: Runs, x: Array, settings: PlainSurrogate, keep_absurd: bool = False) -> Self:
        y, groups = declared(runs, settings.groups)
        y = OwnPoints.read(y, runs.points, None, [], as_seed(settings.random_state)).y
        Y, shapes = read_outputs(y)
        snapshots = SnapshotMatrix.of(Y)
        layout = divide(snapshots, column_names(y), shapes, groups)
        values = snapshots.read()
        values[np.isinf(values)] = np.nan
        for quantity in layout.quantities:
            sample = quantity.columns[:: len(quantity.columns) // SAMPLED_COLUMNS + 1]
            values[np.ix_(_marked(values[:, sample], x, keep_absurd), quantity.columns)] = np.nan
        if (product := settings.inner_product) is not None:
            product = inner_product.as_matrix(product, layout.shape, layout.is_complex)
        return cls(layout, x, values, product)

    @property
    def has_values(self) -> Mask:
        """(n,)."""
        present: Mask = np.any(~np.isnan(self.values), axis=1)
        return present

    def coordinates(self) -> Array:
        """Of the runs that have values, POD coordinates in which all quantities weigh alike."""
        rows = self.has_values
        snapshots = SnapshotMatrix.of(_filled(self.values[rows], self.x[rows]))
        weights, groups = np.ones(rows.sum()), self.layout.labels()
        return ModalCodec.fit(snapshots, weights, groups, self.matrix)[1]

    def variances(self, shares: Array) -> Array:
        """(q,): of each quantity, with each run weighted by its share of the inputs."""
        deviations = self.values - _means(self.values, shares)
        floor = ROUND_OFF**2 * self.mean_squares(self.values, shares)
        variances: Array = np.maximum(self.mean_squares(deviations, shares), floor)
        return variances

    def mean_squares(self, rows: Array, shares: Array) -> Array:
        """(q,): the weighted mean of each quantity's squared norm, over the values it has."""
        squares = rows**2
        if self.matrix is not None:
            for own in (quantity.columns for quantity in self.layout.quantities):
                squares[:, own] = rows[:, own] * (
                    np.nan_to_num(rows[:, own]) @ self.matrix[own][:, own]
                )
        return self._sums(_means(squares, shares))

    def stated_squares(self, emulator: Emulator) -> Array:
        """(q,): the same of the model's error. In an inner product it states only one share."""
        if self.matrix is None:
            return self._sums(np.nan_to_num(emulator.rmse) ** 2)
        return emulator.relative_error**2 * self.variances(np.ones(len(self.values)))

    def errors_on_meshes(self, emulator: Emulator, runs: Sequence[Run]) -> Array:
        """(k, m): in all columns of each quantity, its RMS error on the run's own points."""
        errors = np.full((len(runs), self.values.shape[1]), np.nan)
        for row, run in zip(errors, runs, strict=True):
            there, true = on_own_points(emulator, run)
            x = dict(zip(there.inputs.names, ([value] for value in run.x.tolist()), strict=True))
            squares = (true - there.at(there.inputs.table(x)).values())[0] ** 2
            for old, new in zip(self.layout.quantities, there.outputs.quantities, strict=True):
                row[old.columns] = np.sqrt(np.ma.masked_invalid(squares[new.columns]).mean())
        return errors

    def _sums(self, by_column: Array) -> Array:
        return np.array([by_column[each.columns].sum() for each in self.layout.quantities])


def _means(rows: Array, shares: Array) -> Array:
    """(m,): weighted, over the values that each column has; 0 if it has none."""
    means: Array = shares @ np.nan_to_num(rows) / np.maximum(shares @ ~np.isnan(rows), 1e-300)
    return means


def _filled(y: Array, x: Array) -> Array:
    """Each gap takes the value of the nearest run that has one, and so makes no false jump."""
    if not (gaps := np.isnan(y)).any():
        return y
    filled = np.where(gaps, 0, y)
    partial = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    patterns, labels = np.unique(gaps[:, partial].T, axis=0, return_inverse=True)
    for label, lacking in enumerate(patterns):
        sources = np.flatnonzero(~lacking)[KDTree(x[~lacking]).query(x[lacking])[1]]
        columns = partial[labels == label]
        filled[np.ix_(lacking, columns)] = y[np.ix_(sources, columns)]
    return filled


def _marked(y: Array, x: Array, keep_absurd: bool) -> Mask:
    """(n,): the runs in which a quantity, (n, k), holds a mark of failure.

    A value that several runs share may also be a plateau behind a jump, which the guide must see.
    It is a mark if it lies absurdly far from the others, and is of another sign or size too.
    """
    marked, rows = np.zeros(len(y), bool), np.flatnonzero(~np.isnan(y).all(axis=1))
    if not len(rows):
        return marked
    y, x = _filled(y[rows], x[rows]), x[rows]
    piles = [pile.rows for pile in marks.find_piles(y, x, rows) if pile.is_apart]
    rest = ~np.any([marked[rows], *piles], axis=0)
    absurd = marks.find_absurd(y[rest], x[rest])[0]
    marked[rows[rest]] = absurd & (not keep_absurd)
    regular = y[rest][~absurd]
    extent = np.linalg.norm(np.ptp(regular, axis=0))
    for pile in piles:
        value = y[pile.argmax()]
        is_far = 0 < marks.ABSURD * extent < np.linalg.norm(regular - value, axis=1).min()
        is_oversized = np.abs(value).max() > OVERSIZED * np.abs(regular).max()
        marked[rows[pile]] = is_far and (is_oversized or np.all(regular @ value < 0))
    return marked
