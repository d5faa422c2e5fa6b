"""Plots of which inputs matter, and of how."""

from typing import Any

import numpy as np

from surrogate.analysis.study import Study
from surrogate.core.wording import listed
from surrogate.emulator.summary import untested_warning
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
)

MOST_BARS = 10


def sobol(model: Any, output: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """Sobol indices of the leading inputs: alone (dark), and with their interactions (pale).

    A line spans the bounds of the latter, given the error of the model and of sampling.
    """
    study, ax = Study.of(model), axes(ax)
    quantity, names = study.quantity(output), study.emulator.inputs.names
    shares = study.sensitivity(quantity)
    count = (
        MOST_BARS if len(names) <= MOST_BARS else np.clip(sum(shares.total > 1e-4), 1, MOST_BARS)
    )
    first, total = shares.first[:count], shares.total[:count]
    ax.barh(range(len(total)), 100 * total, 0.65, color=PALE, label="with interactions")
    ax.barh(range(len(first)), 100 * first, 0.65, color=BLUE, label="alone")
    low, high = 100 * shares.total_interval[:, :count]
    ax.hlines(range(len(total)), low, high, INK, linewidth=0.8)
    for row, (share, end) in enumerate(zip(total.round(4), high, strict=True)):
        ax.annotate(percent(share), (end, row), (3, 0), textcoords="offset points", va="center")
    name_rows(ax, [plain(names[number], 20) for number in shares.inputs[:count]], least=3)
    label = "% of the variance"
    if others := len(names) - len(total):
        rest = min(shares.rest + shares.total[count:].sum(), 1)
        label += f"\n({others} more inputs: {percent(round(rest, 4))})"
    if untested_warning(study.emulator):
        label += "\n(partly from untested inputs)"
    ax.set(title=plain(quantity.name), xlabel=label, xlim=(0, 1.2 * high.max() or 1))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(100, ax.get_xlim()[1])])
    return ax


def main_effect(
    model: Any, input: str | int, output: str | int = 0, *, ax: Axes | None = None
) -> Axes:
    """The mean prediction along one input, with all the others uniform over the training range.

    A scalar gets a band that holds 80% of the predictions. A field is shown by the amplitudes
    of its leading modes, or by its RMS if its mesh varies. A complex number has two parts.
    """
    study, ax = Study.of(model), axes(ax)
    quantity, codec = study.quantity(output), study.emulator.inputs
    if input not in (*codec.names, *range(len(codec.names))):
        raise ValueError(f"There is no input {input!r}. They are: {listed(codec.names)}.")
    number = codec.names.index(input) if isinstance(input, str) else input
    values, curves = study.effects(number, quantity)
    names = [f"POD mode {k + 1}" for k in range(curves.shape[-1])]
    if quantity.size == 1:
        names = ["real part", "imaginary part"][: len(names)]

    labels = codec.categories[number]
    for name, colour, curve in zip(names, (BLUE, ORANGE, GREY), curves.T, strict=False):
        ax.plot(values, curve.mean(axis=0), "o" if labels else "-", color=colour, label=name)
    if len(names) == 1:
        low, high = np.quantile(curves[..., 0], [0.1, 0.9], axis=1)
        if labels:
            ax.vlines(values, low, high, PALE, linewidth=6, zorder=0)
        else:
            ax.fill_between(values, low, high, color=PALE, alpha=0.6, linewidth=0)
    elif names:
        ax.legend(frameon=False, fontsize="small", handlelength=1)
    ax.locator_params(nbins=3, axis="x")
    if labels:
        step = -(-len(labels) // 8)
        ticks = [plain(label, 12) for label in labels[::step]]
        ax.set_xticks(values[::step], ticks, rotation=40 * (sum(map(len, ticks)) > 12))
        ax.set_xlim(-0.5, len(labels) - 0.5)
    measure = ": RMS" if study.is_remeshed(quantity) else ": amplitude" * (quantity.size > 1)
    name = plain(study.labelled(quantity.name), 20) + measure
    ax.set(xlabel=plain(study.labelled(codec.names[number])), ylabel=name)
    return ax
