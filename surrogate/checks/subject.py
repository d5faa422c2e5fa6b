"""A component of any kind under test, and the rows that it is tried on."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.components import Basis, Classifier, LocalModel
from surrogate.core.context import Context
from surrogate.core.fitted import Features, Fit, Gate, Model
from surrogate.core.samples import FOLDS, Samples
from surrogate.storage import hdf5

ROWS = 80


@final
@attrs.frozen(eq=False)
class Subject:
    """Hides what differs between the kinds of component: how to fit them, and what they compute."""

    component: LocalModel | Classifier | Basis
    must_export: bool = False

    def fit(self, samples: Samples, context: Context | None = None) -> Any:
        """A `Fit`, a `Gate` or `Features`."""
        if isinstance(self.component, Classifier):
            labels = 0.5 + 0.5 * np.tanh(10 * samples.y[:, 0])
            labels.flags.writeable = samples.y.flags.writeable
            return self.component.fit(samples, labels, context or Context())
        return self.component.fit(samples, context or Context())

    @cached_property
    def fitted(self) -> Any:
        """The result on `smooth_samples`."""
        return self.fit(smooth_samples())

    def evaluate(self, fitted: Any, x: Array) -> Array:
        """Predictions, log-odds or features."""
        if isinstance(self.component, LocalModel):
            holds = isinstance(fitted, Fit) and isinstance(fitted.model, Model)
            expect(holds, "fit must return a Fit that holds a Model.")
            values: Array = fitted.model.predict(x)
        elif isinstance(self.component, Classifier):
            expect(isinstance(fitted, Gate), "fit must return a Gate.")
            values = fitted.log_odds(x)
        else:
            expect(isinstance(fitted, Features), "fit must return Features.")
            values = fitted(x)
        return values


Check: TypeAlias = Callable[[Subject], None]


def expect(holds: object, message: str) -> None:
    """Like assert, which Python's -O would skip."""
    if not holds:
        raise AssertionError(message)


def expect_array(values: Any, shape: tuple[int, ...], what: str) -> None:
    expect(isinstance(values, np.ndarray), f"{what} is a {type(values).__name__}, not an array.")
    expect(values.shape == shape, f"{what} has shape {values.shape}, where {shape} is needed.")
    expect(np.isfinite(values).all(), f"{what} holds NaN or infinity.")


def expect_close(first: Array, second: Array, message: str, tolerance: float = 1e-9) -> None:
    allowed = tolerance * (1 + np.abs(second).max(initial=0))
    expect(first.shape == second.shape and np.all(np.abs(first - second) <= allowed), message)


def saved_and_loaded(value: object, name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        hdf5.write(Path(folder, "value.h5"), name, value)
        return hdf5.read(Path(folder, "value.h5"), name)


def points(count: int, width: int = 3, seed: int = 1) -> Array:
    return np.random.default_rng(seed).random((count, width))


def smooth(x: Array) -> Array:
    """Two outputs, mostly linear."""
    first, last = x[:, 0] - 0.5, x[:, -1] - 0.5
    return np.column_stack([first * (2.4 + last), 2.4 * last + 0.2 * np.sin(3 * first)])


def smooth_samples(rows: int = ROWS, width: int = 3) -> Samples:
    x = points(rows, width, seed=0)
    return Samples.of(x, smooth(x))


def in_runs(samples: Samples, runs: Indices) -> Samples:
    return samples.replace(runs=runs, folds=runs % FOLDS)


def awkward_samples() -> dict[str, Samples]:
    """What a leaf of a tree, or a user, may hand to a component."""
    some = smooth_samples(24)
    halves = np.arange(24) // 2
    return {
        "one row": smooth_samples(1),
        "two rows": smooth_samples(2),
        "three rows": smooth_samples(3),
        "one input and one output": Samples.of(some.x[:, :1], some.y[:, :1]),
        "more inputs than rows": smooth_samples(6, 12),
        "more outputs than rows": Samples.of(some.x[:6], points(6, 12) - 0.5),
        "a constant input": some.replace(x=some.x * [1, 0, 1]),
        "only constant inputs": in_runs(some.replace(x=0 * some.x), 0 * halves),
        "constant outputs": some.replace(y=0 * some.y),
        "equal inputs with different outputs": in_runs(some.replace(x=some.x[halves]), halves),
        "tiny weights": some.replace(weights=np.geomspace(1e-30, 1, 24)),
        "empty folds": some.replace(folds=some.runs % 2 * 3),
    }
