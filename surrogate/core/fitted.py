"""What fitting returns: frozen objects that hold arrays and carry the behaviour.

They all work in encoded units: `x` is (n, d), in the unit box where it was trained, and `y` is
(n, m), centred, with total variance 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, cast, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.context import Context
from surrogate.core.samples import FOLDS, Samples

Description: TypeAlias = dict[str, Any]
"""Plain data: `kind`, the text `lines`, nested descriptions in `parts`, and anything else."""

# Saved models that rely on the default methods read these two, so they must never change.
VARIANCE_FLOOR = 1e-20
DIFFERENCE_STEP = 1e-6


@final
@attrs.frozen(eq=False)
class Subspace:
    """An affine patch of the output space."""

    mean: Array  # (m,)
    modes: Array  # (m, q), orthonormal columns, the most important first


class Model(ABC):
    """A fitted map from inputs to outputs. Only `predict` has to be written."""

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """(n, d) -> (n, m)."""

    def gradient(self, x: Array) -> Array:
        """(n, d) -> (n, m, d). By default, central differences."""
        return _central_differences(self.predict, x)

    def spread(self, x: Array) -> Array:
        """(n, d) -> (n,): positive, and in proportion to the expected size of the error."""
        return np.ones(len(x))

    def doubt(self, x: Array) -> Array:
        """(n, d) -> (n,): an RMS error that held-out runs hardly test, as in the gap at a jump.

        It is in the units of y, and the stated error is never less.
        """
        return np.zeros(len(x))

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """log P(y | x), (n,). By default a Gaussian of the held-out `variance` per output."""
        variance = max(variance, VARIANCE_FLOOR)
        squares = np.sum((y - self.predict(x)) ** 2, axis=1)
        density: Array = -0.5 * (squares / variance + y.shape[1] * np.log(2 * np.pi * variance))
        return density

    def subspaces(self) -> Sequence[Subspace]:
        """The reduced bases that predictions are made of. None stands for the whole space."""
        return ()

    def locate(self, x: Array) -> Indices:
        """(n, d) -> (n,): which of the `subspaces` each row selects."""
        return np.zeros(len(x), dtype=np.intp)

    def describe(self, names: Sequence[str]) -> Description:
        """An account for people, given the names of the columns of `x`."""
        return {"kind": type(self).__name__, "lines": [], "parts": []}


class MappedModel(Model):
    """A model `inner` of other inputs. Write `map_inputs`, and the chain rule in `gradient`."""

    inner: Model

    @abstractmethod
    def map_inputs(self, x: Array) -> Array:
        """(n, d) -> the inputs of `inner`."""

    def predict(self, x: Array) -> Array:
        return self.inner.predict(self.map_inputs(x))

    def spread(self, x: Array) -> Array:
        return self.inner.spread(self.map_inputs(x))

    def doubt(self, x: Array) -> Array:
        return self.inner.doubt(self.map_inputs(x))

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        return self.inner.log_density(self.map_inputs(x), y, variance)

    def subspaces(self) -> Sequence[Subspace]:
        return self.inner.subspaces()

    def locate(self, x: Array) -> Indices:
        return self.inner.locate(self.map_inputs(x))


@final
@attrs.frozen(eq=False)
class Fit:
    """A model, and how it does on each training row when that row's run is held out.

    The residuals are literal. `effective_parameters` and `training_share` say how they differ from
    errors on new runs, and `optimism` alone corrects for that.

    Where `samples.layout.positions` is set, a costly method may hold out only some of the runs,
    and mark their rows as `validated`. Call `on_validated_rows` before reading such a fit.
    """

    model: Model
    residuals: Array  # (n, m): y minus the held-out prediction
    spread: Array | None = None  # (n,) held out; None where model.spread(x) serves as well
    losses: Array | None = None  # (n,): held-out squared distances of y from the model's subspace
    projects: bool = attrs.field(kw_only=True)  # judge by `losses`? By default, if they are given
    effective_parameters: float = attrs.field(default=0.0, kw_only=True)  # tuned on all the rows
    training_share: float = attrs.field(default=1.0, kw_only=True)  # of them, seen when holding out
    validated: Mask | None = attrs.field(default=None, kw_only=True)  # (n,); None is every row
    is_linked: bool = attrs.field(default=False, kw_only=True)  # does it use `samples.coarser`?

    @projects.default
    def _has_losses(self) -> bool:
        return self.losses is not None

    def __attrs_post_init__(self) -> None:
        if self.projects and self.losses is None:
            raise ValueError("Got projects=True without losses. Give each row's projection error.")

    @classmethod
    def by_folds(
        cls, fit: Callable[[Samples, Context], Model], samples: Samples, context: Context
    ) -> Self:
        """Call `fit` on all rows for the model, and without each fold for that fold's residuals.

        Each call gets its part of the overflow too.
        """
        model, folds = fit(samples, context.child("all")), np.unique(samples.folds).tolist()
        residuals, spread = samples.y.copy(), np.ones(len(samples))

        def hold_out(fold: int) -> None:
            held = samples.folds == fold
            others = samples.transform(lambda rows: rows.take(rows.folds != fold))
            without = fit(others, context.child(fold))
            residuals[held] -= without.predict(samples.x[held])
            spread[held] = without.spread(samples.x[held])

        context.map(hold_out, folds if len(folds) > 1 else [])  # one fold has nothing to learn from
        return cls(model, residuals, spread, training_share=1 - 1 / FOLDS)

    def on_validated_rows(self, samples: Samples) -> tuple[Self, Samples]:
        """The fit and its samples, without the rows that were never held out."""
        if (rows := self.validated) is None:
            return self, samples
        spread, losses = (None if a is None else a[rows] for a in (self.spread, self.losses))
        residuals = self.residuals[rows]
        fit = attrs.evolve(self, residuals=residuals, spread=spread, losses=losses, validated=None)
        return fit, samples.in_memory().take(rows)

    def squared_errors(self) -> Array:
        """(n,): the `losses` if the fit `projects`, and otherwise the residuals' squared norms."""
        return cast(Array, self.losses) if self.projects else np.sum(self.residuals**2, axis=1)

    def error(self, samples: Samples) -> float:
        """The weighted mean of `squared_errors`."""
        return float(np.average(self.squared_errors(), weights=samples.weights))

    def held_out_spread(self, samples: Samples) -> Array:
        """(n,): the spread that the model would have had at each row without that row."""
        return self.model.spread(samples.x) if self.spread is None else self.spread


