"""Plots of how wrong a model is, and of whether its intervals say so."""

from typing import Any

import numpy as np

from surrogate.plots.study import Study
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
)

MOST_POINTS = 4000
MOST_BARS = 20
TOO_FEW = "Too few runs, or nothing that varies"


def errors(model: Any, *, ax: Axes | None = None) -> Axes:
    """The RMSE of each output, as a share of its spread."""
    study, ax = Study.of(model), axes(ax)
    if not (shown := study.hardest(MOST_BARS)) or not study.is_validated:
        return say(ax, TOO_FEW)
    shares = [quantity.relative(study.runs.rmse) for quantity in shown]
    bars = ax.barh(range(len(shown)), 100 * np.array(shares), 0.6, color=BLUE)
    ax.bar_label(bars, [percent(share) for share in shares], padding=3)
    name_rows(ax, [plain(quantity.name) for quantity in shown], least=4)
    ax.set_xlabel(f"{study.runs.kind} RMSE, % of the spread")
    return ax


def predicted_vs_true(
    model: Any, output: str | int = 0, *, error: bool = False, ax: Axes | None = None
) -> Axes:
    """Each run's prediction, or its `error`, against the truth. Orange is outside its interval.

    A field is drawn at a sample of its values, less their means, which any model gets right.
    """
    study, ax = Study.of(model), axes(ax)
    quantity, runs = study.quantity(output), study.runs
    ax.set_title(plain(quantity.name))
    if not quantity.spread:
        return say(ax, TOO_FEW)
    is_field = quantity.size > 1
    offset = study.emulator.outputs.mean[quantity.sampled] * is_field
    true, predicted = (values - offset for values in runs.values(quantity.sampled))
    misses = np.abs(true - predicted)
    outside = misses > (runs.half_widths(quantity.sampled, study.level) if study.level else np.inf)
    chosen = np.zeros(true.shape, bool)
    chosen.flat[np.random.default_rng(0).permutation(true.size)[:MOST_POINTS]] = True
    chosen.flat[np.argsort(misses, axis=None)[-20:]] = True  # sampling must not hide the worst
    heights, size = predicted - error * true, float(np.clip(3000 / chosen.sum(), 4, 22))
    for points, colour in ((chosen & ~outside, BLUE), (chosen & outside, ORANGE)):
        ax.scatter(
            true[points], heights[points], size, colour, alpha=0.7, lw=0, rasterized=size < 6
        )
    ends = np.array([true.min(), true.max()])
    ax.plot(ends, ends - error * ends, color=GREY, linewidth=0.8, zorder=0)
    if not error:
        rmse, share = quantity.rms(runs.rmse), percent(quantity.relative(runs.rmse))
        ax.text(0.04, 0.97, f"RMSE {rmse:.3g}\n{share} of spread", va="top", transform=ax.transAxes)
    ax.locator_params(nbins=5)
    less = " − mean" * is_field
    ax.set(xlabel=f"true{less}", ylabel=f"predicted{' − true' if error else less} ({runs.kind})")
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
    shares, chances = np.array([(100 * held.share, 100 * held.chance) for held in groups]).T
    ax.barh(rows, 2 * chances, 0.5, 100 * promised - chances, color=PALE)
    ax.axvline(100 * promised, color=GREY, linewidth=0.8)
    colours = [ORANGE if held.falls_short else BLUE for held in groups]
    ax.scatter(shares, rows, c=colours, zorder=3, clip_on=False)
    name_rows(ax, [f"{plain(held.label)}: {held.share:.0%}" for held in groups], least=5)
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
    asked = asked[asked <= study.emulator.validation.calibration.highest_coverage]
    ax.plot((0, 100), (0, 100), color=GREY, linewidth=0.8)
    ax.plot(100 * asked, [100 * study.inside(level).mean() for level in asked], "o-", color=BLUE)
    ax.set(xlabel="coverage asked for, %", ylabel="found on the test runs, %")
    return ax


def run_errors(model: Any, *, ax: Axes | None = None) -> Axes:
    """The share of runs whose RMS error stays below each size."""
    study, ax = Study.of(model), axes(ax)
    if not study.shown or not study.is_validated:
        return say(ax, TOO_FEW)
    runs = study.runs
    relative = runs.misses.relative[: runs.fair]
    levels = np.linspace(0, 1, min(len(relative), 300) + 1)
    ax.plot(100 * np.quantile(relative, levels), 100 * levels, color=BLUE)
    for level in (0.5, 0.9):
        error = float(np.quantile(relative, level))
        ax.plot(100 * error, 100 * level, "o", color=BLUE, markersize=4)
        note = f"{level:.0%} below {percent(error)}"
        ax.annotate(note, (100 * error, 100 * level), (7, -9), textcoords="offset points")
    ax.set(xlabel="a run's error, % of the spread", ylabel=f"{runs.kind} runs, %", ylim=(0, 102))
    ax.set_xlim(left=0)
    return ax


def worst_runs(model: Any, *, ax: Axes | None = None) -> Axes:
    """Where the worst runs lie, along the two inputs that best set large errors apart."""
    study, ax = Study.of(model), axes(ax)
    if not study.shown or not study.is_validated:
        return say(ax, TOO_FEW)
    codec, runs = study.emulator.inputs, study.runs
    relative, worst = runs.misses.relative, runs.worst(min(10, len(runs.z) // 4 + 1))
    # An input matters if the mean error differs between the fifths of its range.
    fifths = np.argsort(np.argsort(runs.table, 0), 0) * 5 // len(relative)
    excess = relative - relative.mean()
    contrast = sum((excess @ (fifths == fifth)) ** 2 for fifth in range(5))
    chosen = np.argsort(-contrast * (codec.high > codec.low), kind="stable")[:2]
    across, up = np.column_stack([runs.table[:, chosen], 100 * relative]).T[:2]
    ax.scatter(across[: MOST_POINTS // 4], up[: MOST_POINTS // 4], 9, PALE, linewidths=0)
    ax.scatter(across[worst], up[worst], 20 + 70 * relative[worst] / (relative.max() or 1), ORANGE)
    ax.scatter(across[worst[0]], up[worst[0]], 90, facecolor="none", edgecolor=INK)
    ax.set_title(
        f"the {len(worst)} worst runs; ringed: row {runs.numbers[worst[0]]}", size="medium"
    )
    ax.set_ylabel("error, % of the spread")
    for axis, number in zip((ax.xaxis, ax.yaxis), chosen, strict=False):
        axis.set_label_text(plain(codec.names[number]))
        if (labels := codec.categories[number]) and len(labels) <= 12:
            axis.set_ticks(range(len(labels)), [plain(label, 12) for label in labels])
    return ax
