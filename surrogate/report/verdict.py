"""The top of the report: the few figures and cautions that a reader must not miss."""

from collections.abc import Iterator

import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.study import Study
from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import caveats
from surrogate.plots.style import percent

ROUGH = 0.2  # of the spread
FEW_RUNS = 30
OUTLYING = 5.0  # times the RMS error over runs
OPTIMISTIC = 1.5  # test error over validated error
HARMLESS = 0.01  # of the spread, for the worst run


def headlines(study: Study) -> Iterator[tuple[str, str]]:
    """Figures, each with what it means."""
    yield f"{study.emulator.rows:,}", "rows fitted"
    if not study.is_validated or not study.shown:
        return
    for runs in filter(None, (study.held_out, study.tested)):
        share, name = _largest_error(study, runs)
        error = "projection " * study.emulator.is_basis_only + "RMSE"
        kind = (
            f"{error} on {len(runs):,} test runs" if runs.kind == "test" else f"validated {error}"
        )
        which = f" ({name}, the hardest output)" if len(study.shown) > 1 else ""
        yield percent(share), f"of the spread: {kind}{which}"
    if study.compares_runs:
        worst = float(np.nanmax(study.runs.relative_errors))
        yield percent(worst), f"of the spread: the worst {study.runs.kind} run"
    if study.tested and study.coverages:
        held = study.coverages[0]
        yield f"{held.share:.0%}", f"of test values in their {held.promised:.0%} interval"


def cautions(study: Study) -> Iterator[str]:
    """Reasons for doubt, the gravest first."""
    emulator = study.emulator
    if not study.is_validated:
        yield "The error is unknown, since one run cannot be held out. Add runs."
        return
    if not study.shown:
        nothing = "The test runs have no output that varied in training."
        yield (
            nothing if study.tested else "Every output was constant, so there was nothing to learn."
        )
        return
    yield from caveats(emulator)
    if emulator.is_basis_only:
        yield (
            "The model is only a basis. Its error is that of projecting true outputs on it, and "
            "says nothing of its predictions."
        )
    yield from _about_errors(study)
    if short := [group for group in study.coverages if group.falls_short]:
        groups = listed((f"{group.label} ({group.share:.0%})" for group in short), 6)
        yield f"The {short[0].promised:.0%} intervals hold too few values in: {groups}."
    if (runs := min(each.validation.calibration.runs for each in emulator.submodels)) < FEW_RUNS:
        most = f"{emulator.highest_coverage:.0%}"
        yield (
            f"With only {runs} distinct runs the validated error is itself uncertain, and no "
            f"interval can promise more than {most}."
        )
    if study.tested:
        yield from _about_test_runs(study, study.tested)


def _about_errors(study: Study) -> Iterator[str]:
    shares = {quantity.name: study.runs.relative_rmse(quantity) for quantity in study.quantities}
    if rough := [f"{name} ({percent(share)})" for name, share in shares.items() if share > ROUGH]:
        yield f"The error is large for {listed(rough, 6)}: expect trends at best."
    if not study.compares_runs:
        return
    worst, fair = float(np.nanmax(study.runs.relative_errors)), study.runs.fair_errors
    typical, median = np.sqrt(np.mean(fair**2)), float(np.median(fair))
    if worst > max(OUTLYING * typical, HARMLESS):
        yield (
            f"The error is uneven: the worst run is off by {percent(worst)} of the "
            f"spread, and the median one by {percent(median)}."
        )


def _about_test_runs(study: Study, tested: Comparison) -> Iterator[str]:
    shares = (
        (tested.relative_rmse(q), study.held_out.relative_rmse(q), q.name) for q in study.quantities
    )
    if worse := [each for each in shares if each[0] > max(OPTIMISTIC * each[1], HARMLESS / 100)]:
        found, expected, name = max(worse)
        yield (
            f"The error of {name} on the test runs, {percent(found)}, is well above the "
            f"validated {percent(expected)}. Go by the larger."
        )
    if strays := tested.outside.sum():
        yield f"Well outside the training range: {counted(strays, 'test run')}."
    if unlike := tested.untested.sum():
        yield f"Within the range, but unlike the training runs: {counted(unlike, 'test run')}."
    if seen := tested.repeats:
        yield f"The test flatters the model: it repeats at least {counted(seen, 'training run')}."


def _largest_error(study: Study, runs: Comparison) -> tuple[float, str]:
    shares = ((runs.relative_rmse(quantity), quantity.name) for quantity in study.quantities)
    return max((share, name) for share, name in shares if not np.isnan(share))
