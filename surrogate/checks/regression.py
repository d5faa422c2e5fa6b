"""What local models and refiners owe."""

from typing import Any, final

import attrs
import numpy as np

from surrogate.checks.common import PROBES
from surrogate.checks.subject import (
    ROWS,
    Check,
    Subject,
    expect,
    expect_close,
    in_runs,
    points,
    saved_and_loaded,
    smooth,
    smooth_samples,
)
from surrogate.checks.wrappers import wrappers_hand_on_everything
from surrogate.core.context import Context, Path
from surrogate.core.fitted import Model
from surrogate.core.samples import Samples
from surrogate.storage.checkpoint import fingerprint

LEAST_NOISE_ERROR = (
    0.6  # of the variance of noise: held-out errors are about 1, and 80 rows are few
)


def a_plane_is_learned(subject: Subject) -> None:
    if not subject.fitted.projects:
        x = points(200)
        error = np.mean((subject.fitted.model.predict(x) - smooth(x)) ** 2) / smooth(x).var()
        expect(error < 0.7, f"On a nearly linear function, {error:.0%} of the variance is missed.")


def residuals_are_held_out(subject: Subject) -> None:
    _expect_noise_unexplained(
        subject, _noise(), "Predict each row from a fit without it: see Fit.by_folds."
    )


def runs_are_held_out_together(subject: Subject) -> None:
    runs = np.arange(2 * ROWS) // 2
    twins = in_runs(_noise().take(runs), runs)
    twins = twins.replace(x=twins.x + 1e-9 * points(len(runs)))
    _expect_noise_unexplained(subject, twins, "Hold out whole runs or folds, not single rows.")


def residuals_are_truth_minus_prediction(subject: Subject) -> None:
    noise = _noise()
    expect(np.sum(subject.fit(noise).residuals * noise.y) > 0, "Their sign is reversed.")


def gradient_matches_differences(subject: Subject) -> None:
    model = subject.fitted.model
    differences = Model.gradient(model, PROBES)
    expect_close(model.gradient(PROBES), differences, "It differs from those of predict.", 1e-3)


def subspaces_hold_the_predictions(subject: Subject) -> None:
    model = subject.fitted.model
    subspaces, located = model.subspaces(), model.locate(PROBES)
    known = np.isin(located, range(max(len(subspaces), 1)))
    expect(known.shape == (len(PROBES),) and known.all(), "locate(x) must number the subspaces.")
    for modes in (subspace.modes for subspace in subspaces):
        expect_close(modes.T @ modes, np.eye(modes.shape[1]), "Modes must be orthonormal columns.")
    if subspaces:
        span = np.hstack([np.column_stack([each.mean, each.modes]) for each in subspaces])
        predicted = model.predict(PROBES).T
        inside = span @ np.linalg.lstsq(span, predicted)[0]
        expect_close(inside, predicted, "Predictions leave the span of the subspaces.")


def _noise() -> Samples:
    y = np.random.default_rng(2).standard_normal((ROWS, 2))
    return Samples.of(points(ROWS), (y - y.mean(axis=0)) / np.sqrt(2 * y.var()))


def _expect_noise_unexplained(subject: Subject, noise: Samples, remedy: str) -> None:
    error = float(np.mean(np.sum(subject.fit(noise).residuals ** 2, axis=1)))
    expect(
        error > LEAST_NOISE_ERROR, f"They claim to explain {1 - error:.0%} of pure noise. {remedy}"
    )


@final
@attrs.define
class _History:
    """A checkpoint that starts from one record of the root, and keeps all later ones."""

    first: Any = None
    records: list[Any] = attrs.Factory(list)
    fingerprints: list[str] = attrs.Factory(list)

    def get(self, path: Path) -> Any:
        return None if path else self.first

    def put(self, path: Path, value: object) -> None:
        if not path:
            self.records.append(value)
            self.fingerprints.append(fingerprint(value))


def states_are_not_changed(subject: Subject) -> None:
    subject.fit(smooth_samples(), Context(checkpoint=(history := _History())))
    now = list(map(fingerprint, history.records))
    expect(now == history.fingerprints, "step or finish changed a state. Return a new one.")


def saved_states_resume(subject: Subject) -> None:
    subject.fit(smooth_samples(), Context(checkpoint=(history := _History())))
    states, expected = history.records[:-1], subject.fitted.model.predict(PROBES)
    for number in sorted({0, len(states) // 2, len(states) - 1}):
        saved = _History(saved_and_loaded(states[number], "state"))
        resumed = subject.fit(smooth_samples(), Context(checkpoint=saved)).model.predict(PROBES)
        message = f"Resuming at step {number} gives another model. Keep all progress in the state."
        expect_close(resumed, expected, message)


CHECKS: tuple[Check, ...] = (
    a_plane_is_learned,
    residuals_are_held_out,
    runs_are_held_out_together,
    residuals_are_truth_minus_prediction,
    gradient_matches_differences,
    subspaces_hold_the_predictions,
    wrappers_hand_on_everything,
)
LOOP_CHECKS: tuple[Check, ...] = (states_are_not_changed, saved_states_resume)
