"""Surveying each quantity: which rows and columns it has, its atoms and its limits."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.errors import RowsWarning, SurrogateWarning
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.core.wording import counted
from surrogate.encoding.decoder import NO_ATOM
from surrogate.encoding.outputs import OutputLayout, Quantity
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.fitting import marks

ABSENT = -2
CONCEIVABLE = 100.0  # ranges of the others: an absurd value within that may be a true peak
GUIDE_COLUMNS = 256


@final
@attrs.frozen(eq=False)
class Target:
    """Outputs that one model will learn. Its arrays of length n follow the rows of the fit."""

    quantities: tuple[Quantity, ...]
    snapshots: SnapshotMatrix
    status: Indices  # (n,): the number of the row's atom, NO_ATOM or ABSENT
    apart: tuple[bool, ...]  # for each atom: do the other runs stay away from it?
    limits: Array  # (2, m), or (2, 1) for all alike
    peaks: Indices  # absent rows, whose values the intervals there must include
    guide: Array | None = None  # (n, k): if it has gaps, complete columns that help to fill them

    @property
    def name(self) -> str:
        first, last = self.quantities[0].name, self.quantities[-1].name
        return first if len(self.quantities) == 1 else f"{first}..{last}"

    def atoms(self) -> Array:
        """(k, m): their values. A gap in one is filled with its greatest value."""
        firsts = [np.argmax(self.status == number) for number in range(len(self.apart))]
        if not firsts:
            return np.empty((0, self.snapshots.width))
        values = self.snapshots.take(rows=self.snapshots.rows[firsts]).read()
        return np.where(np.isfinite(values), values, np.fmax.reduce(values, axis=1)[:, None])


@final
@attrs.define(eq=False)
class Survey:
    """Looks at each quantity in turn, and notes what the user should hear."""

    snapshots: SnapshotMatrix
    rows: Rows
    layout: OutputLayout
    limits: Array | None  # (2, m), as declared
    separately: bool  # will quantities get models of their own? Else runs at a limit stay in
    thorough: bool  # look for gaps in all columns, even where a sample has none
    notices: list[Warning] = attrs.Factory(list)

    def targets(self) -> list[Target]:
        quantities = [part for whole in self.layout.quantities for part in self._parts(whole)]
        whole = self.snapshots.in_memory() if len(quantities) > 1 else self.snapshots
        matrices = [whole.take(columns=quantity.columns) for quantity in quantities]
        gaps = [self._gaps(matrix) for matrix in matrices]
        failed = ~np.any([present for present, _ in gaps], axis=0)
        if failed.all():
            raise ValueError("y contains only NaN or infinity. Give the outputs of finished runs.")
        self._note("Left out {rows} as failed: all the outputs are missing.", failed)
        piles = [self._piles(m, present) for m, (present, _) in zip(matrices, gaps, strict=True)]
        shared = [pile for found in piles for pile in found if pile.is_apart]
        targets: list[Target] = []
        for quantity, matrix, (present, lacking), own in zip(
            quantities, matrices, gaps, piles, strict=True
        ):
            self._note(f"{quantity.name} is missing in {{rows}}.", ~present & ~failed)
            if present.any():
                own += [pile for pile in shared[:16] if _also_marks(pile, own, matrix, present)]
                target = self._target(quantity, matrix, present, own)
                targets += self._split_at_gaps(target) if lacking.any() else [target]
        return targets

    def _parts(self, quantity: Quantity) -> list[Quantity]:
        """A few values are no field. Alone, each would be a number, and so it is here."""
        count = math.prod(quantity.shape)
        if not (self.separately and quantity.shape and count <= SEPARATE_OUTPUTS):
            return [quantity]
        each = enumerate(quantity.columns.reshape(count, -1))
        return [Quantity(f"{quantity.name}[{number}]", (), columns) for number, columns in each]

    def _gaps(self, matrix: SnapshotMatrix) -> tuple[Mask, Indices]:
        finite = np.isfinite(matrix.sample)
        if matrix.is_sampled and (self.thorough or not finite.all()):
            return matrix.gaps()
        return np.any(finite, axis=1), len(finite) - finite.sum(axis=0)

    def _piles(self, matrix: SnapshotMatrix, present: Mask) -> list[marks.Pile]:
        y, rows = _filled(matrix.sample[present]), self.rows
        found = marks.find_piles(y, rows.x[present], rows.runs[present]) if y.size else ()
        piles = [attrs.evolve(pile, rows=_among(present, pile.rows)) for pile in found]
        return [pile for pile in piles if pile.is_apart or self.separately]

    def _target(
        self, quantity: Quantity, matrix: SnapshotMatrix, present: Mask, piles: list[marks.Pile]
    ) -> Target:
        status, x = np.where(present, NO_ATOM, ABSENT), self.rows.x
        for number, pile in enumerate(piles):
            status[pile.rows] = number
        regular = status == NO_ATOM
        absurd, sizes = marks.find_absurd(_filled(matrix.sample[regular]), x[regular])
        peaks = np.flatnonzero(_among(regular, absurd & (sizes < CONCEIVABLE)))
        status[absurd := _among(regular, absurd)] = ABSENT
        if absurd.any():
            value = max(_filled(matrix.sample[absurd]).ravel(), key=abs)
            self._note(
                f"Set aside {{rows}}, where {quantity.name} reaches {value:.6g}, far beyond all "
                "other runs. If that is real, add runs near it.",
                absurd,
            )
        apart = tuple(pile.is_apart for pile in piles)
        limits = self._limits(quantity, matrix, status == NO_ATOM)
        return Target((quantity,), matrix, status, apart, limits, peaks)

    def _limits(self, quantity: Quantity, matrix: SnapshotMatrix, regular: Mask) -> Array:
        """Those declared, and otherwise those at which the regular rows pile up."""
        limits = np.array([[-np.inf], [np.inf]])
        if not self.layout.is_complex:
            limits[:, 0] = marks.find_limits(matrix.sample[regular], self.rows.x[regular])
        declared = None if self.limits is None else self.limits[:, quantity.columns]
        if np.isinf(limits).all() and (declared is None or np.isinf(declared).all()):
            return limits
        low, high = matrix.take(rows=matrix.rows[regular]).extent
        if declared is not None and ((low < declared[0]) | (high > declared[1])).any():
            self.notices.append(
                SurrogateWarning(
                    f"{quantity.name} passes its limits: the runs reach from {np.nanmin(low):.6g} "
                    f"to {np.nanmax(high):.6g}. Predictions are held to the limits."
                )
            )
        # A constant column may lie beyond, and so may one that the sample did not see.
        limits = np.array([np.fmin(limits[0], low), np.fmax(limits[1], high)])
        return limits if declared is None else np.where(np.isinf(declared), limits, declared)

    def _split_at_gaps(self, target: Target) -> Iterator[Target]:
        """Complete columns get a model of their own, which the gaps in others cannot spoil."""
        matrix, regular = target.snapshots, target.status == NO_ATOM
        lacking = matrix.take(rows=matrix.rows[regular]).gaps()[1]
        whole, masked = lacking == 0, lacking == regular.sum()
        partial = ~whole & ~masked
        if masked.any():
            count = counted(int(masked.sum()), "value")
            message = f"{count} of {target.name} are missing in every run, and predicted as NaN."
            self.notices.append(SurrogateWarning(message))

        def part(columns: Mask) -> Target:
            limits = np.broadcast_to(target.limits, (2, len(columns)))[:, columns]
            snapshots = matrix.take(columns=matrix.columns[columns])
            return attrs.evolve(target, snapshots=snapshots, limits=limits)

        if whole.any():
            yield part(whole)
        if partial.any():
            missing = int(lacking[partial].sum())
            self.notices.append(
                SurrogateWarning(
                    f"{target.name} lacks {counted(missing, 'value')} of "
                    f"{regular.sum() * (~masked).sum():,}, in "
                    f"{counted(int(partial.sum()), 'place')}. All its other values are used."
                )
            )
            guides = matrix.columns[whole][:: whole.sum() // GUIDE_COLUMNS + 1]
            guide = (
                matrix.take(columns=guides).read() if whole.any() else np.empty((len(regular), 0))
            )
            yield attrs.evolve(part(partial), guide=guide)

    def _note(self, template: str, rows: Mask) -> None:
        if rows.any():
            self.notices.append(RowsWarning(template, self.rows.numbers[rows].tolist()))


def _also_marks(
    pile: marks.Pile, own: list[marks.Pile], matrix: SnapshotMatrix, present: Mask
) -> bool:
    """A mark that stands out in one output may hide among the values of another."""
    if any((pile.rows & other.rows).any() for other in own) or not present[pile.rows].all():
        return False
    y = _filled(matrix.sample)
    return np.array_equal((y == y[pile.rows.argmax()]).all(axis=1) & present, pile.rows) and bool(
        (present & ~pile.rows).any()
    )


def _filled(y: Array) -> Array:
    """Without the columns that have no value, and with other gaps at their column's median."""
    finite = np.isfinite(y)
    if finite.all():
        return y
    y, finite = y[:, finite.any(axis=0)], finite[:, finite.any(axis=0)]
    return np.where(finite, y, np.nanmedian(np.where(finite, y, np.nan), axis=0))


