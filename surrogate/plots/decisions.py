"""Plots of a Pareto front and of a posterior."""

from typing import TYPE_CHECKING

import numpy as np

from surrogate.core.wording import listed
from surrogate.plots.style import BLUE, ORANGE, PALE, Axes, axes, plain

if TYPE_CHECKING:
    from surrogate.decisions.optimum import Optimum
    from surrogate.decisions.posterior import Posterior


def front(optimum: "Optimum", *, ax: Axes | None = None) -> Axes:
    """The Pareto front from `optimize`: its first two objectives, with their intervals.

    A third is the colour. Each design is numbered by its row, from 1.
    """
    if not optimum.is_front:
        raise ValueError("One objective has no front. Give optimize several.")
    ax, names = axes(ax), optimum.goal.objectives
    x, y, *others = (optimum.outputs[name] for name in names)
    ax.hlines(y, *optimum.interval(names[0]), PALE, zorder=1)
    ax.vlines(x, *optimum.interval(names[1]), PALE, zorder=1)
    dots = ax.scatter(x, y, 22, others[0] if others else BLUE, zorder=2)
    for row in range(0, len(x), len(x) // 12 + 1):
        place = x[row], y[row]
        ax.annotate(str(row + 1), place, (4, 4), textcoords="offset points", fontsize="x-small")
    titles = [plain(name if isinstance(name, str) else f"output {name}") for name in names]
    if others:
        ax.figure.colorbar(dots, ax=ax, label=titles[2])
    ax.set(xlabel=titles[0], ylabel=titles[1])
    ax.set_title(f"Pareto front, with {100 * optimum.coverage:g}% intervals")
    return ax


def posterior(result: "Posterior", *inputs: str | int, ax: Axes | None = None) -> Axes:
    """The samples from `calibrate`: a histogram of one input, or a cloud of two, with the modes.

    By default, they are the first two inputs that were not known.
    """
    names, samples = result.names, result.samples
    if unknown := [each for each in inputs if each not in (*names, *range(len(names)))]:
        raise ValueError(f"There is no input {unknown[0]!r}. They are: {listed(names)}.")
    if len(inputs) > 2:
        raise ValueError(f"Got {len(inputs)} inputs to plot. Give one or two.")
    chosen = [names.index(each) if isinstance(each, str) else each for each in inputs]
    chosen = chosen or np.flatnonzero((samples != samples[0]).any(axis=0))[:2].tolist() or [0]
    ax, rows = axes(ax), np.vstack([[mode.x for mode in result.modes], samples])
    columns = [[plain(v) if isinstance(v, str) else v for v in rows[:, k]] for k in chosen]
    modes = len(result.modes)
    if len(columns) == 1:
        ax.hist(columns[0][modes:], 60, density=True, color=BLUE)
    else:
        ax.plot(*(each[modes:] for each in columns), ".", color=BLUE, markersize=2, alpha=0.3)
        ax.plot(*(each[:modes] for each in columns), "+", color=ORANGE, markersize=10)
    ax.set_xlabel(plain(names[chosen[0]]))
    ax.set_ylabel(plain(names[chosen[1]]) if len(chosen) > 1 else "density")
    ax.set_title("Posterior")
    return ax
