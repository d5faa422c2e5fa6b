"""`PlainSurrogate`: from settings and the arguments of `fit` to an `Emulator`."""

from functools import partial
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.components import LocalModel
from surrogate.emulator import Emulator
from surrogate.emulator.definitions import Definition
from surrogate.emulator.own_runs import with_derived
from surrogate.encoding.columns import column_names
from surrogate.encoding.division import divide
from surrogate.encoding.gradients import read_gradients
from surrogate.encoding.inner_product import as_matrix
from surrogate.encoding.levels import on_finest_points, read_levels
from surrogate.encoding.outputs import read_outputs
from surrogate.encoding.own_points import OwnPoints
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.estimators.base import Learner, as_seed
from surrogate.fitting.declarations import declared_marks, without_marks
from surrogate.fitting.fit import fit_emulator
from surrogate.recipes import Recipe, as_local_model
from surrogate.runtime.executor import Executor, count_jobs, serial_blas


@attrs.define(slots=False, eq=False, repr=False)  # with slots, pickling would drop the fit
class PlainSurrogate(Learner):
    """The part of `Surrogate` that fits and saves.

    The commands use it alone, since importing scikit-learn takes longer than a small fit.
    """

    _saved_name: ClassVar[str] = "regressor"

    refiner: LocalModel | Recipe = "auto"
    inner_product: Any = attrs.field(default=None, kw_only=True)
    groups: Any = attrs.field(default=None, kw_only=True)
    limits: Any = attrs.field(default=None, kw_only=True)
    missing: Any = attrs.field(default=None, kw_only=True)
    checkpoint: Any = attrs.field(default=None, kw_only=True)
    n_jobs: int | None = attrs.field(default=-1, kw_only=True)
    random_state: Any = attrs.field(default=0, kw_only=True)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        runs: Any = None,
        importance: Any = None,
        *,
        points: Any = None,
        fidelity: Any = None,
        gradients: Any = None,
    ) -> Self:
        """Learn from runs of the simulation.

        Args:
            X: (n, d): an array, a DataFrame, a dict of columns, an HDF5 dataset or a Dask array.
                Text columns are categories.
            y: (n, ...): real or complex outputs of any shape, in the same kinds of container. A
                dict may hold quantities of any shapes. NaN and masked values are missing.
            sample_weight: (n,): a weight of 2 counts as two copies of the row, up to five times
                the weight that nine rows in ten stay within.
            runs: (n,): rows of equal label, such as the time steps of one run, are held out
                together in validation.
            importance: (n,): where the rows are no fair sample, the share of future inputs that
                each stands for. It weighs on the validated error and the intervals only.
            points: Where the values of a curve or a field sit: (m,) times or frequencies,
                (m, 2 or 3) coordinates, or `(times, nodes)` for both. A list holds the points of
                each run, and `y` may then be a list too. A dict holds those of each quantity.
            fidelity: (n,): a number for each run's level, such as 0 on a coarse mesh and 1 on a
                fine one. The highest level is predicted and validated, and the others help.
            gradients: (n, ..., d): the derivatives of y by the inputs, shaped like the result of
                `gradient`; or a dict of those by output. NaN is a missing one.
        """
        component, seed = as_local_model(self.refiner), as_seed(self.random_state)
        if y is None:
            raise ValueError("Surrogate requires y to be passed, but the target y is None.")
        marks, product = declared_marks(self.missing), self.inner_product
        weights = [sample_weight] if fidelity is None else read_levels(fidelity, sample_weight)
        if len(weights) > 1 and not isinstance(product, list):
            y, points = on_finest_points(y, points, weights[0] != 0, marks)
        own = OwnPoints.read(y, points, product, marks, seed)
        Y, shapes = read_outputs(own.y)
        if fidelity is not None and len(weights[0]) != Y.shape[0]:
            raise ValueError(f"fidelity has {len(weights[0])} rows, but y has {Y.shape[0]}.")
        with serial_blas():
            (rows, snapshots), *coarser = (self._level(X, Y, each, runs, marks) for each in weights)
            labels = own.labels(Y, shapes) if self.groups is None else self.groups
            layout = divide(snapshots, column_names(own.y), shapes, labels)
            placements, clouds = own.placed(layout)
            if gradients is not None:
                flat = read_gradients(gradients, rows.source, layout, placements, marks)
                rows = rows.with_gradients(flat)
                coarser = [(each.with_gradients(flat), values) for each, values in coarser]
            groups, matrix = layout.labels(), None
            if product is not None and not clouds:
                matrix = as_matrix(product, layout.shape, layout.is_complex)
                if self.groups is None and not shapes:  # no output is said to differ in unit
                    groups[:] = 0
            self.fitted_ = fit_emulator(
                component,
                rows,
                snapshots,
                layout,
                coarser=coarser,
                placements=placements,
                clouds=clouds,
                groups=groups,
                matrix=matrix,
                limits=self.limits,
                importance=_importance(importance, rows),
                seed=seed,
                open_context=partial(self._context, seed, self.checkpoint),
            )
        if marks:  # for the commands that read test runs
            self.fitted_.attachments["missing"] = tuple(marks)
        return self

    def derive(self, **definitions: Definition) -> Self:
        """Add outputs that are functions of the fitted ones. They follow those in a flat row.

        Args:
            definitions: By name, a formula like `"peak(von_mises(S))"`, made of `magnitude`,
                `von_mises`, `peak`, `max`, `min` and components like `U[2]`. Or a function of
                one run, whose parameters name outputs; or `(function, "S", "U")`. Only formulas
                are saved. Another `fit` drops them all.
        """
        self.fitted_ = with_derived(self.emulator, self.emulator.definitions | definitions)
        return self

    @property
    def emulator(self) -> Emulator:
        """The fitted model as a frozen object, which needs no scikit-learn."""
        emulator: Emulator = self._fitted
        return emulator

    def _level(
        self, X: Any, Y: Any, weights: Any, runs: Any, marks: list[float]
    ) -> tuple[Rows, SnapshotMatrix]:
        rows = self._select_rows(X, Y, weights, runs)
        snapshots = SnapshotMatrix.of(Y, Executor(count_jobs(self.n_jobs))).take(rows.numbers)
        return rows, without_marks(snapshots, marks)

    def _stored(self) -> Emulator:
        return self.emulator.stored()


def _importance(given: Any, rows: Rows) -> Array:
    if given is None:
        return np.ones(len(rows.numbers))
    values, count = np.asarray(given, dtype=float), rows.source.table.shape[0]
    if values.shape != (count,) or not np.all((values > 0) & (values < np.inf)):
        raise ValueError(f"importance must hold a positive number for each of the {count} rows.")
    return values[rows.numbers]
