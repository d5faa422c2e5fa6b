"""The default's stated error, where a gate decides the true one."""

import numpy as np
import pytest

from surrogate import Surrogate


def ratios(function, inputs, seeds=range(5)):
    found = []
    for rng in map(np.random.default_rng, seeds):
        x = rng.random((80, inputs))
        new = rng.uniform(x.min(axis=0), x.max(axis=0), (20_000, inputs))
        model = Surrogate().fit(x, function(x))
        found.append(model.rmse_ / np.sqrt(np.mean((model.predict(new) - function(new)) ** 2)))
    return np.array(found)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 0] + (x[:, 0] > 0.5) * (x[:, 1] - 0.5),
        lambda x: np.where(x[:, 1] > 0.3 + 0.4 * x[:, 0] ** 2, np.sin(3 * x[:, 0]), 0.6),
    ],
)
def test_at_a_jump_that_changes_sign(function):
    found = ratios(function, 2)
    assert found.min() > 0.25 and 0.5 < np.median(found) < 2


def test_at_a_kink_between_planes():
    found = ratios(lambda x: np.minimum(x @ [1, 0.5, 0], 0.4 + x[:, 2]), 3)
    assert 0.5 < np.median(found) < 4


def test_where_an_exact_leaf_goes_on_beyond_its_rows():
    found = ratios(lambda x: np.minimum((1 + x[:, 0]) / (1 + x[:, 1]), 1 + x[:, 2] ** 2 / 2), 3)
    assert found.min() > 0.3 and np.median(found) < 4
