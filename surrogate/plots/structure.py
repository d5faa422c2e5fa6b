"""Plots of what a model is made of, drawn from its `describe()` alone."""

from typing import Any

import numpy as np

from surrogate.analysis.study import Study
from surrogate.core.fitted import Description
from surrogate.plots.style import INK, Axes, axes, name_rows, percent, plain, say

MOST_INDICES = 16
MOST_INPUTS = 20
LABELLED_DEPTH = 20
LETTERS_ACROSS = 100  # of a plot as wide as a page


def _longest(description: Description, key: str) -> list[dict[str, Any]]:
    """The longest list under this key in a description or in any of its parts."""
    below = [_longest(part, key) for part in description["parts"]]
    return max([description.get(key, []), *below], key=len)


def largest_part(
    study: Study, output: str | int | None, key: str
) -> tuple[list[dict[str, Any]], str]:
    """The longest such list in the model of that output, or of any, and whose it is."""
    every = study.emulator.submodels
    among = every if output is None else study.submodels(study.quantity(output))
    found = [(_longest(each.describe(), key), each.name) for each in among]
    parts, name = max(found, key=lambda pair: len(pair[0]), default=([], ""))
    return parts, f" for {plain(name)}" * (len(every) > 1)


def index_set(model: Any, output: str | int | None = None, *, ax: Axes | None = None) -> Axes:
    """The sparse grid's weightiest indices: a row each, with its level in each of its inputs.

    Level 0 is a straight line. Of several grids, the largest is drawn: by default, of any output.
    """
    study, ax = Study.of(model), axes(ax)
    grid, whose = largest_part(study, output, "indices")
    indices = [index for index in grid if index["levels"]][:MOST_INDICES]
    if not indices:
        return say(ax, "No sparse grid")
    used = dict.fromkeys(name for index in indices for name in index["levels"])
    places = {name: place for place, name in enumerate(list(used)[:MOST_INPUTS])}
    finest = max(max(index["levels"].values()) for index in indices)
    for row, index in enumerate(indices):
        levels = {places[name]: level for name, level in index["levels"].items() if name in places}
        ax.plot(list(levels), [row] * len(levels), color=INK, linewidth=1, zorder=1)
        shades = {"c": list(levels.values()), "cmap": "Blues", "vmin": -2, "vmax": 2 * finest + 3}
        ax.scatter(list(levels), [row] * len(levels), 170, zorder=2, **shades)
        for place, level in levels.items():
            ax.text(place, row, str(level), ha="center", va="center_baseline", fontsize="small")
    name_rows(ax, [percent(round(index["share"], 6)) for index in indices], least=4)
    labels = [plain(name, 16) for name in places]
    slanted = len(labels) * max(map(len, labels)) > 70
    ax.set_xticks(
        range(len(labels)), labels, rotation=45 * slanted, ha="right" if slanted else "center"
    )
    ax.grid(axis="x", color="0.92")
    ax.set(xlim=(-0.6, len(places) - 0.4), ylabel="share of the variance", axisbelow=True)
    ax.set_title(f"Sparse grid{whose}: {len(indices)} of {len(grid)} indices")
    return ax


def tree(model: Any, output: str | int | None = None, *, ax: Axes | None = None) -> Axes:
    """A box for each node, as wide as its share of the runs and coloured by its held-out error.

    A fork is labelled with the input that its gate weighs most. By default it draws the largest
    tree of any output.
    """
    study, ax = Study.of(model), axes(ax)
    nodes, whose = largest_part(study, output, "nodes")
    if len(nodes) < 2:
        return say(ax, "No tree")
    lefts, widths = _spans(nodes)
    depths = np.array([node["depth"] for node in nodes])
    errors = 100 * np.array([node["sigma"] for node in nodes])
    rights, tops, bottoms = lefts + widths, depths - 0.45, depths + 0.45
    corners = np.array([[lefts, tops], [rights, tops], [rights, bottoms], [lefts, bottoms]])

    from matplotlib.collections import PolyCollection
    from matplotlib.colors import LogNorm

    highest = errors.max() or 1
    scale = LogNorm(np.clip(errors.min(), 1e-4 * highest, highest / 2), highest, clip=True)
    boxes = PolyCollection(
        list(corners.transpose(2, 0, 1)), array=errors, cmap="YlOrBr", norm=scale
    )
    boxes.set(edgecolor="0.6", linewidth=np.minimum(100 * widths, 0.5), rasterized=len(nodes) > 300)
    ax.add_collection(boxes)
    for node, left, width, error in zip(nodes, lefts, widths, errors, strict=True):
        room = int(width * LETTERS_ACROSS)
        name = next(iter(node.get("input_weights", ())), "")
        if name and room >= min(len(name) + 1, 6) and depths.max() <= LABELLED_DEPTH:
            ink = "white" if scale(error) > 0.65 else INK
            place: dict[str, Any] = {"ha": "center", "va": "center_baseline", "fontsize": "small"}
            ax.text(left + width / 2, node["depth"], plain(name, max(room, 4)), color=ink, **place)
    bar = ax.figure.colorbar(boxes, ax=ax, label="held-out error, % of std. dev.", format="%.2g")
    if scale.vmin is not None and highest < 20 * scale.vmin:
        bar.set_ticks(np.geomspace(scale.vmin, highest, 4).tolist())
        bar.minorticks_off()
    ax.locator_params(axis="y", integer=True)
    ax.set(xlim=(0, 1), ylim=(depths.max() + 0.5, 0.5), xlabel="share of the runs", ylabel="depth")
    ax.set_title(f"Tree of {sum(node['leaf'] for node in nodes)} leaves{whose}")
    return ax


def _spans(nodes: list[dict[str, Any]]) -> Any:
    """Left ends and widths. Children follow their parent, and divide its span by their rows."""
    rows = [max(node["rows"], 1) for node in nodes]
    below = np.bincount([node["parent"] for node in nodes[1:]], rows[1:])
    lefts, widths, filled = np.zeros(len(nodes)), np.ones(len(nodes)), np.zeros(len(nodes))
    for number, node in enumerate(nodes[1:], 1):
        parent = node["parent"]
        widths[number] = widths[parent] * rows[number] / below[parent]
        lefts[number] = lefts[parent] + filled[parent]
        filled[parent] += widths[number]
    return lefts, widths
