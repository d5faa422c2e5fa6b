"""Which columns of a table are inputs and outputs, and which only name the runs."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Indices
from surrogate.core.wording import listed
from surrogate.files.cells import key, label
from surrogate.files.table import Column, Table, chunks, is_text, warn
from surrogate.files.values import looks_numeric

HEAD_ROWS = 10_000
_RUN = "run|eval|evaluation|job|sim|simulation|sample|trial|design|design point|case|dp|row|test"
_NUMBER = "id|no|nr|num|number|name|index|idx|#"
# These name runs even if values repeat; the next only if none does.
_IDENTIFIER = re.compile(
    rf"(run|eval|job|sim|simulation|dp|row)?( ?(id|index|idx))|run( ?({_NUMBER}))?"
    r"|unnamed:? ?[\d.]*|index level \d+|level 0|#"
)
_LIKELY_IDENTIFIER = re.compile(
    rf"({_RUN}|experiment|exp|(doe )?point|doe|record|serial)\.?( ?({_NUMBER}))?"
    r"|(s|sl|sr)?\.? ?no|nr|name|.* id"
)
_PLACEHOLDER = re.compile(r"(column)?\d+")
_HASH = re.compile(r"uuid|guid|hash|sha|commit")
_NOTES = re.compile(r"(note|comment|remark)s?|description")


def head(column: Column) -> NDArray[Any]:
    return column[: min(column.shape[0], HEAD_ROWS)]


def is_identifier(table: Table, name: str) -> bool:
    """Whether a column names the runs. A time or a parameter that counts 1, 2, 3 does not."""
    if table.columns[name].shape[1:] or name in table.inputs:
        return False
    values = head(table.columns[name])
    title = " ".join(key(name).replace("_", " ").replace("-", " ").split())
    distinct = len(set(values.tolist()))
    if is_text(values):
        if _IDENTIFIER.fullmatch(title) or all(re.fullmatch(r"DP \d+", v) for v in values):
            return True
        if _HASH.fullmatch(title):
            return True
        if _LIKELY_IDENTIFIER.fullmatch(title) and distinct == len(values):
            return True
        mostly_distinct = distinct == len(values) > 3 or distinct > max(0.9 * len(values), 20)
        return mostly_distinct and not looks_numeric(values.tolist())
    if values.dtype.kind == "c" or not np.array_equal(values, np.round(values * 1.0), True):
        return False
    if _PLACEHOLDER.fullmatch(title):  # nothing but its values tells what it is
        leads = name == next(iter(table.columns)) and table.titled
        return leads and len(values) > 2 and bool((np.diff(values) == 1).all())
    likely = _LIKELY_IDENTIFIER.fullmatch(title) and distinct == len(values)
    return bool(likely or _IDENTIFIER.fullmatch(title))


def constant_value(column: Column, skipped: Indices) -> str | None:
    """The one value of a column in the rows that are used, or "" if it has none."""
    seen: set[str] = set()
    for rows in chunks(column.shape[0], width=512):
        gaps = skipped[slice(*np.searchsorted(skipped, [rows.start, rows.stop]))]
        values = np.delete(column[rows], gaps - rows.start)
        distinct = set(values.tolist()) if is_text(values) else np.unique(values)[:2].tolist()
        seen |= {label(value) for value in distinct}
        if len(seen) > 1:
            return None
    value = seen.pop()
    return "" if value == "nan" else value


def default_outputs(table: Table, taken: Collection[str], inputs_given: bool) -> list[str]:
    """The outputs, where the file or the choice of inputs leaves no doubt."""
    if table.outputs:
        return list(table.outputs)
    rest = [name for name in table.columns if name not in taken and not is_identifier(table, name)]
    if inputs_given:
        rest = [name for name in rest if _has_numbers(head(table.columns[name]))]
        if rest:
            return rest
    elif len(rest) > 1 and key(rest[-1]) == "y":
        return rest[-1:]
    raise ValueError(
        f"Say with --outputs which columns of {table.source} to predict. It has "
        f"{listed(table.columns, 24)}."
    )


def _has_numbers(values: NDArray[Any]) -> bool:
    return looks_numeric(values.ravel().tolist()) if is_text(values) else np.isfinite(values).any()


def default_inputs(
    table: Table, taken: Collection[str], skipped: Indices
) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """The inputs among the columns not `taken`; why others are not; and the constants' values."""
    inputs, unused, constants = [], {}, {}
    for name in table.inputs or table.columns:
        column = table.columns[name]
        if name in taken:
            continue
        if table.inputs:  # the file says so, and Python would be given the same matrix
            inputs.append(name)
        elif column.shape[1:]:
            unused[name] = "an array"
        elif (value := constant_value(column, skipped)) is not None:
            unused[name] = "constant" if value else "empty"
            if value and not is_identifier(table, name):
                constants[name] = value
        elif is_identifier(table, name):
            unused[name] = "names the runs"
        elif is_text(column) and _NOTES.fullmatch(key(name)):
            unused[name] = "notes"
        else:
            inputs.append(name)
    if not inputs:
        reasons = listed(f"{name} ({reason})" for name, reason in unused.items())
        raise ValueError(
            f"{table.source} has no column left for an input{': ' * bool(unused)}{reasons}. "
            "Name them with --inputs."
        )
    return inputs, unused, constants


def warn_of_results(table: Table, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Inputs on both sides of the outputs suggest that some are results too."""
    order = {name: place for place, name in enumerate(table.columns)}
    first = min((order[name] for name in outputs if name in order), default=len(order))
    later = [name for name in inputs if order[name] > first]
    if 0 < len(later) < len(inputs):
        warn(
            f"Taking {listed(later, 8)} for inputs, though they follow an output. If they are "
            "results, add them to --outputs or give --inputs."
        )


def warn_of_repeats(table: Table, unused: Sequence[str]) -> None:
    """Rows of one run are alike, so holding them out one by one flatters the model."""
    for name in unused:
        if is_identifier(table, name):
            values = head(table.columns[name])
            if 2 < len(set(values.tolist())) <= len(values) / 2:
                warn(
                    f"Rows share values of '{name}'. If they belong to one run, give "
                    f"--runs '{name}' for an honest error; if it is an input, list it in --inputs."
                )
