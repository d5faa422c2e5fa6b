"""The outputs that one model will learn."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.wording import listed
from surrogate.encoding.decoder import NO_ATOM
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.snapshots import SnapshotMatrix

ABSENT = -2


@final
@attrs.frozen(eq=False)
class Target:
    """Some columns of the outputs. Its arrays of length n follow the rows of the fit."""

    quantities: tuple[Quantity, ...]
    snapshots: SnapshotMatrix
    status: Indices  # (n,): the number of the row's atom, NO_ATOM or ABSENT
    apart: tuple[bool, ...]  # for each atom: do the other runs stay away from it?
    limits: Array  # (2, m)
    peaks: Indices  # absent rows, whose values the intervals there must include
    guide: Array | None = None  # (n, k): if it has gaps, complete columns that help to fill them

    @property
    def name(self) -> str:
        return listed((quantity.name for quantity in self.quantities), 4)

    @property
    def holds_numbers(self) -> bool:
        return not any(quantity.shape for quantity in self.quantities)

    @property
    def regular(self) -> Mask:
        """(n,): the rows for the regression, which are present and at no atom."""
        regular: Mask = self.status == NO_ATOM
        return regular

    @property
    def failed(self) -> Mask:
        """(n,): the rows that are absent, or at an atom that may be a mark of failure."""
        return np.isin(self.status, [ABSENT, *np.flatnonzero(self.apart)])

    def regular_snapshots(self) -> SnapshotMatrix:
        return self.snapshots.take(rows=self.snapshots.rows[self.regular])

    def part(self, columns: Mask) -> Self:
        snapshots = self.snapshots.take(columns=self.snapshots.columns[columns])
        return attrs.evolve(self, snapshots=snapshots, limits=self.limits[:, columns])

    def without_atom(self, number: int) -> Self:
        """With its rows as regular ones, and its value as a limit where it is an extreme."""
        status = np.where(self.status == number, NO_ATOM, self.status - (self.status > number))
        apart = self.apart[:number] + self.apart[number + 1 :]
        limits, (low, high) = self.limits_with(number), self.regular_snapshots().extent
        if self.holds_numbers and not apart and (low == high).all():  # an indicator has two limits
            limits = np.sort([self.atoms()[number], low], axis=0).clip(*self.limits)
        return attrs.evolve(self, status=status, apart=apart, limits=limits)

    def limits_with(self, number: int) -> Array:
        """With that atom as a limit on a side where no other run lies; in a field, at no node."""
        value, (low, high) = self.atoms()[number], self.regular_snapshots().extent
        sides = np.array([low >= value, high <= value])
        if not self.holds_numbers:
            sides &= sides.all(axis=1, keepdims=True)
        return np.where(sides, value.clip(*self.limits), self.limits)

    def atoms(self) -> Array:
        """(k, m): their values. A gap in one is filled with its greatest value."""
        firsts = [np.argmax(self.status == number) for number in range(len(self.apart))]
        if not firsts:
            return np.empty((0, self.snapshots.width))
        values = self.snapshots.take(rows=self.snapshots.rows[firsts]).read()
        return np.where(np.isfinite(values), values, np.fmax.reduce(values, axis=1)[:, None])
