"""What the estimators share that needs no scikit-learn: the context of a fit, and files."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from surrogate.core.context import Context
from surrogate.encoding.columns import as_array
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.rows import Rows
from surrogate.encoding.selection import Source
from surrogate.registry import installed
from surrogate.runtime.executor import Executor, count_jobs, serial_blas
from surrogate.storage import hdf5
from surrogate.storage.checkpoint import checkpointing

if TYPE_CHECKING:
    from surrogate.export.writing import Export


class Learner:
    """Settings, and all that `fit` learns as one frozen object, `fitted_`.

    That object has the input codec as `inputs`, and a `check()` that raises if it is unsound.
    """

    _saved_name: ClassVar[str]
    n_jobs: int | None
    random_state: Any
    fitted_: Any

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an HDF5 file, atomically. `surrogate.load` reads it."""
        settings = {
            key: _plain(getattr(self, key)) for key in inspect.signature(type(self)).parameters
        }
        settings.pop("checkpoint", None)  # a file must not name where a later fit writes
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        saved = {"estimator": self._saved_name, "settings": settings, "fitted": self._stored()}
        hdf5.write(path, "model", saved)

    def export(
        self, path: str | os.PathLike[str], *, fmi: int = 2, units: Mapping[str, str] | None = None
    ) -> "Export":
        """Write the model for use without Python, atomically, and say how closely it agrees.

        Args:
            path: A `.c` file, which gets a header beside it, a `.onnx` file or a `.fmu` file.
            fmi: The version of the standard for an FMU: 2 or 3.
            units: By the name of an input or an output, where that has none like `p [bar]`.
        """
        from surrogate.export.writing import export

        return export(self._fitted, path, fmi, units)

    @property
    def _fitted(self) -> Any:
        try:
            return self.fitted_
        except AttributeError:
            from sklearn.exceptions import NotFittedError

            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    def _stored(self) -> Any:
        return self._fitted

    def _select_rows(self, X: Any, outputs: Any, weights: Any, runs: Any = None) -> Rows:
        """Check the user's arrays, and choose the rows to hold. `outputs` is numeric already."""
        executor = Executor(count_jobs(self.n_jobs))
        weights = None if weights is None else as_array(weights, "sample_weight")
        if runs is not None:
            runs = np.asarray(runs)
            labels = runs.astype(str) if runs.dtype == object else runs
            distinct, runs = np.unique(labels, return_inverse=True)
            if len(distinct) == 1 < runs.size:
                raise ValueError(
                    "Every row has the same label in runs, so none can be held out to choose a "
                    "model. Add another run, or leave runs out."
                )
        inputs, table = InputCodec.fit(X, weights, executor)
        return Rows.select(Source(inputs, table, outputs, weights, runs), executor)

    @contextmanager
    def _context(self, seed: int, checkpoint: Any = None, job: object = None) -> Iterator[Context]:
        """The root context. `job` is all that a checkpoint must match, beside the seed."""
        watch = installed().manager.hook.surrogate_step
        executor = Executor(count_jobs(self.n_jobs))
        with serial_blas(), checkpointing(checkpoint, (seed, job)) as memory:
            yield Context(seed, executor, lambda step: watch(step=step), memory)


def as_seed(random_state: Any) -> int:
    """From a number, a generator of either of NumPy's kinds, or None."""
    if isinstance(random_state, Integral):
        return int(random_state) % 2**63
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))


def _plain(value: Any) -> Any:
    """A setting in the types that a file can hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)
        value = value if value.dtype.kind in "biuf" else value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value