class Gate(ABC):
    """A fitted two-class classifier."""

    @abstractmethod
    def log_odds(self, x: Array) -> Array:
        """(n, d) -> (n,): log P(label 1 | x) - log P(label 0 | x)."""

    def gradient(self, x: Array) -> Array:
        """(n, d) -> (n, d), of the log-odds. By default, central differences."""
        return _central_differences(self.log_odds, x)

    def calibrated_log_odds(self, x: Array) -> Array:
        """The log-odds to be believed as probabilities, where `log_odds` exaggerates."""
        return self.log_odds(x)

    def describe(self, names: Sequence[str]) -> Description:
        """An account for people, given the names of the columns of `x`."""
        return {"kind": type(self).__name__, "lines": [], "parts": []}


class Features(ABC):
    """Fitted basis functions. Only `__call__` has to be written."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """(n, d) -> (n, k)."""

    def select(self, columns: Indices) -> "Features":
        """Only these functions. By default all are still stored and evaluated."""
        return FeatureSubset(self, columns)

    def gradient(self, x: Array, weights: Array) -> Array:
        """(n, d), (k,) -> (n, d), of the weighted sum. By default, central differences."""
        return _central_differences(lambda rows: self(rows) @ weights, x)

    def summary(self, names: Sequence[str]) -> str:
        """A few words for people, given the names of the columns of `x`."""
        return type(self).__name__


@final
@attrs.frozen(eq=False)
class FeatureSubset(Features):
    """Some columns of other features."""

    features: Features
    columns: Indices

    def __call__(self, x: Array) -> Array:
        return self.features(x)[:, self.columns]

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.columns)} of {self.features.summary(names)}"


def _central_differences(function: Callable[[Array], Array], x: Array) -> Array:
    steps = DIFFERENCE_STEP * np.eye(x.shape[1])
    rises = [function(x + step) - function(x - step) for step in steps]
    return np.stack(rises, axis=-1) / (2 * DIFFERENCE_STEP)
