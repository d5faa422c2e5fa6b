"""COMSOL's export of a parametric sweep: a row for each node and a column for each run."""

import re
from collections.abc import Sequence

import numpy as np

from surrogate.core.errors import FileFormatError
from surrogate.files.table import Column, Table

_SETTING = r"[\w.]+=[-+.\dEe]+"
_TITLE = re.compile(rf'[\s,"]*(.+?) @ (?:\d+: )?({_SETTING}(?:, {_SETTING})*)')


def is_nodal_export(lines: Sequence[str]) -> bool:
    comments = [line for line in lines[:12] if line.startswith("%")]
    return any(line.startswith("% Nodes") for line in comments) and " @ " in comments[-1]


def read(source: str, lines: Sequence[str]) -> Table:
    """The swept parameters are the inputs, and each expression is a field over the nodes."""
    comments = [line[1:].strip() for line in lines if line.startswith("%")]
    stated = dict(re.findall(r"^(Dimension|Nodes|Expressions)\W+(\d+)", "\n".join(comments), re.M))
    nodes, count = int(stated.get("Nodes", 0)), int(stated.get("Expressions", 0))
    axes = int(stated.get("Dimension", 0))
    titles = _TITLE.findall(re.split(r"[\s,]+", comments[-1], maxsplit=axes)[-1])
    rows = [line.replace(",", " ").replace("i", "j") for line in lines if line[:1] != "%"]
    try:
        fields = np.loadtxt(rows, complex if any("j" in r for r in rows) else float, ndmin=2).T
    except ValueError as error:
        raise FileFormatError(f"{source} is a damaged COMSOL export: {error}") from error
    if len(titles) != count or fields.shape != (axes + count, nodes):
        raise FileFormatError(
            f"{source} is a COMSOL export of {count} expressions at {nodes} nodes, but its titles "
            "or rows do not match that. Export it again, with titles like 'T @ a=1, b=2'."
        )
    places: dict[str, list[int]] = {}
    for place, (expression, _) in enumerate(titles):
        places.setdefault(expression, []).append(place)
    sweep, *others = [[titles[place][1] for place in found] for found in places.values()]
    if any(other != sweep for other in others):
        raise FileFormatError(f"{source} lacks a number for some expression in some run.")
    settings = [dict(pair.split("=") for pair in run.split(", ")) for run in sweep]
    inputs: dict[str, Column] = {
        name: np.array([float(run.get(name, "nan")) for run in settings]) for name in settings[0]
    }
    outputs = {expression: fields[axes:][found] for expression, found in places.items()}
    aliases = {expression.split(" (")[0]: expression for expression in outputs}
    return Table(source, inputs | outputs, aliases=aliases, outputs=tuple(outputs))
