"""Gaps in a matrix of low rank are filled with the values that were there."""

import numpy as np
import pytest

from surrogate.encoding.completion import Filler, complete


@pytest.mark.parametrize("share", [0.0, 0.1])
@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize("shape", [(40, 60), (60, 20), (15, 200)])
@pytest.mark.parametrize("seed", range(3))
def test_gaps_are_filled_to_within_the_noise(seed, shape, noise, share):
    rng = np.random.default_rng(seed)
    a, b, s = *rng.random((2, shape[0], 1)), np.linspace(0, 1, shape[1])
    y = (1 + b) * np.cos(3 * a * s) + noise * rng.normal(size=shape)
    gaps = rng.random(shape) < share
    gaps[3, 5] = True
    spoilt = np.where(gaps, np.nan, y)
    for filled in (complete(spoilt), Filler.fit(spoilt)(spoilt.copy())):
        np.testing.assert_array_equal(filled[~gaps], y[~gaps])
        assert np.median(np.abs(filled - y)[gaps]) < 4 * noise + 1e-3
