"""The top of the report: the few figures and cautions that a reader must not miss."""

from collections.abc import Iterator

import numpy as np

from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import LEARNED_NOTHING
from surrogate.plots import Study
from surrogate.plots.runs import Runs
from surrogate.plots.style import percent
from surrogate.uncertainty import STRONG_CORRELATION

ROUGH = 0.2  # of the spread
FEW_RUNS = 30
OUTLYING = 5.0  # times the RMS error over runs
OPTIMISTIC = 1.5  # test error over validated error
HARMLESS = 0.01  # of the spread, for the worst run


def headlines(study: Study) -> Iterator[tuple[str, str]]:
    """Figures, each with what it means."""
    yield f"{study.emulator.validation.rows:,}", "rows fitted"
    if not study.is_validated or not study.shown:
        return
    for runs in filter(None, (study.held_out, study.tested)):
        share, name = _largest_error(study, runs)
        kind = f"RMSE on {len(runs.z):,} test runs" if runs.kind == "test" else "validated RMSE"
        which = f" ({name}, the hardest output)" if len(study.shown) > 1 else ""
        yield percent(share), f"of the spread: {kind}{which}"
    yield (
        percent(study.runs.misses.relative.max()),
        f"of the spread: the worst {study.runs.kind} run",
    )
    if study.tested and study.coverages:
        held = study.coverages[0]
        yield f"{held.share:.0%}", f"of test values in their {held.promised:.0%} interval"


def cautions(study: Study) -> Iterator[str]:
    """Reasons for doubt, the gravest first."""
    validation = study.emulator.validation
    if not study.is_validated:
        yield "The error is unknown, since one run cannot be held out. Add runs."
        return
    if not study.shown:
        yield "Every output was constant, so there was nothing to learn."
        return
    yield from _about_errors(study)
    if short := [held for held in study.coverages if held.falls_short]:
        groups = listed((f"{held.label} ({held.share:.0%})" for held in short), 6)
        yield f"The {short[0].promised:.0%} intervals hold too few values in: {groups}."
    if (runs := validation.calibration.runs) < FEW_RUNS:
        most = f"{validation.calibration.highest_coverage:.0%}"
        yield (
            f"With only {runs} distinct runs the validated error is itself uncertain, and no "
            f"interval can promise more than {most}."
        )
    if few := [study.emulator.inputs.names[column] for column in study.emulator.levels]:
        yield f"Between the few tested values of {listed(few, 6)}, errors can be larger."
    if validation.correlation > STRONG_CORRELATION:
        yield (
            f"Training inputs are correlated (up to {validation.correlation:.2f}). Much of their "
            "range has no runs, and the Sobol indices and main effects reach into it."
        )
    if study.tested:
        yield from _about_test_runs(study, study.tested)


def _about_errors(study: Study) -> Iterator[str]:
    shares = {quantity.name: quantity.relative(study.runs.rmse) for quantity in study.quantities}
    if useless := [name for name, share in shares.items() if share > LEARNED_NOTHING]:
        yield f"The model does no better than the mean for {listed(useless, 6)}: do not use it."
    rough = [f"{n} ({percent(s)})" for n, s in shares.items() if ROUGH < s <= LEARNED_NOTHING]
    if rough:
        yield f"The model gives trends only for {listed(rough, 6)}: the error is large."
    relative = study.runs.misses.relative
    fair = relative[: study.runs.fair]
    typical, median = np.sqrt(np.mean(fair**2)), float(np.median(fair))
    if relative.max() > max(OUTLYING * typical, HARMLESS):
        yield (
            f"The error is uneven: the worst run is off by {percent(relative.max())} of the "
            f"spread, and the median one by {percent(median)}."
        )


def _about_test_runs(study: Study, tested: Runs) -> Iterator[str]:
    (found, _), (expected, _) = (_largest_error(study, runs) for runs in (tested, study.held_out))
    if found > max(OPTIMISTIC * expected, HARMLESS / 100):
        yield (
            f"The error on the test runs, {percent(found)}, is well above the validated "
            f"{percent(expected)}. Go by the larger."
        )
    if strays := tested.outside.sum():
        yield f"Well outside the training range: {counted(strays, 'test run')}."
    known = {row.tobytes() for row in study.held_out.table}
    if seen := sum(row.tobytes() in known for row in tested.table):
        yield f"The test flatters the model: it repeats at least {counted(seen, 'training run')}."


def _largest_error(study: Study, runs: Runs) -> tuple[float, str]:
    return max((quantity.relative(runs.rmse), quantity.name) for quantity in study.quantities)
