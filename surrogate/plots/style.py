"""What all plots share: colours, axes, and users' names as plain text."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from surrogate.core.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes: TypeAlias = Any

BLUE, PALE, ORANGE, GREY, INK = "#2563a8", "#b9d2ec", "#d9661f", "#8a929c", "#1f2933"
LONGEST_LABEL = 26


def axes(ax: Axes | None) -> Axes:
    """The given axes or new ones, with no frame above or on the right."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plots").subplots(layout="constrained")
    assert ax is not None
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(name: str, longest: int = LONGEST_LABEL) -> str:
    """A name of bounded length, in which matplotlib sees no mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in name)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def percent(share: float) -> str:
    """Two digits, or all whole ones."""
    return f"{100 * share:.2g}%" if share < 0.0995 else f"{share:.0%}"


def spans_decades(values: Any) -> bool:
    """Are they positive, and so unlike that only a logarithmic axis shows them all?"""
    return bool(0 < 100 * np.nanmin(values) < np.nanmax(values))


def name_rows(ax: Axes, names: list[str], least: int = 0) -> None:
    """Label rows 0, 1, ... from the top, with room for `least` of them."""
    ax.set_yticks(range(len(names)), names)
    spare = max(least - len(names), 0) / 2
    ax.set_ylim(len(names) - 0.4 + spare, -0.6 - spare)
    ax.tick_params(axis="y", length=0)


def say(ax: Axes, text: str) -> Axes:
    """In place of a plot that has nothing to show."""
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
