"""What every kind of component owes."""

import json
import pickle
from typing import Any

import attrs
import numpy as np

from surrogate.checks.exports import export_agrees
from surrogate.checks.subject import (
    Check,
    Subject,
    awkward_samples,
    expect,
    expect_array,
    expect_close,
    points,
    saved_and_loaded,
    smooth_samples,
)
from surrogate.core.context import Context
from surrogate.core.fitted import Features, Fit, Gate
from surrogate.core.samples import Samples
from surrogate.runtime.executor import Executor

PROBES = points(9)


def settings_are_frozen(subject: Subject) -> None:
    cls: Any = type(subject.component)
    expect(attrs.has(cls), "The settings are no attrs class. Give it @attrs.frozen.")
    for field in attrs.fields(cls):
        try:
            setattr(subject.component, field.name, getattr(subject.component, field.name))
        except AttributeError:
            continue
        raise AssertionError(f"The setting {field.name} can be changed. Use @attrs.frozen.")


def settings_are_saved(subject: Subject) -> None:
    loaded = Subject(saved_and_loaded(subject.component, "settings"))
    expect(repr(loaded.component) == repr(subject.component), "Loading changed the settings.")


def shapes_are_right(subject: Subject) -> None:
    _expect_sound(subject, subject.fitted, smooth_samples())


def awkward_rows_are_fitted(subject: Subject) -> None:
    for case, samples in awkward_samples().items():
        try:
            _expect_sound(subject, subject.fit(samples), samples)
        except Exception as error:
            error.add_note(f"(With {case}.)")
            raise


def inputs_are_not_changed(subject: Subject) -> None:
    samples, x = smooth_samples(30), PROBES.copy()
    for array in (samples.x, samples.y, samples.weights, samples.folds, samples.runs, x):
        array.flags.writeable = False
    subject.evaluate(subject.fit(samples), x)


def seed_decides_the_result(subject: Subject) -> None:
    again = subject.fit(smooth_samples(), Context(executor=Executor(2)))
    message = "A second fit, on two cores, differs. Draw only from context.rng(), outside threads."
    _expect_alike(subject, again, message)


def rows_are_independent(subject: Subject) -> None:
    together = subject.evaluate(subject.fitted, PROBES)
    alone = np.concatenate([subject.evaluate(subject.fitted, row[None]) for row in PROBES])
    expect_close(alone, together, "A row's result depends on the other rows of its batch.", 1e-6)


def result_is_saved(subject: Subject) -> None:
    loaded = saved_and_loaded(subject.fitted, "result")
    _expect_alike(subject, loaded, "Loading changed the result. Only init fields are saved.")


def result_travels_to_workers(subject: Subject) -> None:
    _, copy = pickle.loads(pickle.dumps((subject.component, subject.fitted)))
    _expect_alike(subject, copy, "Pickling changed the result.")


def description_is_plain(subject: Subject) -> None:
    described = subject.fitted.model if isinstance(subject.fitted, Fit) else subject.fitted
    if not isinstance(described, Features):
        description = described.describe(("a", "b", "c"))
        _expect_description(description)
        json.dumps(description)


def _expect_description(description: Any) -> None:
    expect({"kind", "lines", "parts"} <= set(description), "It needs kind, lines and parts.")
    lines = description["lines"]
    is_text = not isinstance(lines, str) and all(isinstance(line, str) for line in lines)
    expect(is_text, "Its lines must be a list of strings.")
    for part in description["parts"]:
        _expect_description(part)


def _expect_alike(subject: Subject, other: Any, message: str) -> None:
    expect_close(subject.evaluate(other, PROBES), subject.evaluate(subject.fitted, PROBES), message)


def _expect_sound(subject: Subject, fitted: Any, samples: Samples) -> None:
    """Finite arrays of the right shapes, inside the unit box and well outside."""
    (rows, width), outputs = samples.x.shape, samples.y.shape[1]
    x = np.vstack([points(4, width), 6 * points(3, width) - 3])
    values = subject.evaluate(fitted, x)
    if isinstance(fitted, Fit):
        expect_array(values, (len(x), outputs), "predict(x)")
        expect_array(fitted.model.gradient(x), (len(x), outputs, width), "gradient(x)")
        expect_array(fitted.residuals, (rows, outputs), "Fit.residuals")
        expect_array(fitted.squared_errors(), (rows,), "Fit.losses")
        expect_array(fitted.held_out_spread(samples), (rows,), "The held-out spread")
        expect_array(spread := fitted.model.spread(x), (len(x),), "spread(x)")
        expect(spread.min() > 0, "spread(x) must be positive.")
        density = fitted.model.log_density(samples.x, samples.y, fitted.error(samples) / outputs)
        expect_array(density, (rows,), "log_density(x, y, variance)")
    elif isinstance(fitted, Gate):
        expect_array(values, (len(x),), "log_odds(x)")
        expect_array(fitted.calibrated_log_odds(x), (len(x),), "calibrated_log_odds(x)")
        expect_array(fitted.gradient(x), (len(x), width), "gradient(x)")
    else:
        expect_array(values, (len(x), np.shape(fitted(x[:1]))[-1]), "features(x)")


CHECKS: tuple[Check, ...] = (
    settings_are_frozen,
    settings_are_saved,
    shapes_are_right,
    awkward_rows_are_fitted,
    inputs_are_not_changed,
    seed_decides_the_result,
    rows_are_independent,
    result_is_saved,
    result_travels_to_workers,
    description_is_plain,
    export_agrees,
)
