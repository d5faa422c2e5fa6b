"""A fitted regression from end to end: encode, predict, decode. It needs no scikit-learn."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import FileFormatError
from surrogate.core.fitted import Description, Model, Subspace
from surrogate.emulator.narrowing import narrow
from surrogate.encoding.columns import as_array, column_names, declared_categories, labelled
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.outputs import OutputCodec
from surrogate.runtime import blocks
from surrogate.runtime.batching import in_batches, on_dask
from surrogate.storage import hdf5
from surrogate.storage.flatten import stored_as
from surrogate.validation.levels import few_levels, gap_error
from surrogate.validation.validation import Validation

BATCHED_OUTPUTS = 32  # more are decoded in one product, on BLAS's own threads
OUTSIDE_GROWTH = 4.0  # of an interval, per width of the box


@stored_as("emulator")
@final
@attrs.frozen(eq=False)
class Emulator:
    """What `Surrogate.fit` produces and `save` stores. `Surrogate` documents the methods."""

    inputs: InputCodec
    model: Model
    outputs: OutputCodec
    validation: Validation
    attachments: dict[str, Any] = attrs.Factory(dict)  # plain data to keep with it, like a mesh

    @classmethod
    def of(
        cls, inputs: InputCodec, model: Model, outputs: OutputCodec, validation: Validation
    ) -> Self:
        """The parts of a fit, less the modes that its model has no use for."""
        return cls(inputs, *narrow(inputs, model, outputs, validation))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved `Surrogate` without importing scikit-learn."""
        fitted = read_model(path)["fitted"]
        if not isinstance(fitted, cls):
            raise FileFormatError(f"{path} holds a classifier. Open it with surrogate.load.")
        return fitted

    @cached_property
    def levels(self) -> dict[int, Array]:
        """The numeric inputs that the runs sampled at a few values only, and those values."""
        found = few_levels(self.validation.examples.table).items()
        return {column: values for column, values in found if not self.inputs.categories[column]}

    def evaluate(self, table: Array, n_jobs: int | None = -1) -> Array:
        """A table of inputs -> encoded outputs."""
        return self._batched(self.model.predict, table, n_jobs)

    def predict(self, X: Any, n_jobs: int | None = -1) -> Any:
        if type(X) is not np.ndarray and blocks.is_lazy(X):
            return self._predict_lazily(as_array(X, "X"), n_jobs)
        return self._predict_table(self.inputs.table(X), n_jobs)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, n_jobs: int | None = -1
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        table = self.inputs.table(X)
        half_width = self.half_width(table, coverage, n_jobs)
        centre = self.outputs.decode(self.evaluate(table, n_jobs))
        low = centre - half_width
        centre += half_width
        return self.outputs.restore(low), self.outputs.restore(centre)

    def half_width(self, table: Array, coverage: float, n_jobs: int | None = -1) -> Array:
        """(n, m): of the intervals of flat outputs, widened between an input's few levels."""
        half_width = self.validation.calibration.half_width(self.spread(table, n_jobs), coverage)
        evaluate = partial(self.evaluate, n_jobs=n_jobs)
        for column, levels in self.levels.items():
            if len(rows := np.flatnonzero(~np.isin(table[:, column], levels))):
                error = gap_error(evaluate, table[rows], column, levels) @ self.outputs.modes
                half_width[rows] = np.hypot(half_width[rows], error)
        return half_width

    def spread(self, table: Array, n_jobs: int | None = -1) -> Array:
        """(n,): the model's spread, widened outside the training box."""
        widening = (1 + OUTSIDE_GROWTH * self.inputs.outside(table)) ** 2
        spread: Array = self._batched(self.model.spread, table, n_jobs) * widening
        return spread

    def gradient(self, X: Any, n_jobs: int | None = -1) -> NDArray[Any]:
        encoded = self._batched(self.model.gradient, self.inputs.table(X), n_jobs)
        return self.outputs.push_forward(self.inputs.pull_back(encoded))

    def locate(self, X: Any) -> Indices:
        """(n,): the number of the basis that each row selects."""
        return self.model.locate(self.inputs.encode(self.inputs.table(X)))

    def subspace(self, number: int) -> Subspace:
        """One of the model's bases, in flat outputs."""
        subspaces = self.model.subspaces()
        return self.outputs.lift(subspaces[number] if subspaces else None)

    def basis(self, x: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        if hasattr(x, "to_dict") and np.ndim(x) == 1:  # a row of a DataFrame
            x = x.to_dict()
        located = self.locate([x] if np.ndim(x) == 1 else x)
        if len(located) != 1:
            raise ValueError(f"basis takes the inputs of one run, and got {len(located)} rows.")
        lifted = self.subspace(int(located[0]))
        size = int(np.prod(self.outputs.shape))
        modes = self.outputs.restore(lifted.modes.T).reshape(lifted.modes.shape[1], size)
        return self.outputs.restore(lifted.mean).reshape(size), modes.T

    def project(self, X: Any, Y: Any) -> NDArray[Any]:
        located, flat = self.locate(X), self.outputs.flatten(Y)
        if len(flat) != len(located):
            raise ValueError(f"X has {len(located)} rows, but Y has {len(flat)}. Give as many.")
        projected = np.empty_like(flat)
        for number in np.unique(located):
            rows = located == number
            projected[rows] = self.outputs.project(flat[rows], self.subspace(number))
        return self.outputs.restore(projected)

    def describe(self) -> Description:
        """The model's account of itself, with the user's names for the inputs."""
        return self.model.describe(self.inputs.column_names)

    def check(self) -> None:
        """Raise if the parts do not fit together, as in a file that was tampered with."""
        inputs, outputs, calibration = self.inputs, self.outputs, self.validation.calibration
        inputs.check()
        outputs.check()
        flat = (self.validation.rmse, calibration.scale, calibration.floor)
        if {array.shape for array in flat} != {outputs.mean.shape}:
            raise ValueError("its errors do not fit its outputs")
        z = self.evaluate(inputs.low[None])
        if z.shape != (1, len(outputs.modes)) or not np.isfinite(outputs.decode(z)).all():
            raise ValueError("its model does not fit its outputs")

    def _predict_table(self, table: Array, n_jobs: int | None) -> NDArray[Any]:
        predict, decode = self.model.predict, self.outputs.decode
        if self.outputs.affine.shape[1] <= BATCHED_OUTPUTS:
            return self.outputs.restore(self._batched(lambda x: decode(predict(x)), table, n_jobs))
        return self.outputs.restore(decode(self._batched(predict, table, n_jobs)))

    def _batched(self, function: Callable[[Array], Array], table: Array, jobs: int | None) -> Array:
        encode = self.inputs.encode
        if len(table) == 0:
            return function(encode(self.inputs.low[None]))[:0]
        return in_batches(lambda rows: function(encode(rows)), table, jobs)

    def _predict_lazily(self, X: Any, n_jobs: int | None) -> Any:
        """A Dask array for a Dask array; else one array, with the inputs read block by block."""
        inputs, outputs = self.inputs, self.outputs
        names, categories = column_names(X), declared_categories(X)

        def read(rows: slice, block: Any) -> Array:
            return inputs.table(labelled(block, names, categories), rows.start)

        read(slice(0, 0), np.empty((0, *X.shape[1:])))  # wrong columns are refused at once
        if blocks.is_dask(X) and X.shape[0]:
            parts = blocks.row_parts([X], X.shape[1] + len(outputs.mean))
            kind = complex if outputs.is_complex else float
            return on_dask(lambda *p: self._predict_table(read(*p), 1), parts, outputs.shape, kind)
        flat = np.empty((X.shape[0], len(outputs.mean)))
        for rows, block in blocks.row_parts([X], X.shape[1] + len(outputs.modes)):
            outputs.decode(self.evaluate(read(rows, block), n_jobs), out=flat[rows])
        return outputs.restore(flat)


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A model file: the `estimator`'s name, its `settings`, and what it `fitted`."""
    saved: dict[str, Any] = hdf5.read(path, "model")
    try:
        if set(saved) != {"estimator", "settings", "fitted"}:
            raise ValueError("it lacks a part")
        saved["fitted"].check()
    except Exception as error:
        raise hdf5.damaged(path, error) from error
    return saved
