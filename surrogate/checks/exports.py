"""That a component's export computes what it does."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from surrogate.checks.subject import Subject, expect_close, points
from surrogate.core.arrays import Array
from surrogate.core.fitted import Gate
from surrogate.export.interpreter import evaluate
from surrogate.export.program import NotExportable, traced

ROWS = np.vstack([points(20), 2 * points(20) - 0.5])  # in the box and around it


def export_agrees(subject: Subject) -> None:
    """A component need not be exportable, but one that is must be so rightly."""
    functions: list[Callable[[Array], Array]] = [partial(subject.evaluate, subject.fitted)]
    if isinstance(subject.fitted, Gate):
        functions.append(subject.fitted.calibrated_log_odds)
    for function in functions:
        expected = function(ROWS).reshape(len(ROWS), -1)
        with suppress(*() if subject.must_export else (NotExportable,)):
            found = evaluate(traced(function, ROWS.shape[1]), ROWS)
            message = "Its export computes something else. Check what it does if is_traced(x)."
            expect_close(found, expected, message, 1e-6)