def _among(rows: Mask, chosen: Mask) -> Mask:
    """A choice among some rows, as one among all."""
    spread = np.zeros(len(rows), bool)
    spread[rows] = chosen
    return spread


def declared_limits(given: Any, layout: OutputLayout) -> Array | None:
    """(2, m), from `(low, high)` or a dict of those by output."""
    if given is None:
        return None
    if layout.is_complex:
        raise ValueError("Got limits, but y is complex. Fit its magnitude, or leave limits out.")
    limits = np.outer([-np.inf, np.inf], np.ones(layout.size))
    for output, pair in given.items() if isinstance(given, Mapping) else [(None, given)]:
        ends = list(pair) if np.iterable(pair) else []
        if len(ends) == 2:
            ends = [
                limit if end is None else end
                for end, limit in zip(ends, (-np.inf, np.inf), strict=True)
            ]
        if (
            len(ends) != 2
            or not all(isinstance(end, Real) for end in ends)
            or not ends[0] < ends[1]
        ):
            raise ValueError(
                f"Got {pair!r} as limits. Give (low, high) with low < high and None for no limit, "
                "or a dict of those by output."
            )
        limits[:, slice(None) if output is None else layout.columns_of(output)] = np.c_[ends]
    return limits


def without_marks(values: Array, block: Array) -> Array:
    """NaN in place of the `values` that the user declared as missing, even in single precision."""
    for value in values:
        block[np.abs(block - value) <= 1e-7 * abs(value)] = np.nan
    return block
