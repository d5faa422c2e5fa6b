"""Plots of how wrong a model is, and of whether its intervals say so."""

from typing import Any

import numpy as np

from surrogate.analysis.comparison import known_mean
from surrogate.analysis.highlights import inputs_by_contrast, least_accurate
from surrogate.analysis.quantities import is_slow, magnitude, spread, uniform_sample
from surrogate.analysis.study import Study
from surrogate.core.wording import counted
from surrogate.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    Axes,
    axes,
    name_rows,
    percent,
    plain,
    say,
    spans_decades,
)

MOST_POINTS = 4000
MOST_BARS = 20
TOO_FEW = "Too few runs, or nothing that varies"


def errors(model: Any, *, ax: Axes | None = None) -> Axes:
    """The RMSE of each output, as a share of its standard deviation."""
    study, ax = Study.of(model), axes(ax)
    if not (shown := study.hardest(MOST_BARS)) or not study.is_validated:
        return say(ax, TOO_FEW)
    shares = [study.runs.relative_rmse(quantity) for quantity in shown]
    bars = ax.barh(range(len(shown)), 100 * np.array(shares), 0.6, color=BLUE)
    ax.bar_label(bars, [percent(share) for share in shares], padding=3)
    name_rows(ax, [plain(quantity.name) for quantity in shown], least=4)
    ax.set_xlabel(f"{study.runs.error_name}, % of std. dev.")
    return ax


def predicted_vs_true(
    model: Any, output: str | int = 0, *, error: bool = False, ax: Axes | None = None
) -> Axes:
    """Each run's prediction, or its `error`, against the truth. Orange is outside its interval.

    A field is drawn at a sample of its values, less their means, which any model gets right.
    What was learned on logarithms and spans decades is drawn as it is, on logarithmic axes.
    """
    study, ax = Study.of(model), axes(ax)
    quantity, runs = study.quantity(output), study.runs
    ax.set_title(plain(study.labelled(quantity.name)))
    columns = uniform_sample(study.emulator, quantity)
    true, predicted = runs.values(columns)
    known = ~np.isnan(true + predicted)
    if not spread(study.emulator, quantity) or not known.any():
        return say(ax, TOO_FEW)
    outside = (runs.inside(columns, study.level) == 0 if study.level else ~known)[known]
    in_decades = study.is_logarithmic(quantity) and spans_decades(true) and not error
    is_centred = quantity.size > 1 and not in_decades
    offset = study.emulator.mean[columns] * is_centred
    true, predicted = (true - offset)[known], (predicted - offset)[known]
    chosen = np.zeros(len(true), bool)
    chosen[np.random.default_rng(0).permutation(len(true))[:MOST_POINTS]] = True
    chosen[np.argsort(np.abs(true - predicted))[-20:]] = True  # sampling must not hide the worst
    heights, size = predicted - error * true, float(np.clip(3000 / chosen.sum(), 4, 22))
    for points, colour in ((chosen & ~outside, BLUE), (chosen & outside, ORANGE)):
        ax.scatter(
            true[points], heights[points], size, colour, alpha=0.7, lw=0, rasterized=size < 6
        )
    ends = np.array([true.min(), true.max()])
    ax.plot(ends, ends - error * ends, color=GREY, linewidth=0.8, zorder=0)
    if not error and (study.tested or not study.emulator.is_basis_only):
        share = percent(runs.rmse(quantity) / magnitude(study.emulator, quantity))
        note = (
            f"{'validated ' * (not study.tested)}RMSE {runs.rmse(quantity):.3g}\n{share} of value"
        )
        ax.text(0.04, 0.97, note, va="top", transform=ax.transAxes)
    ax.locator_params(nbins=5)
    if in_decades:
        ax.set(xscale="log", yscale="log")
    less = " − mean" * is_centred
    what = "projected" if study.tested and study.emulator.is_basis_only else "predicted"
    kind = "half trained" if study.is_half_trained(quantity) else runs.kind
    ax.set(xlabel=f"true{less}", ylabel=f"{what}{' − true' if error else less} ({kind})")
    return ax


