"""The inputs of a study on the command line: their ranges, and the runs made already."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from surrogate.files.table import Table

input_option = click.option(
    "--input",
    "inputs",
    metavar="NAME=RANGE",
    multiple=True,
    required=True,
    help="For each input: nu=0.2:0.4, k=1e-3:10:log, ribs=2:8:int, t=1,1.5,2, metal=steel,alu, "
    "a fixed F=500, or from scipy.stats, 'E=norm(210,5)'.",
)
condition_option = click.option(
    "--condition",
    "conditions",
    metavar="COMPARISON",
    multiple=True,
    help="What a design must meet to be run, such as '2*r < w - 5'.",
)


def read_bounds(texts: tuple[str, ...]) -> dict[str, Any]:
    bounds: dict[str, Any] = {}
    for text in texts:
        name, _, entry = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[^{}\s]+", name) or name in bounds:
            raise ValueError(f"Got --input {text}. Give each input a name of its own, in one word.")
        try:
            bounds[name] = read_entry(entry)
        except (TypeError, ValueError):
            raise ValueError(
                f"Got --input {text}. Write it like nu=0.2:0.4, k=1e-3:10:log, ribs=2:8:int, "
                "t=1,1.5,2, metal=steel,alu, F=500 or 'E=norm(210,5)'."
            ) from None
    return bounds


def read_entry(text: str) -> Any:
    """One input's bounds, as `learn` takes them. Raises ValueError or TypeError."""
    from scipy import stats

    if call := re.fullmatch(r"(\w+)\((.*)\)", text):
        family = getattr(stats, call[1], None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(text)
        pairs = [word.rpartition("=")[::2] for word in call[2].split(",") if word]
        named = {name.strip(): float(value) for name, value in pairs if name}
        return family(*(float(value) for name, value in pairs if not name), **named)
    words = [word.strip() for word in text.split(",")]
    if all(re.fullmatch(r"""(["']).+\1""", word) for word in words):
        values: list[Any] = [word[1:-1] for word in words]
    elif ":" in text:
        low, high, *scales = map(str.strip, text.lower().split(":"))
        return float(low), float(high), *scales
    elif all(re.fullmatch(r"[-+]?\d+", word) for word in words):
        values = list(map(int, words))
    elif all(re.fullmatch(r"(?i)[-+.\d][-+.\d\se;]*|nan|[-+]?inf", word) for word in words):
        values = list(map(float, words))  # so that 0.2-0.4 is an error, and no label
    elif all(words) and not re.search(r"[][(){}]", text):
        values = words
    else:
        raise ValueError(text)
    return set(values) if len(values) > 1 else values[0]


def read_inputs(table: "Table", bounds: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of the inputs, with labels spelt as in the bounds. A fixed one may be absent."""
    import numpy as np

    from surrogate.files.cells import key, label
    from surrogate.files.values import check_filled, numbers
    from surrogate.learning.bounds import Bounds

    X: dict[str, Any] = {}
    for name, axis in zip(bounds, Bounds.of(bounds).axes, strict=True):
        if len(axis.choices) == 1 and not table.find(name):
            X[name] = np.full(len(table), axis.choices[0])
        elif axis.labels:
            spellings = {spell(each): each for spell in (key, label) for each in axis.labels}
            cells = map(label, table.columns[table.name(name)][:].tolist())
            X[name] = [spellings.get(cell, spellings.get(key(cell), cell)) for cell in cells]
        else:
            column = numbers(table, title := table.name(name))
            check_filled(table, {title: column}, np.empty(0, np.intp))
            X[name] = column[:]
    return X


def value_columns(table: "Table") -> list[str]:
    """Those that hold neither remarks nor the rows' numbers."""
    from surrogate.files.roles import is_identifier
    from surrogate.files.table import is_text
    from surrogate.files.values import looks_numeric

    return [
        title
        for title, values in table.columns.items()
        if (not is_text(values) or looks_numeric(values[:].tolist()))
        and not is_identifier(table, title)
    ]


def runs_of(table: "Table", bounds: Mapping[str, Any], outputs: tuple[str, ...]) -> tuple[Any, Any]:
    """Inputs and outputs by name. An array Y keeps its values in their places."""
    import numpy as np

    from surrogate.files.values import numbers
    from surrogate.learning.given import numbered

    X, taken = read_inputs(table, bounds), set(map(table.find, bounds))
    if table.outputs in (("Y",), ("y",)) and not any(map(table.find, outputs)):
        return X, numbers(table, table.outputs[0])[:]
    Y = {}
    for name in outputs or (column for column in value_columns(table) if column not in taken):
        if table.find(name) or not (parts := numbered(table.columns, name)):
            Y[name] = numbers(table, table.name(name))[:]
            continue
        values = np.column_stack([numbers(table, part)[:] for part in parts.values()])
        shape = [len(set(indices)) for indices in zip(*parts, strict=False)]
        Y[name] = values.reshape(-1, *shape) if np.prod(shape) == len(parts) else values
    if not Y:
        raise ValueError(f"{table.source} has the inputs only. Add a column for each output.")
    return X, Y
