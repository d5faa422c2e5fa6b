"""`Surrogate`: the scikit-learn face of every regression model."""

import html
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from surrogate import uncertainty
from surrogate.core.arrays import Array
from surrogate.core.components import LocalModel
from surrogate.core.fitted import Description
from surrogate.emulator import Emulator, relocated, selected
from surrogate.emulator.definitions import Definition
from surrogate.emulator.own_runs import with_derived
from surrogate.emulator.summary import summarize
from surrogate.encoding.columns import column_names
from surrogate.encoding.division import divide
from surrogate.encoding.gradients import read_gradients
from surrogate.encoding.inner_product import as_matrix
from surrogate.encoding.levels import on_finest_points, read_levels
from surrogate.encoding.outputs import read_outputs
from surrogate.encoding.own_points import OwnPoints
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.estimators.base import Estimator
from surrogate.fitting.declarations import declared_marks, without_marks
from surrogate.fitting.fit import fit_emulator
from surrogate.recipes import Recipe, as_local_model
from surrogate.runtime.executor import Executor, count_jobs, serial_blas

if TYPE_CHECKING:
    from surrogate.decisions.minimize import Minimize
    from surrogate.decisions.optimum import Optimum
    from surrogate.decisions.posterior import Posterior
    from surrogate.export.writing import Export

Output: TypeAlias = str | int | None


