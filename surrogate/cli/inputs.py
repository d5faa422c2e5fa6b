"""The inputs of a study on the command line: their ranges, and the runs made already."""

import re
from pathlib import Path
from typing import Any

import click

input_option = click.option(
    "--input",
    "inputs",
    metavar="NAME=RANGE",
    multiple=True,
    required=True,
    help="For each input: nu=0.2:0.4, k=1e-3:10:log, or from scipy.stats, 'E=norm(210,5)'.",
)


def read_bounds(texts: tuple[str, ...]) -> dict[str, Any]:
    from scipy import stats

    bounds: dict[str, Any] = {}
    for text in texts:
        name, _, entry = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[^{}\s]+", name) or name in bounds:
            raise ValueError(f"Got --input {text}. Give each input a name of its own, in one word.")
        call = re.fullmatch(r"(\w+)\((.*)\)", entry)
        family = getattr(stats, call[1], None) if call else None
        try:
            if call and isinstance(family, stats.rv_continuous):
                bounds[name] = family(*map(float, filter(None, call[2].split(","))))
            else:
                low, high, *scale = entry.split(":")
                bounds[name] = (float(low), float(high), *scale)
        except (TypeError, ValueError):
            raise ValueError(
                f"Got --input {text}. Write it like nu=0.2:0.4, k=1e-3:10:log or 'E=norm(210,5)'."
            ) from None
    return bounds


def read_given(path: Path, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[Any, Any]:
    """Inputs and outputs by name. An array Y keeps its values in their places."""
    from surrogate.files import read_table
    from surrogate.files.roles import is_identifier
    from surrogate.files.table import is_text
    from surrogate.files.values import looks_numeric, numbers

    def is_output(column: str) -> bool:
        values = table.columns[column]
        is_remark = is_text(values) and not looks_numeric(values[:].tolist())
        return not (column in taken or is_remark or is_identifier(table, column))

    table = read_table(path)
    X = {name: numbers(table, table.name(name))[:] for name in inputs}
    taken = set(map(table.name, inputs))
    if table.outputs in (("Y",), ("y",)) and not any(map(table.find, outputs)):
        return X, numbers(table, table.outputs[0])[:]
    columns: dict[str, str] = {}
    for name in outputs:
        parts = [c for c in table.columns if re.fullmatch(rf"{re.escape(name)}(_\d+)+", c, re.I)]
        whole = table.find(name) or not parts
        columns |= {name: table.name(name)} if whole else {part: part for part in parts}
    columns = columns or {column: column for column in filter(is_output, table.columns)}
    if not columns:
        raise ValueError(f"{path} has the inputs only. Add a column for each output.")
    Y = {name: numbers(table, column)[:] for name, column in columns.items()}
    return X, Y
