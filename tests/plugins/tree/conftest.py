from typing import final

import attrs
import numpy as np
import pytest

from surrogate import Fit, LocalModel, Model, Samples, create


@final
@attrs.frozen(eq=False)
class Plane(Model):
    coefficients: np.ndarray

    def predict(self, x):
        return self.coefficients[0] + x @ self.coefficients[1:]


@final
@attrs.frozen(eq=False)
class LeastSquares(LocalModel):
    """A stranger's local model: it can only predict. It notes the size of each fit."""

    calls: list = attrs.Factory(list)

    def fit(self, samples, context):
        self.calls.append(len(samples))
        design = np.column_stack([np.ones(len(samples)), samples.x])
        influence = np.linalg.pinv(design)
        model = Plane(influence @ samples.y)
        free = np.maximum(1 - np.einsum("nk,kn->n", design, influence), 1e-9)
        return Fit(model, (samples.y - model.predict(samples.x)) / free[:, None])


@pytest.fixture
def planes():
    return LeastSquares()


@pytest.fixture(scope="session")
def lines():
    return create("ppca", rank=1, coordinates=None)


@pytest.fixture(scope="session")
def arc():
    """Makes rows whose outputs lie on a half circle, at an angle that both inputs turn."""

    def rows(count, seed=0, noise=0.0):
        rng = np.random.default_rng(seed)
        x = rng.random((count, 2))
        angle = np.pi * (0.7 * x[:, 0] + 0.3 * x[:, 1] ** 2)
        y = np.column_stack([np.cos(angle), np.sin(angle)])
        return Samples.of(x, y + noise * rng.normal(size=y.shape))

    return rows
