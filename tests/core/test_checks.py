import itertools
import re

import attrs
import numpy as np
import pytest

import surrogate
from surrogate import (
    Basis,
    Classifier,
    Features,
    Fit,
    Gate,
    LocalModel,
    MappedModel,
    Model,
    Refiner,
    Subspace,
    check_basis,
    check_classifier,
    check_local_model,
    check_refiner,
)
from surrogate.registry import installed

SHIPPED = {name: offer.kind for name, offer in installed().offers.items() if offer.kind}
CALLS = itertools.count()


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_plugin_conforms(name):
    getattr(surrogate, "check_" + SHIPPED[name].replace(" ", "_"))(name, must_export=True)


def test_no_shipped_plugin_is_left_out():
    assert installed().problems == []
    assert set(SHIPPED.values()) == {"refiner", "local model", "classifier", "basis"}


@attrs.frozen(eq=False)
class Nearest(Model):
    """The output of the nearest row, with one fault at most."""

    x: np.ndarray
    y: np.ndarray
    fault: str
    extra: object = None

    def predict(self, x):
        y = self.y[np.linalg.norm(x[:, None] - self.x, axis=2).argmin(axis=1)]
        return {"batch": y + 0.01 * (x.mean() - 0.5), "zero": 0 * y}.get(self.fault, y)

    def gradient(self, x):
        return super().gradient(x) + (self.fault == "gradient")

    def spread(self, x):
        return np.ones((len(x), 1) if self.fault == "shape" else len(x))

    def subspaces(self):
        return [Subspace(np.zeros(2), np.eye(2, 1))] if self.fault == "subspace" else []

    def describe(self, names):
        return {"kind": "nearest", "lines": "text" if self.fault == "lines" else [], "parts": []}


@attrs.frozen
class Neighbour(LocalModel):
    fault: str = ""

    def fit(self, samples, context):
        if self.fault == "writes":
            samples.y[:] += 0
        if self.fault == "few" and len(samples) < 3:
            raise np.linalg.LinAlgError("singular")
        if self.fault == "rows":
            samples = samples.replace(folds=np.arange(len(samples)) % 5)
        fit = Fit.by_folds(self.model, samples, context)
        factor = {"optimistic": 0.5, "sign": -1}.get(self.fault, 1)
        return Fit(fit.model, factor * fit.residuals)

    def model(self, samples, context):
        y = samples.y + (1e-3 * next(CALLS) % 0.1 if self.fault == "seed" else 0)
        return Nearest(samples.x, y, self.fault, [] if self.fault == "list" else None)


@attrs.frozen
class Counter(Refiner):
    fault: str = ""

    def start(self, samples, context):
        if self.fault == "hidden":
            Counter.started = context
        return np.zeros(1)

    def step(self, state, samples, context):
        if state[0] == 2:
            return None
        return np.add(state, 1, out=state if self.fault == "in place" else None)

    def finish(self, state, samples, context):
        lost = self.fault == "hidden" and Counter.started.checkpoint is not context.checkpoint
        return Neighbour().fit(samples.replace(y=samples.y + lost), context)


@attrs.frozen(eq=False)
class Logit(Gate):
    model: Nearest

    def log_odds(self, x):
        chance = np.clip(self.model.predict(x)[:, 0], 0.01, 0.99)
        return np.log(chance / (1 - chance))


@attrs.frozen
class Vote(Classifier):
    fault: str = ""

    def fit(self, samples, labels, context):
        kept = samples.weights >= (self.fault != "weights") * samples.weights.max() / 2
        labels = {"hard": labels.round(), "flipped": 1 - labels}.get(self.fault, labels)
        return Logit(Nearest(samples.x[kept], labels[kept, None], ""))


@attrs.frozen(eq=False)
class Scaled(Features):
    scale: np.ndarray

    def __call__(self, x):
        with np.errstate(all="ignore"):
            return x / self.scale


@attrs.define
class Standard(Basis):
    def fit(self, samples, context):
        return Scaled(samples.x.std(axis=0))

    unused: int = 0


@pytest.fixture(autouse=True)
def registered(offer):
    offer(Nearest, Neighbour, Counter, Logit, Vote, Scaled, Standard)


def failed(check, component, **options):
    try:
        check(component, **options)
    except AssertionError as error:
        return set(re.findall(r"^  (\w+): ", str(error), re.MULTILINE))
    return set()


def test_sound_components_pass():
    check_local_model(Neighbour())
    check_refiner(Counter())
    check_classifier(Vote())


@pytest.mark.parametrize(
    ("check", "component", "name"),
    [
        (check_local_model, Neighbour("batch"), "rows_are_independent"),
        (check_local_model, Neighbour("zero"), "a_plane_is_learned"),
        (check_local_model, Neighbour("gradient"), "gradient_matches_differences"),
        (check_local_model, Neighbour("shape"), "shapes_are_right"),
        (check_local_model, Neighbour("subspace"), "subspaces_hold_the_predictions"),
        (check_local_model, Neighbour("lines"), "description_is_plain"),
        (check_local_model, Neighbour("writes"), "inputs_are_not_changed"),
        (check_local_model, Neighbour("few"), "awkward_rows_are_fitted"),
        (check_local_model, Neighbour("rows"), "runs_are_held_out_together"),
        (check_local_model, Neighbour("optimistic"), "residuals_are_held_out"),
        (check_local_model, Neighbour("sign"), "residuals_are_truth_minus_prediction"),
        (check_local_model, Neighbour("seed"), "seed_decides_the_result"),
        (check_local_model, Neighbour("list"), "result_is_saved"),
        (check_refiner, Counter("in place"), "states_are_not_changed"),
        (check_refiner, Counter("hidden"), "saved_states_resume"),
        (check_classifier, Vote("hard"), "labels_are_soft"),
        (check_classifier, Vote("weights"), "weights_count"),
        (check_classifier, Vote("flipped"), "two_halves_are_told_apart"),
        (check_classifier, Vote("flipped"), "one_class_is_fitted"),
        (check_basis, Standard(), "awkward_rows_are_fitted"),
        (check_basis, Standard(), "settings_are_frozen"),
    ],
)
def test_a_fault_is_caught_by_name(check, component, name):
    assert name in failed(check, component)


@attrs.frozen(eq=False)
class Wrapper(MappedModel):
    inner: Model

    def map_inputs(self, x):
        return x


@attrs.frozen
class Wrap(LocalModel):
    def fit(self, samples, context):
        fit = Neighbour().fit(samples, context)
        return attrs.evolve(fit, model=Wrapper(fit.model))


@pytest.mark.parametrize("lost", ["spread", "log_density", "subspaces", "locate"])
def test_a_wrapper_that_loses_a_method_is_caught(lost, offer, monkeypatch):
    offer(Wrapper, Wrap)
    check_local_model(Wrap())
    monkeypatch.setattr(Wrapper, lost, getattr(Model, lost))
    with pytest.raises(AssertionError, match=rf"(?s)failed 1 of.*loses its {lost}\."):
        check_local_model(Wrap())


def test_a_failure_names_its_case_and_can_be_skipped():
    with pytest.raises(AssertionError, match=r"LinAlgError: singular \(With one row.\)"):
        check_local_model(Neighbour("few"))
    check_local_model(Neighbour("few"), skip=["awkward_rows_are_fitted"])
    with pytest.raises(ValueError, match="No check is called 'awkward'"):
        check_local_model(Neighbour(), skip=["awkward"])
    with pytest.raises(AssertionError, match="not a Refiner"):
        check_refiner(Neighbour())
