"""Predicting inputs that are on disk or on Dask, block by block."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.encoding.columns import column_names, declared_categories, labelled
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.outputs import OutputLayout
from surrogate.runtime import blocks
from surrogate.runtime.batching import on_dask


def predict_lazily(
    predict: Callable[[Array, int | None], NDArray[Any]],
    inputs: InputCodec,
    outputs: OutputLayout,
    X: Any,
    n_jobs: int | None,
) -> Any:
    """A Dask array for a Dask array, and otherwise one array, from `predict(table, n_jobs)`."""
    names, categories = column_names(X), declared_categories(X)

    def read(rows: slice, block: Any) -> Array:
        return inputs.table(labelled(block, names, categories), rows.start)

    read(slice(0, 0), np.empty((0, *X.shape[1:])))  # wrong columns are refused at once
    kind = complex if outputs.is_complex else float
    if blocks.is_dask(X) and X.shape[0]:
        parts = blocks.row_parts([X], X.shape[1] + outputs.size)
        return on_dask(lambda *p: predict(read(*p), 1), parts, outputs.shape, kind)
    if len(parts := blocks.row_parts([X], X.shape[1] + min(outputs.size, 1000))) == 1:
        return predict(read(*parts[0]), n_jobs)
    predicted = np.empty((X.shape[0], *outputs.shape), kind)
    for rows, block in parts:
        predicted[rows] = predict(read(rows, block), n_jobs)
    return predicted