def coverage(model: Any, *, ax: Axes | None = None) -> Axes:
    """The share of true values inside their intervals, by output and by kind of run.

    Bars show what chance alone would give. Held-out runs set the intervals' width, so their
    overall share is right by construction: only the groups tell something.
    """
    study, ax = Study.of(model), axes(ax)
    if not (groups := study.coverages):
        return say(ax, TOO_FEW)
    promised, rows = groups[0].promised, range(len(groups))
    shares, chances = np.array([(100 * group.share, 100 * group.chance) for group in groups]).T
    ax.barh(rows, 2 * chances, 0.5, 100 * promised - chances, color=PALE)
    ax.axvline(100 * promised, color=GREY, linewidth=0.8)
    colours = [ORANGE if group.falls_short else BLUE for group in groups]
    ax.scatter(shares, rows, c=colours, zorder=3, clip_on=False)
    name_rows(ax, [f"{plain(group.label)}: {group.share:.0%}" for group in groups], least=5)
    ax.set_xlim(max(min(shares.min(), 100 * promised - max(chances.max(), 10)) - 4, 0), 100)
    ax.set_xlabel(f"{study.runs.kind} values inside the {promised:.0%} interval, %")
    return ax


def calibration(model: Any, *, ax: Axes | None = None) -> Axes:
    """The coverage found against the coverage asked for. It needs a `Study` with test runs."""
    study, ax = Study.of(model), axes(ax)
    if study.tested is None:
        raise ValueError(
            "Held-out runs would lie on the diagonal by construction. Give runs that the model "
            "has not seen: Study(model, test=(X, Y))."
        )
    if not study.coverages:
        return say(ax, TOO_FEW)
    asked = np.array([0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    if any(is_slow(study.emulator, quantity) for quantity in study.shown):
        asked = asked[[2, 5, 6]]
    asked = asked[asked <= study.emulator.highest_coverage]
    ax.plot((0, 100), (0, 100), color=GREY, linewidth=0.8)
    ax.plot(
        100 * asked, [100 * known_mean(study.inside(level)) for level in asked], "o-", color=BLUE
    )
    ax.set(xlabel="coverage asked for, %", ylabel="found on the test runs, %")
    return ax


def run_errors(model: Any, *, ax: Axes | None = None) -> Axes:
    """The share of runs whose RMS error stays below each size."""
    study, ax = Study.of(model), axes(ax)
    if not study.shown or not study.is_validated:
        return say(ax, TOO_FEW)
    runs = study.runs
    relative = runs.fair_errors
    levels = np.linspace(0, 1, min(len(relative), 300) + 1)
    ax.plot(100 * np.quantile(relative, levels), 100 * levels, color=BLUE)
    for level in (0.5, 0.9):
        error = float(np.quantile(relative, level))
        ax.plot(100 * error, 100 * level, "o", color=BLUE, markersize=4)
        note = f"{level:.0%} below {percent(error)}"
        ax.annotate(note, (100 * error, 100 * level), (7, -9), textcoords="offset points")
    ax.set(xlabel="a run's error, % of std. dev.", ylabel=f"{runs.kind} runs, %", ylim=(0, 102))
    ax.set_xlim(left=0)
    return ax


def worst_runs(model: Any, *, ax: Axes | None = None) -> Axes:
    """Where the worst runs lie, along the two inputs that best set large errors apart."""
    study, ax = Study.of(model), axes(ax)
    if not study.shown or not study.is_validated:
        return say(ax, TOO_FEW)
    codec, runs = study.emulator.inputs, study.runs
    relative, worst = (
        np.nan_to_num(runs.relative_errors),
        least_accurate(runs, min(10, len(runs) // 4 + 1)),
    )
    chosen = inputs_by_contrast(runs)[:2]
    across, up = np.column_stack([runs.table[:, chosen], 100 * relative]).T[:2]
    ax.scatter(across[: MOST_POINTS // 4], up[: MOST_POINTS // 4], 9, PALE, linewidths=0)
    ax.scatter(across[worst], up[worst], 20 + 70 * relative[worst] / (relative.max() or 1), ORANGE)
    ax.scatter(across[worst[0]], up[worst[0]], 90, facecolor="none", edgecolor=INK)
    ax.set_title(
        f"{counted(len(worst), 'worst run')}; ringed: {study.row} {runs.numbers[worst[0]]}",
        size="medium",
    )
    ax.set_ylabel("error, % of std. dev.")
    for axis, number in zip((ax.xaxis, ax.yaxis), chosen, strict=False):
        axis.set_label_text(plain(study.labelled(codec.names[number])))
        if (labels := codec.categories[number]) and len(labels) <= 12:
            axis.set_ticks(range(len(labels)), [plain(label, 12) for label in labels])
    return ax
