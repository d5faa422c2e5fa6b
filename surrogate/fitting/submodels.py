"""From a target to its submodel: the regression, the atoms' gates, and their validation."""

from collections.abc import Callable, Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.context import Context
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.emulator.narrowing import narrow
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.rows import Rows
from surrogate.fitting.atoms import Decoded, locate_atoms, with_atoms
from surrogate.fitting.levels import Level
from surrogate.fitting.map_choice import best_regression
from surrogate.fitting.regression import Regression, Regressor
from surrogate.fitting.set_aside import set_aside
from surrogate.fitting.targets import Target
from surrogate.fitting.validating import validated
from surrogate.validation.examples import Examples


@final
@attrs.frozen(eq=False)
class SubmodelFitter:
    """What the fits of all targets have in common."""

    rows: Rows
    importance: Array  # (n,)
    groups: Indices  # (m,), of all flat columns: those of equal label share a scale
    matrix: Any  # the inner product, (m, m)
    maps_values: bool
    fit_component: Callable[[Samples, Rows], Fit]
    context: Context
    notices: list[Warning]
    levels: Sequence[Level]  # of lower fidelity than the rows, from the finest down

    def fit(self, target: Target) -> Submodel:
        target, locations = locate_atoms(target, self.rows, self.context)
        regression = self._regress(target)
        decoder = attrs.evolve(regression.decoder, limits=target.limits)
        rows = regression.rows
        held = Examples.of(regression.fit, regression.samples, rows.numbers, rows.table)
        decoded = Decoded(decoder, held, rows, regression.places)
        if locations:
            decoded = with_atoms(decoded, target, locations, regression, self.rows, self.notices)
        self.notices.extend(regression.notices)
        decoder, held, rows, places = attrs.astuple(decoded, recurse=False)
        if np.isinf(decoder.limits).all():
            decoder = attrs.evolve(decoder, limits=None)
        importance, has_tail = self.importance[places], bool(self.levels)
        submodel = validated(target, regression, decoder, held, rows, importance, has_tail)
        return narrow(set_aside(submodel, target, held, self.rows, self.notices))

    def matrix_on(self, columns: Indices) -> Any:
        """The inner product of some columns."""
        is_whole = self.matrix is None or len(columns) == self.matrix.shape[0]
        return self.matrix if is_whole else self.matrix[columns][:, columns]

    def _regress(self, target: Target) -> Regression:
        columns, matrix = target.snapshots.columns, self.matrix_on(target.snapshots.columns)
        groups = self.groups[columns]
        regressor = Regressor(target, self.rows, groups, matrix, self.fit_component, self.levels)
        return best_regression(regressor) if self.maps_values else regressor.regress()
