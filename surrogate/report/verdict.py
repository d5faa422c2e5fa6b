"""The top of the report: the few figures and cautions that a reader must not miss."""

from collections.abc import Iterator

import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.quantities import magnitude, spread
from surrogate.analysis.study import Study
from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import caveats
from surrogate.plots.style import percent
from surrogate.report.markup import Passage
from surrogate.report.wording import (
    OF_THE_PEAK,
    amount,
    half_trained,
    place,
    share,
    star,
    tabulated,
)

ROUGH = 0.2  # of the spread
FEW_RUNS = 30
OUTLYING = 5.0  # times the RMS error over runs
OPTIMISTIC = 1.5  # test error over validated error
HARMLESS = 0.01  # of the spread, for the worst run


def headline(study: Study) -> tuple[str, str] | None:
    """The one verdict, and what it rests on: the test runs, or else cross-validation.

    A small share of a large value flatters an output that hardly varies, so that is said instead.
    """
    if not study.is_validated or not study.shown:
        return None
    emulator, runs = study.emulator, study.runs
    varying = study.hardest(len(study.quantities))
    basis = (
        f"Measured on {counted(len(runs), 'test run')}, apart from those of the fit."
        if study.tested
        else "Estimated from runs held out in the fit, with no test runs."
    )
    if rough := [each for each in varying if runs.relative_rmse(each) > ROUGH]:
        worst = max(rough, key=runs.relative_rmse)
        return f"Expect trends at best for {listed((each.name for each in rough), 4)}", (
            f"The typical error of {worst.name}, {amount(study, worst, runs.rmse(worst))}, is too "
            "large beside how much it varies from run to run: "
            f"{amount(study, worst, spread(emulator, worst))}. {basis}"
        )
    shares = {each: runs.rmse(each) / magnitude(emulator, each) for each in varying}
    worst = max(varying, key=shares.__getitem__)
    kind = "projection error" if emulator.is_basis_only else "error"
    if len(varying) == 1:
        return f"The typical {kind} is {percent(shares[worst])} of the value", basis
    return (
        f"The typical {kind} is at most {percent(shares[worst])} of the value",
        f"That is for {worst.name}, and no other output has more. {basis}",
    )


def overview(study: Study) -> Passage:
    """The figures behind the headline, for each output, with the largest error that was found."""
    if headline(study) is None:
        return Passage()
    titles, rows = ["Output", "Typical value", "Typical error", "Of value"], []
    titles += ["Largest error", "Of value", "Where"] * study.compares_runs
    for quantity in tabulated(study):
        size, rmse = magnitude(study.emulator, quantity), study.runs.rmse(quantity)
        row = [
            quantity.name,
            *(amount(study, quantity, x) for x in (size, rmse)),
            share(rmse, size),
        ]
        if study.compares_runs and (errors := study.runs.errors[quantity]).largest.any():
            miss = study.miss(run := int(errors.largest.argmax()), quantity)
            where = f"{study.row} {study.runs.numbers[run]}"
            where += f", {place(miss).removeprefix(f'{quantity.name} ')}" * (quantity.size > 1)
            sizes = amount(study, quantity, miss.error), share(miss.error, miss.peak)
            row += [*(size + star(study, quantity) for size in sizes), where]
        rows.append(row + [""] * (len(titles) - len(row)))
    has_peaks = study.compares_runs and any(each.size > 1 for each in tabulated(study))
    notes = [OF_THE_PEAK] * has_peaks + half_trained(study, tabulated(study))
    return Passage(titles=titles, rows=rows, notes=notes)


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
    if not study.compares_runs:
        return
    worst, fair = float(np.nanmax(study.runs.relative_errors)), study.runs.fair_errors
    typical, median = np.sqrt(np.mean(fair**2)), float(np.median(fair))
    if worst > max(OUTLYING * typical, HARMLESS):
        times = f"{worst / median:,.0f} times as far off as" if median else "off, unlike"
        yield f"The error is uneven: the worst run is {times} the median one."


def _about_test_runs(study: Study, tested: Comparison) -> Iterator[str]:
    shares = {
        q: (tested.relative_rmse(q), study.held_out.relative_rmse(q)) for q in study.quantities
    }
    if worse := [q for q, (a, b) in shares.items() if a > max(OPTIMISTIC * b, HARMLESS / 100)]:
        worst = max(worse, key=shares.__getitem__)
        found, expected = (
            amount(study, worst, each.rmse(worst)) for each in (tested, study.held_out)
        )
        yield (
            f"The error of {worst.name} on the test runs, {found}, is well above the validated "
            f"{expected} that the model states. Go by the larger."
        )
    if strays := tested.outside.sum():
        yield f"Well outside the training range: {counted(strays, 'test run')}."
    if unlike := tested.untested.sum():
        yield f"Within the range, but unlike the training runs: {counted(unlike, 'test run')}."
    if seen := tested.repeats:
        yield f"The test flatters the model: it repeats at least {counted(seen, 'training run')}."
