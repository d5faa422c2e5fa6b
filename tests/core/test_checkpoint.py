import signal
import sys

import numpy as np
import pytest

from surrogate import FileFormatError, Surrogate, create, load
from surrogate.encoding import rows
from surrogate.storage import hdf5

X = np.random.default_rng(0).random((120, 2))
Y = np.column_stack([np.sin(5 * X[:, 0]) * X[:, 1], X[:, 0] > 0.5])
NESTED = {"name": "tree", "max_depth": 2, "local_model": "ppca"}
KILLED_FIT = f"""
    import os, signal, sys
    import numpy as np
    import surrogate
    from surrogate.storage import checkpoint

    checkpoint.WRITING_SHARE = 1e9  # write after every step
    seen = []

    class Killer:
        @surrogate.hookimpl
        def surrogate_step(self, step):
            seen.append(step)
            if len(seen) == int(sys.argv[1]):
                os.kill(os.getpid(), signal.SIGKILL)

    surrogate.register(Killer())
    surrogate.Surrogate({NESTED}, checkpoint="fit.h5", n_jobs=1).fit(*np.load("data.npy"))
"""


def interrupt(offer, model, *data, after=3, **options):
    seen = []

    def watch(step):
        seen.append(step)
        if len(seen) == after:
            raise KeyboardInterrupt

    offer(watch=watch)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_nested_fit_resumes_to_the_same_model(tmp_path, python, offer):
    seen = []
    offer(watch=seen.append)
    expected = Surrogate(NESTED, n_jobs=1).fit(X, Y)
    total = len(seen)
    assert len({step.path for step in seen}) > 1

    np.save(tmp_path / "data.npy", [X, Y])
    python(KILLED_FIT, 2 * total // 3, status=-signal.SIGKILL)
    seen.clear()
    resumed = Surrogate(NESTED, checkpoint=tmp_path / "fit.h5", n_jobs=2).fit(X, Y)
    assert 0 < len(seen) < total / 2
    np.testing.assert_array_equal(resumed.predict(X), expected.predict(X))
    np.testing.assert_array_equal(resumed.predict_interval(X), expected.predict_interval(X))


def test_every_component_resumes_from_any_step(regressor, tmp_path, offer):
    seen = []
    offer(watch=seen.append)
    expected = Surrogate(regressor, n_jobs=1).fit(X[:40], Y[:40]).predict(X)
    for after in sorted({1 + len(seen) // 3, len(seen) - 1} if seen else ()):
        model = Surrogate(regressor, checkpoint=tmp_path / f"{after}.h5", n_jobs=1)
        interrupt(offer, model, X[:40], Y[:40], after=after)
        np.testing.assert_array_equal(model.fit(X[:40], Y[:40]).predict(X), expected)


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({"random_state": 1}, {}),
        ({"refiner": create("combination", basis="hat")}, {}),
        ({"inner_product": [1, 5]}, {}),
        ({}, {"X": X[:, ::-1]}),
        ({}, {"y": Y + 1e-9 * X}),
        ({}, {"sample_weight": 1 + X[:, 0]}),
        ({}, {"runs": np.arange(120) // 2}),
    ],
)
def test_another_fit_never_resumes_or_destroys_an_unfinished_one(tmp_path, offer, settings, data):
    model = Surrogate("combination", checkpoint=tmp_path / "fit.h5", n_jobs=1)
    interrupt(offer, model, X, Y)
    before = (tmp_path / "fit.h5").read_bytes()
    with pytest.raises(FileFormatError, match="other data or settings"):
        model.set_params(**settings).fit(**{"X": X, "y": Y} | data)
    assert (tmp_path / "fit.h5").read_bytes() == before


def test_a_change_in_a_row_that_is_not_held_is_noticed(tmp_path, offer, monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 50)
    model = Surrogate("combination", n_jobs=1).fit(X, Y)
    changed = Y.copy()
    changed[np.setdiff1d(range(120), model.emulator.held_out().numbers)[0]] += 1
    interrupt(offer, model.set_params(checkpoint=tmp_path / "fit.h5"), X, Y)
    with pytest.raises(FileFormatError, match="other data or settings"):
        model.fit(X, changed)


def test_levels_of_fidelity_resume(tmp_path, offer):
    levels, seen = np.repeat([0, 1], [40, 8]), []
    data = X[:48], Y[:48, 0] * (1 + levels)
    offer(watch=seen.append)
    expected = Surrogate("combination", n_jobs=1).fit(*data, fidelity=levels).predict(X)
    model = Surrogate("combination", checkpoint=tmp_path / "fit.h5", n_jobs=1)
    interrupt(offer, model, *data, after=len(seen) // 2, fidelity=levels)
    np.testing.assert_array_equal(model.fit(*data, fidelity=levels).predict(X), expected)


def test_a_finished_checkpoint_is_reused_by_its_fit_and_replaced_by_another(tmp_path, offer):
    model = Surrogate("combination", checkpoint=tmp_path / "fit.h5", n_jobs=1).fit(X, Y)
    seen = []
    offer(watch=seen.append)
    model.fit(X[::-1], Y[::-1])
    assert not seen
    fresh = Surrogate("combination", n_jobs=1).fit(X, Y**2)
    np.testing.assert_array_equal(model.fit(X, Y**2).predict(X), fresh.predict(X))


def test_a_fit_that_never_began_does_not_block_the_corrected_one(tmp_path):
    model = Surrogate(create("combination", interactions=[(0, 7)]), checkpoint=tmp_path / "fit.h5")
    with pytest.raises(ValueError, match="input 7"):
        model.fit(X, Y)
    assert model.set_params(refiner__interactions=[(0, 1)]).fit(X, Y).score(X, Y) > 0.8


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    path = tmp_path / "model.h5"
    Surrogate("combination").fit(X, Y).save(path)
    with pytest.raises(FileFormatError, match="is a model file"):
        Surrogate(checkpoint=path).fit(X, Y)
    load(path)
    hdf5.write(path, "checkpoint", {"job": "?"})
    with pytest.raises(FileFormatError, match="damaged"):
        Surrogate(checkpoint=path).fit(X, Y)
