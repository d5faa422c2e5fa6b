"""Designs that leave most of their box untested, whose held-out runs say nothing of the rest."""

import itertools
import warnings

import numpy as np
import pytest
from scipy import optimize, stats

from surrogate import Surrogate, SurrogateWarning
from surrogate.encoding.inputs import InputCodec
from surrogate.runtime.executor import Executor
from surrogate.validation.region import Region

RNG = np.random.default_rng(0)


def factorial(levels, inputs=3):
    return np.array(list(itertools.product(np.linspace(0, 1, levels), repeat=inputs)))


def one_at_a_time():
    return 0.5 + np.vstack([np.outer(np.linspace(-0.5, 0.5, 10), axis) for axis in np.eye(3)])


def operating_line():
    t = RNG.random(40)
    return np.c_[t, t**2, np.sqrt(t)]


def optimisers_history():
    visited = []

    def record(x):
        visited.append(x.copy())
        return optimize.rosen(2 * x)

    optimize.minimize(record, [0.1, 0.9, 0.2], method="Nelder-Mead", options={"maxfev": 80})
    return np.array(visited)


def response(x):
    return np.sin(2 * x[:, 0]) * (1 + x[:, 2]) + x[:, 1] ** 2 + x[:, 0] * x[:, 1]


def region(x):
    return Region.fit(*InputCodec.fit(x, None, Executor()), len(x))


DESIGNS = {
    "two levels": factorial(2),
    "three levels": factorial(3),
    "five levels": factorial(5),
    "star": 0.5 + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) / 2,
    "one at a time": one_at_a_time(),
    "shares": RNG.dirichlet(np.ones(3), 40),
    "operating line": operating_line(),
    "optimiser": optimisers_history(),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_fit_warns_and_its_intervals_hold_in_the_whole_box(name):
    x = DESIGNS[name]
    with pytest.warns(SurrogateWarning, match=r"untested.*add runs.*such as \(x"):
        model = Surrogate().fit(x, response(x))
    new = np.random.default_rng(1).uniform(x.min(axis=0), x.max(axis=0), (500, 3))
    low, high = model.predict_interval(new, 0.8)
    assert np.mean((low <= response(new)) & (response(new) <= high)) > 0.7
    assert "holds only near the runs" in model.summary()
    for analysis in (model.sobol, lambda: model.propagate({})):
        with pytest.warns(SurrogateWarning, match="did not test"):
            analysis()


@pytest.mark.parametrize("name", DESIGNS)
def test_nothing_is_untested_at_the_runs(name):
    assert not region(DESIGNS[name]).untested(DESIGNS[name]).any()


@pytest.mark.filterwarnings("ignore:The runs leave")
@pytest.mark.parametrize("levels", [3, 4, 5])
def test_intervals_hold_between_the_levels_and_stay_narrow_on_them(levels):
    def additive(x):
        return np.sin(3 * x[:, 0]) + x[:, 1] ** 2

    x, new = factorial(levels), np.random.default_rng(0).random((300, 3))
    model = Surrogate().fit(x, additive(x))
    low, high = model.predict_interval(new)
    assert np.mean((low <= additive(new)) & (additive(new) <= high)) > 0.85
    assert np.median(high - low) < additive(new).std()
    assert np.ptp(model.predict_interval(x), axis=0).max() < 1e-5
    assert "few or uneven values of x1, x2, x3" in model.summary()
    widths = [np.ptp(model.predict_interval(new, c), axis=0).mean() for c in (0.5, 0.9)]
    assert widths[1] / widths[0] == pytest.approx(stats.norm.ppf(0.95) / stats.norm.ppf(0.75), 0.01)


def test_the_alias_of_two_levels_is_the_parabola_through_them():
    x = np.c_[np.repeat([0.0, 1.0], 20), RNG.random(40)]
    along = np.linspace(0.1, 0.9, 5)
    sizes = region(x).untested(np.c_[along, np.full(5, 0.5)])
    np.testing.assert_allclose(sizes / sizes[2], 4 * along * (1 - along), atol=1e-6)


@pytest.mark.parametrize("runs", [6, 20, 100, 1000])
@pytest.mark.parametrize("inputs", [1, 3, 12])
@pytest.mark.parametrize("marginal", [stats.uniform(), stats.norm(), stats.loguniform(1, 1e4)])
def test_designs_that_fill_their_space_leave_nothing_untested(marginal, inputs, runs):
    found = region(marginal.ppf(stats.qmc.LatinHypercube(inputs, rng=0).random(runs)))
    assert np.mean(found.untested(found.probes) > 0.01) < 0.1


def test_the_warning_on_a_wide_table_is_short():
    x = np.c_[RNG.integers(2, size=(80, 20)), RNG.random((80, 5)).repeat(3, axis=1)]
    with pytest.warns(SurrogateWarning, match="untested.*Latin hypercube") as heard:
        Surrogate("combination").fit(x, x.sum(axis=1))
    assert len(str(heard[0].message)) < 300


def test_time_steps_of_a_few_runs_are_no_levels():
    loads, times = np.meshgrid(RNG.random(6), np.linspace(0, 1, 30), indexing="ij")
    x = np.c_[loads.ravel(), times.ravel()]
    with warnings.catch_warnings(action="error"):
        Surrogate("combination").fit(x, x.prod(axis=1), runs=x[:, 0])


def test_inputs_like_the_runs_propagate_in_silence_and_others_do_not():
    x = RNG.random((40, 2))
    with warnings.catch_warnings(action="error"):
        model = Surrogate("combination").fit(x, x[:, 0] * x[:, 1])
        model.sobol(), model.propagate([stats.norm(0.5, 0.15)] * 2)
    with pytest.warns(SurrogateWarning, match="outside their box"):
        model.propagate([stats.norm(2, 0.1), None])


def test_the_report_warns_of_the_gaps():
    from surrogate import report

    x = factorial(3)
    with pytest.warns(SurrogateWarning):
        model = Surrogate("combination").fit(x, response(x))
    assert "few or uneven values of x1, x2, x3" in report.render(model)
