"""Files that were saved in format version 1 must go on opening, and predicting the same."""

from pathlib import Path

import numpy as np
import pytest

from surrogate import load
from surrogate.registry import DISTRIBUTION, installed

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.h5"))


def test_every_shipped_component_has_a_fixture():
    offers = installed().offers.items()
    assert sorted(n for n, offer in offers if offer.kind and DISTRIBUTION in offer.plugin) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_its_saved_results(name):
    model, saved = load(FOLDER / f"{name}.h5"), dict(np.load(FOLDER / f"{name}.npz"))
    x = saved.pop("X")
    if "labels" in saved:
        assert model.predict(x).tolist() == saved.pop("labels").tolist()
    else:  # the spread of a nearly exact process feels the rounding of another BLAS
        (low, high), width = model.predict_interval(x), saved.pop("high") - saved.pop("low")
        np.testing.assert_allclose(high - low, width, rtol=0.01, atol=1e-9)
    for method, expected in saved.items():
        tolerance = 1e-6 * np.abs(expected).max()
        np.testing.assert_allclose(getattr(model, method)(x), expected, atol=tolerance)
    assert model.summary()
