"""Parquet files of any size.

Parquet can only be read a row group at a time, and a fit passes over the rows several times. So
the file is unpacked once, into a temporary Arrow file from which any rows can be read cheaply.
"""

import tempfile
import threading
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import FileFormatError, require
from surrogate.files.cells import tidy
from surrogate.files.table import Table

BATCH_VALUES = 2**19


def read_parquet(path: Path) -> Table:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    scratch, edges = tempfile.TemporaryFile(), [0]  # noqa: SIM115  (it lives as long as the table)
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
        if not (rows := file.metadata.num_rows):
            raise FileFormatError(f"{path} has no rows.")
        group = file.metadata.row_group(0)
        per_row = sum(group.column(i).num_values for i in range(group.num_columns))
        size = max(BATCH_VALUES * group.num_rows // max(per_row, 1), 1)
        # A stream of dictionaries cannot be stored for random access.
        kinds = [f.with_type(f.type.value_type) if _is_coded(f) else f for f in file.schema_arrow]
        schema = arrow.schema(kinds)
        with arrow.ipc.new_file(scratch, schema) as writer:
            for batch in file.iter_batches(min(size, rows), use_threads=False):
                writer.write_batch(batch.cast(schema))
                edges.append(edges[-1] + len(batch))
    lock, columns = threading.Lock(), {}
    for place, name in enumerate(schema.names):
        options = arrow.ipc.IpcReadOptions(included_fields=[place], use_threads=False)
        reader = arrow.ipc.open_file(scratch, options=options)
        columns[tidy(name)] = _ArrowColumn(f"{path}, column '{name}'", reader, edges, lock)
    return Table(str(path), columns)


def _is_coded(field: Any) -> bool:
    return hasattr(field.type, "index_type")


@final
class _ArrowColumn:
    def __init__(self, where: str, reader: Any, edges: list[int], lock: threading.Lock) -> None:
        self._where, self._reader, self._edges, self._lock = where, reader, edges, lock
        first = _values(reader.get_batch(0).column(0), where)
        self.shape, self.dtype = (edges[-1], *first.shape[1:]), first.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        first, end = bisect_right(self._edges, start) - 1, bisect_left(self._edges, stop)
        with self._lock:  # the columns share one file position
            batches = [self._reader.get_batch(number) for number in range(first, end)]
        blocks = [_values(batch.column(0), self._where, self.shape[1:]) for batch in batches]
        return np.concatenate(blocks)[start - self._edges[first] : stop - self._edges[first]]


def _values(array: Any, where: str, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """Numbers with NaN for null, lists as fields, and anything else as text."""
    types = require("pyarrow.types", "tables")
    if hasattr(array.type, "value_field"):
        filled = array.is_valid().to_numpy(zero_copy_only=False)
        lengths = set(array.drop_null().value_lengths().unique().to_pylist())
        if len(lengths := lengths | set((shape or ())[:1])) != 1:
            raise FileFormatError(f"{where} holds lists of unequal length. Resample them.")
        inner = _values(array.flatten(), where, shape and shape[1:])
        fields = np.full(
            (len(array), *lengths, *inner.shape[1:]), np.nan, np.result_type(inner, 1.0)
        )
        fields[filled] = inner.reshape(-1, *fields.shape[1:])
        return fields
    if types.is_integer(array.type) or types.is_floating(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if types.is_boolean(array.type) or types.is_decimal(array.type) or types.is_null(array.type):
        return np.asarray(array.cast("float64").to_numpy(zero_copy_only=False))
    if types.is_string(array.type) or types.is_large_string(array.type):
        return np.asarray(array.fill_null("").to_numpy(zero_copy_only=False))
    return np.array(["" if v is None else str(v) for v in array.to_pylist()], dtype=object)
