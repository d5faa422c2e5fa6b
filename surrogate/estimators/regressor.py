"""`Surrogate`: the scikit-learn face of every regression model."""

import html
import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from surrogate import uncertainty
from surrogate.core.arrays import Array
from surrogate.core.fitted import Description
from surrogate.emulator import Emulator
from surrogate.emulator.summary import summarize
from surrogate.emulator.views import Output, ask, view
from surrogate.estimators.base import as_seed
from surrogate.estimators.conventions import Estimator
from surrogate.estimators.plain import PlainSurrogate
from surrogate.estimators.score import r_squared

if TYPE_CHECKING:
    from surrogate.decisions.minimize import Minimize
    from surrogate.decisions.optimum import Optimum
    from surrogate.decisions.posterior import Posterior
    from surrogate.export.writing import Export


@final
class Surrogate(MultiOutputMixin, RegressorMixin, PlainSurrogate, Estimator):  # type: ignore[misc]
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
        return ask(self.emulator, partial(Emulator.predict, n_jobs=self.n_jobs), X, points, output)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, points: Any = None, output: Output = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Lower and upper bounds, shaped like y, that hold a share `coverage` of new outputs."""
        interval = partial(Emulator.predict_interval, coverage=coverage, n_jobs=self.n_jobs)
        low, high = ask(self.emulator, interval, X, points, output, rows_axis=1)
        return low, high

    def sample(self, X: Any, count: int = 100, *, points: Any = None, output: Output = None) -> Any:
        """(count, n, ...): joint draws of the outputs, as wide as the intervals.

        Errors are correlated between outputs as they were in validation, and between nearby inputs.
        """
        sample = partial(
            Emulator.sample, count=count, seed=as_seed(self.random_state), n_jobs=self.n_jobs
        )
        return ask(self.emulator, sample, X, points, output, rows_axis=1)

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
        return r_squared(true, predicted, sample_weight)

    def gradient(self, X: Any, *, points: Any = None, output: Output = None) -> Any:
        """Derivatives in the user's units: the shape of y, then an axis for the inputs."""
        return ask(self.emulator, partial(Emulator.gradient, n_jobs=self.n_jobs), X, points, output)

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
            self._on(points, output), inputs, as_seed(self.random_state), self.n_jobs
        )

    def propagate(
        self, inputs: Any, *, points: Any = None, output: Output = None
    ) -> uncertainty.Propagation:
        """The outputs' distribution, for distributions as in `sobol` or for samples of X."""
        return uncertainty.propagate(
            self._on(points, output), inputs, as_seed(self.random_state), self.n_jobs
        )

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
        return optimize(
            self.emulator, goal, inputs, *options, as_seed(self.random_state), self.n_jobs
        )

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

        options = condition, count, points, as_seed(self.random_state), self.n_jobs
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

    def _on(self, points: Any, output: Output = None) -> Emulator:
        return view(self.emulator, points, output)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        text = f"{self!r}\n{self.summary()}" if hasattr(self, "fitted_") else repr(self)
        lines = text.splitlines()
        shown = lines if len(lines) <= 30 else [*lines[:16], "...", *lines[-13:]]
        return "<pre>" + html.escape("\n".join(shown)) + "</pre>"