@final
@attrs.define(slots=False, eq=False, repr=False)  # with slots, pickling would drop the fit
class Surrogate(MultiOutputMixin, RegressorMixin, Estimator):  # type: ignore[misc]
    """A fast stand-in for a simulation that returns a number, a curve or a field.

    Attributes:
        refiner: Any refiner or local model, or its name.
        inner_product: A sparse mass or stiffness matrix, or nodal weights, for all outputs or
            for one axis of them. Bases are orthonormal in it, and errors are measured in it.
        groups: A label for each output. Outputs of one label are one quantity, in one unit. By
            default quantities are the entries of a dict, or are told apart by names and values.
        limits: `(low, high)`, with None for no limit, or a dict of those by output. No
            prediction, interval or sample passes them.
        missing: A value that marks a missing output, such as -999, or a list of them.
        checkpoint: A file from which the same fit resumes after it was interrupted.
        n_jobs: How many cores to use; -1 is all. The model does not depend on it.
        random_state: The seed.
    """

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
        component, seed = as_local_model(self.refiner), self._seed()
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

    @property
    def rmse_(self) -> NDArray[Any]:
        """The stated error on new inputs that are like the runs, shaped like a row of y."""
        return self.emulator.outputs.restore(self.emulator.rmse.copy())[()]

    def predict(self, X: Any, *, points: Any = None, output: Output = None) -> Any:
        """The outputs, shaped like y. Named columns are matched by name; Dask arrays stay lazy.

        Here and in the other methods, `points` asks for the fields at other points than those of
        the fit, in the same forms. For a list with the points of each row, the result is a list.
        `output` asks for one output alone, by its name or number, in its own shape.
        """
        return self._ask(partial(Emulator.predict, n_jobs=self.n_jobs), X, points, output)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, points: Any = None, output: Output = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Lower and upper bounds, shaped like y, that hold a share `coverage` of new outputs."""
        interval = partial(Emulator.predict_interval, coverage=coverage, n_jobs=self.n_jobs)
        low, high = self._ask(interval, X, points, output, rows_axis=1)
        return low, high

    def sample(self, X: Any, count: int = 100, *, points: Any = None, output: Output = None) -> Any:
        """(count, n, ...): joint draws of the outputs, as wide as the intervals.

        Errors are correlated between outputs as they were in validation, and between nearby inputs.
        """
        sample = partial(Emulator.sample, count=count, seed=self._seed(), n_jobs=self.n_jobs)
        return self._ask(sample, X, points, output, rows_axis=1)

    def log_density(self, X: Any, Y: Any, *, points: Any = None) -> Array:
        """(n,): log P(y | x) in the user's units, by the model's own density, such as a mixture.

        Quantities count as independent. Where a field has more values than its snapshots have
        modes, the result is a score rather than a normalised density.
        """
        return self._on(points).log_density(X, Y)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, points: Any = None) -> float:
        """R², averaged over all outputs. Missing values are left out."""
        emulator = self._on(points)
        true, predicted = map(emulator.flatten, (y, emulator.predict(X, self.n_jobs)))
        if len(true) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(true)}. Give as many.")
        anywhere = self.emulator.at(self.emulator.inputs.low[None], 1)
        true = anywhere.nearest(np.where(np.isfinite(true), true, np.nan), predicted)
        known = np.isfinite(true - predicted)
        weights = known * (1.0 if sample_weight is None else np.c_[sample_weight])
        true, predicted, weights = (
            np.where(known, each, 0)[:, known.any(axis=0)] for each in (true, predicted, weights)
        )
        mean = np.average(true, axis=0, weights=weights)
        missed, total = (np.sum(weights * (true - each) ** 2, axis=0) for each in (predicted, mean))
        return float(np.mean(1 - np.divide(missed, total, out=np.sign(missed), where=total > 0)))

    def gradient(self, X: Any, *, points: Any = None, output: Output = None) -> Any:
        """Derivatives in the user's units: the shape of y, then an axis for the inputs."""
        return self._ask(partial(Emulator.gradient, n_jobs=self.n_jobs), X, points, output)

    def sobol(
        self, inputs: Any = None, *, points: Any = None, output: Output = None
    ) -> uncertainty.Sobol:
        """First-order and total Sobol indices, over all outputs and for each.

        Args:
            inputs: Independent distributions, as a list or a dict by name. Each is a
                `scipy.stats` distribution, a fixed value, or None (the default) for uniform
                over the training range.
        """
        return uncertainty.sobol_indices(
            self._on(points, output), inputs, self._seed(), self.n_jobs
        )

    def propagate(
        self, inputs: Any, *, points: Any = None, output: Output = None
    ) -> uncertainty.Propagation:
        """The outputs' distribution, for distributions as in `sobol` or for samples of X."""
        return uncertainty.propagate(self._on(points, output), inputs, self._seed(), self.n_jobs)

    def optimize(
        self,
        goal: "Minimize",
        inputs: Any = None,
        *,
        condition: Any = None,
        coverage: float | None = 0.9,
        extrapolate: bool = False,
        count: int = 25,
        points: Any = None,
    ) -> "Optimum":
        """The best design, or for several objectives the Pareto front.

        Args:
            goal: The problem. It may name outputs, derived outputs and inputs.
            inputs: Ranges, sets of values or labels, and fixed values, as the `bounds` of `learn`.
                An input that is left out, or None, is as in the study or among the runs.
            condition: What a design must meet, as for `learn`.
            coverage: Limits hold at the ends of the intervals of this coverage, and by up to three
                times that margin at the edge of the runs. With None they hold for the bare
                prediction, and the solver then often breaks them.
            extrapolate: Also search where the runs have not tested the model, or have failed.
            count: The most designs on a front.
            points: As for `predict`, or a function from a design's inputs, (d,), to its points.

        Raises:
            ValueError: If no design meets the limits.
        """
        from surrogate.decisions.optimization import optimize

        options = condition, coverage, extrapolate, count, points
        return optimize(self.emulator, goal, inputs, *options, self._seed(), self.n_jobs)

    def calibrate(
        self,
        observed: Any,
        noise: Any,
        priors: Any = None,
        *,
        condition: Any = None,
        count: int = 1000,
        points: Any = None,
    ) -> "Posterior":
        """The posterior of the inputs, given measurements. It allows for the model's own error.

        Args:
            observed: The measurements, as for `Match`: like a row of y, or a dict of some outputs.
                NaN is a gap.
            noise: Their standard deviation: one number, or in the form of `observed`.
            priors: Distributions, ranges, sets and known values, as the `bounds` of `learn`. An
                input that is left out, or None, is uniform as in the study or among the runs.
            condition: What the inputs must meet, as for `learn`.
            count: The fewest effective samples to draw.
            points: Where the sensors of a curve or a field sit, or a function that gives that
                from the inputs.
        """
        from surrogate.decisions.calibration import calibrate
        from surrogate.decisions.match import Match

        options = condition, count, points, self._seed(), self.n_jobs
        return calibrate(self.emulator, Match(observed, noise), priors, *options)

    def project(self, X: Any, Y: Any) -> NDArray[Any]:
        """Each row of Y projected on the basis that its inputs select."""
        return self._on(None).underived.project(X, Y)

    def basis(self, x: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """The mean (m,) and the modes (m, q) that one run's inputs select.

        The modes are orthonormal in the inner product. Complex ones are combined with real
        coefficients, and are orthonormal in its real part.
        """
        return self._on(None).underived.basis(x)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        fmi: int = 2,
        units: Mapping[str, str] | None = None,
        points: Any = None,
        output: Output = None,
    ) -> "Export":
        """Write the model for use without Python, atomically, and say how closely it agrees.

        Args:
            path: A `.c` file, which gets a header beside it, a `.onnx` file or a `.fmu` file.
            fmi: The version of the standard for an FMU: 2 or 3.
            units: By the name of an input or an output, where that has none like `p [bar]`.
            points: Where it is to give the fields, as for `predict`.
            output: The one output that it is to give; by default all.
        """
        from surrogate.export.writing import export

        return export(self._on(points, output), path, fmi, units, self.emulator)

    def describe(self) -> Description:
        """What was chosen and refined, as plain data."""
        return self.emulator.describe()

    def summary(self) -> str:
        """What was chosen and refined, and the validated error, in words."""
        return summarize(self.emulator)

    def _level(
        self, X: Any, Y: Any, weights: Any, runs: Any, marks: list[float]
    ) -> tuple[Rows, SnapshotMatrix]:
        rows = self._select_rows(X, Y, weights, runs)
        snapshots = SnapshotMatrix.of(Y, Executor(count_jobs(self.n_jobs))).take(rows.numbers)
        return rows, without_marks(snapshots, marks)

    def _ask(
        self, method: Callable[..., Any], X: Any, points: Any, output: Output, rows_axis: int = 0
    ) -> Any:
        """With points for each row, nested lists take the place of the axes up to the rows'."""
        emulator = self.emulator
        is_list = isinstance(points, list) and len(points) > 0
        if not (is_list and any(each.is_one_run(points[0]) for each in emulator.placements)):
            return method(self._on(points, output), X)
        if len(table := emulator.inputs.table(X)) != len(points):
            raise ValueError(f"X has {len(table)} rows, but there are points for {len(points)}.")
        numeric = attrs.evolve(emulator.inputs, categories=(None,) * table.shape[1])
        emulator = attrs.evolve(emulator, inputs=numeric)
        pairs = zip(table, points, strict=True)
        rows = [method(_view(emulator, own, output), row[None]) for row, own in pairs]
        if rows_axis:
            return [[y[0] for y in each] for each in zip(*rows, strict=True)]
        return [y[0] for y in rows]

    def _on(self, points: Any, output: Output = None) -> Emulator:
        return _view(self.emulator, points, output)

    def _stored(self) -> Emulator:
        return self.emulator.stored()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        text = f"{self!r}\n{self.summary()}" if hasattr(self, "fitted_") else repr(self)
        lines = text.splitlines()
        shown = lines if len(lines) <= 30 else [*lines[:16], "...", *lines[-13:]]
        return "<pre>" + html.escape("\n".join(shown)) + "</pre>"


def _view(emulator: Emulator, points: Any, output: Output) -> Emulator:
    """At the `points`, which only outputs need that had their own in each run."""
    own = [each for each in emulator.placements if not each.is_common]
    if points is None and output is not None:
        name = emulator.field_of(str(output))
        first = emulator.outputs.columns_of(output if name == str(output) else name)[:1]
        own = [each for each in own if each.holds(first)]
    if points is not None or own:
        emulator = relocated(emulator, {} if points is None else points)
    return emulator if output is None else selected(emulator, output)


def _importance(given: Any, rows: Rows) -> Array:
    if given is None:
        return np.ones(len(rows.numbers))
    values, count = np.asarray(given, dtype=float), rows.source.table.shape[0]
    if values.shape != (count,) or not np.all((values > 0) & (values < np.inf)):
        raise ValueError(f"importance must hold a positive number for each of the {count} rows.")
    return values[rows.numbers]
