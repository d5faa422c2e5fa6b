"""The user's inputs as a *table*: a matrix of numbers, with each category as its label's number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import listed
from surrogate.encoding.columns import (
    Categories,
    as_array,
    as_text,
    keys_of,
    labels_of,
    stack_columns,
)

MOST_CATEGORIES = 200


def find_categories(frame: Any) -> Categories:
    found: list[tuple[str, ...] | None] = []
    for key in keys_of(frame):
        text = labels_of(frame[key], key)
        labels = None if text is None else tuple(np.unique(text).tolist())
        if labels and len(labels) > MOST_CATEGORIES:
            raise ValueError(
                f"Input {key!r} has {len(labels)} different labels, and the limit is "
                f"{MOST_CATEGORIES}. If it names the runs, drop the column."
            )
        found.append(labels)
    return tuple(found)


def frame_table(frame: Any, keys: Sequence[Any], categories: Categories) -> Array:
    columns = {
        key: _label_numbers(frame[key], key, labels) if labels else _numbers(frame[key], key)
        for key, labels in zip(keys, categories, strict=True)
    }
    return np.asarray(array_table(stack_columns(columns, "X")), dtype=float)


def _numbers(column: Any, key: Any) -> Any:
    column = np.atleast_1d(column)
    labels_of(column, key)  # names a stray word or a gap
    return as_array(column, f"Input {key!r}")


def _label_numbers(column: Any, key: Any, labels: tuple[str, ...]) -> Indices:
    text = as_text(column, key)
    if len(unknown := np.flatnonzero(~np.isin(text, labels))):
        raise ValueError(
            f"Input {key!r} has the unknown category {str(text[unknown[0]])!r} in row "
            f"{unknown[0]}. The model was fitted on {listed(labels)}."
        )
    return np.searchsorted(labels, text)


def array_table(X: Any) -> Any:
    table = as_matrix(as_array(X, "X"))
    if table.dtype.kind == "c":
        raise ValueError("Complex data not supported in X. Give each part a column of its own.")
    return table


def as_matrix(array: Any) -> Any:
    if len(array.shape) != 2:
        raise ValueError(
            f"X has shape {array.shape}, but needs a row for each run and a column for each "
            "input. Reshape your data: X.reshape(-1, 1) for one input, X.reshape(1, -1) for "
            "one run."
        )
    return array
