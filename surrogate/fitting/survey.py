"""Surveying each quantity: which rows and columns it has, its atoms and its limits."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.errors import RowsWarning, SurrogateWarning
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.core.wording import counted
from surrogate.encoding.decoder import NO_ATOM
from surrogate.encoding.outputs import OutputLayout, Quantity
from surrogate.encoding.placement import Placement
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.fitting import marks
from surrogate.fitting.declarations import without_marks
from surrogate.fitting.targets import ABSENT, Target

GUIDE_COLUMNS = 256
MOST_SHARED_MARKS = 16


@final
@attrs.frozen(eq=False)
class _Observed:
    """A quantity's values, and which of them are there."""

    quantity: Quantity
    snapshots: SnapshotMatrix
    present: Mask  # (n,): the rows with any value
    has_gaps: bool

    @cached_property
    def filled(self) -> Array:
        """(n, k): sampled columns, with gaps at the median and nothing too large to square."""
        y = self.snapshots.sample
        if not (finite := np.isfinite(y)).all():
            y = np.where(finite, y, np.nan)[:, finite.any(axis=0)]
            y = np.where(np.isnan(y), np.nanmedian(y, axis=0), y)
        return y.clip(-1e150, 1e150)


@final
@attrs.frozen(eq=False)
class Survey:
    """Looks at each quantity in turn, and notes what the user should hear."""

    snapshots: SnapshotMatrix
    rows: Rows
    layout: OutputLayout
    limits: Array | None  # (2, m), as declared
    separately: bool  # will quantities get models of their own? Else runs at a limit stay in
    thorough: bool  # look for gaps in all columns, even where a sample has none
    notices: list[Warning] = attrs.Factory(list)
    resampled: Sequence[Placement] = ()  # whose gaps only show where each run ends

    def targets(self) -> list[Target]:
        quantities = [part for whole in self.layout.quantities for part in self._parts(whole)]
        source = self.snapshots.in_memory() if len(quantities) > 1 else self.snapshots
        observed = [self._observe(quantity, source) for quantity in quantities]
        self._note_absent_rows(observed)
        observed = [each for each in observed if each.present.any()]

        piles = [self._piles(each) for each in observed]
        apart = {pile.rows.tobytes(): pile for own in piles for pile in own if pile.is_apart}
        targets: list[Target] = []
        for each, found in zip(observed, piles, strict=True):
            own = [apart.get(pile.rows.tobytes(), pile) for pile in found]
            for pile in list(apart.values())[:MOST_SHARED_MARKS]:
                own += [pile] * _also_marks(pile, own, each)
            target = self._target(each, own)
            targets += self._split_at_gaps(target) if each.has_gaps else [target]
        return targets

    def _parts(self, quantity: Quantity) -> list[Quantity]:
        """A few values are no field. Alone, each would be a number, and so it is here."""
        count = math.prod(quantity.shape)
        if not (self.separately and quantity.shape and count <= SEPARATE_OUTPUTS):
            return [quantity]
        each = enumerate(quantity.columns.reshape(count, -1))
        return [Quantity(f"{quantity.name}[{number}]", (), columns) for number, columns in each]

    def _observe(self, quantity: Quantity, source: SnapshotMatrix) -> _Observed:
        snapshots = source.take(columns=quantity.columns)
        if quantity.shape and not self.layout.is_complex:
            snapshots = self._without_strays(quantity.name, snapshots)
        finite = np.isfinite(snapshots.sample)
        if snapshots.is_sampled and (self.thorough or not finite.all()):
            present, lacking = snapshots.gaps()
        else:
            present, lacking = np.any(finite, axis=1), np.sum(~finite, axis=0)
        return _Observed(quantity, snapshots, present, bool(lacking.max() > np.sum(~present)))

    def _without_strays(self, name: str, snapshots: SnapshotMatrix) -> SnapshotMatrix:
        for stray in marks.find_strays(snapshots.sample, self.rows.x):
            self._note(
                f"{name} is {stray.value:.6g} at some places in {{rows}}, and its other values "
                "stay away from that. "
                + (
                    "Those were taken as missing."
                    if stray.is_mark
                    else "If it marks a failure, declare it as missing."
                ),
                stray.rows,
            )
            snapshots = without_marks(snapshots, stray.value) if stray.is_mark else snapshots
        return snapshots

    def _note_absent_rows(self, observed: list[_Observed]) -> None:
        failed = ~np.any([each.present for each in observed], axis=0)
        if failed.all():
            raise ValueError("y contains only NaN or infinity. Give the outputs of finished runs.")
        self._note("Left out {rows} as failed: all the outputs are missing.", failed)
        for each in observed:
            self._note(f"{each.quantity.name} is missing in {{rows}}.", ~each.present & ~failed)

    def _piles(self, observed: _Observed) -> list[marks.Pile]:
        present, rows = observed.present, self.rows
        return [
            attrs.evolve(pile, rows=_among(present, pile.rows))
            for pile in marks.find_piles(
                observed.filled[present], rows.x[present], rows.runs[present]
            )
            if pile.is_apart or self.separately
        ]

    def _target(self, observed: _Observed, piles: list[marks.Pile]) -> Target:
        status = np.where(observed.present, NO_ATOM, ABSENT)
        for number, pile in enumerate(piles):
            status[pile.rows] = number
        absurd, peaks = self._absurd_rows(observed, status == NO_ATOM)
        status[absurd] = ABSENT
        apart = tuple(pile.is_apart for pile in piles)
        limits = self._limits(observed, status == NO_ATOM)
        return Target((observed.quantity,), observed.snapshots, status, apart, limits, peaks)

    def _absurd_rows(self, observed: _Observed, regular: Mask) -> tuple[Mask, Indices]:
        """Those to set aside, and the places of the ones that may be true peaks."""
        found, sizes = marks.find_absurd(observed.filled[regular], self.rows.x[regular])
        absurd = _among(regular, found)
        if absurd.any():
            values = observed.snapshots.sample[absurd]
            self._note(
                f"Set aside {{rows}}, where {observed.quantity.name} reaches "
                f"{max(values[np.isfinite(values)], key=abs, default=np.nan):.6g}, far beyond all "
                "other runs. If that is real, add runs near it.",
                absurd,
            )
        return absurd, np.flatnonzero(regular)[found & (sizes < marks.CONCEIVABLE)]

    def _limits(self, observed: _Observed, regular: Mask) -> Array:
        """(2, m): those declared, and otherwise those at which the regular rows pile up."""
        snapshots, found = observed.snapshots, (-np.inf, np.inf)
        if not self.layout.is_complex:
            found = marks.find_limits(snapshots.sample[regular], self.rows.x[regular])
        declared = None if self.limits is None else self.limits[:, snapshots.columns]
        if np.isinf(found).all() and (declared is None or np.isinf(declared).all()):
            return np.broadcast_to(np.c_[list(found)], (2, snapshots.width))
        low, high = snapshots.take(rows=snapshots.rows[regular]).extent
        # A constant column may lie beyond, and so may one that the sample did not see.
        limits = np.array([np.fmin(found[0], low), np.fmax(found[1], high)])
        if declared is None:
            return limits
        if ((low < declared[0]) | (high > declared[1])).any():
            self._warn(
                f"{observed.quantity.name} passes its limits: the runs reach from "
                f"{np.nanmin(low):.6g} to {np.nanmax(high):.6g}. Predictions are held to them."
            )
        return np.where(np.isinf(declared), limits.clip(*declared), declared)

    def _split_at_gaps(self, target: Target) -> Iterator[Target]:
        """Complete columns get a model of their own, which the gaps in others cannot spoil."""
        lacking, runs = target.regular_snapshots().gaps()[1], int(target.regular.sum())
        whole, masked = lacking == 0, lacking == runs
        partial = ~whole & ~masked
        if masked.any():
            count = counted(int(masked.sum()), "value")
            self._warn(f"{target.name} lacks {count} in every run, which will be predicted as NaN.")
        if not partial.any():
            yield target.part(whole)
            return
        if not any(each.holds(target.snapshots.columns) for each in self.resampled):
            self._warn(
                f"{target.name} lacks {counted(int(lacking[partial].sum()), 'value')} of "
                f"{runs * (~masked).sum():,}, in {counted(int(partial.sum()), 'place')}. "
                "All its other values are used."
            )
        are_scattered = 4 * whole.sum() < partial.sum() and 4 * lacking[partial].max() < runs
        if are_scattered or not whole.any() or not self.separately:
            yield attrs.evolve(target.part(~masked), guide=np.empty((len(self.rows), 0)))
            return
        guides = target.snapshots.columns[whole][:: whole.sum() // GUIDE_COLUMNS + 1]
        yield target.part(whole)
        yield attrs.evolve(target.part(partial), guide=target.snapshots.take(columns=guides).read())

    def _note(self, template: str, rows: Mask) -> None:
        if rows.any():
            self.notices.append(RowsWarning(template, self.rows.numbers[rows].tolist()))

    def _warn(self, text: str) -> None:
        self.notices.append(SurrogateWarning(text))


def _also_marks(pile: marks.Pile, own: list[marks.Pile], observed: _Observed) -> bool:
    """A mark that stands out in one output may hide among the values of another."""
    present, y = observed.present, observed.filled
    if any((pile.rows & other.rows).any() for other in own) or not (present & ~pile.rows).any():
        return False
    return np.array_equal((y == y[pile.rows.argmax()]).all(axis=1) & present, pile.rows)


def _among(rows: Mask, chosen: Mask) -> Mask:
    """A choice among some rows, as one among all."""
    spread = np.zeros(len(rows), bool)
    spread[rows] = chosen
    return spread
