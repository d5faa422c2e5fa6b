"""What the scikit-learn estimators share: nested settings, the context of a fit, and files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from surrogate.core.context import Context
from surrogate.encoding.columns import as_array
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.rows import Rows
from surrogate.encoding.selection import Source
from surrogate.recipes import build
from surrogate.registry import installed
from surrogate.runtime.executor import Executor, count_jobs, serial_blas
from surrogate.storage import hdf5
from surrogate.storage.checkpoint import checkpointing

if TYPE_CHECKING:
    from surrogate.export.writing import Export


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The only mutable objects. All that `fit` learns is one frozen object, `fitted_`.

    That object has the input codec as `inputs`, and a `check()` that raises if it is unsound.
    """

    n_jobs: int | None
    random_state: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the settings of nested components, such as `refiner__max_depth`."""
        settings: dict[str, Any] = super().get_params(deep=False)
        return dict(_nested(settings)) if deep else settings

    def set_params(self, **params: Any) -> Self:
        """A nested setting makes a changed copy of its component."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key in sorted(key for key in params if "__" in key):
            name, *path = key.split("__")
            changed = _with_setting(getattr(self, name, None), path, params[key], key)
            super().set_params(**{name: changed})
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an HDF5 file, atomically. `surrogate.load` reads it."""
        settings = {key: _plain(value) for key, value in self.get_params(deep=False).items()}
        settings.pop("checkpoint", None)  # a file must not name where a later fit writes
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        saved = {"estimator": self._saved_name(), "settings": settings, "fitted": self._stored()}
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
    def n_features_in_(self) -> int:
        return len(self._fitted.inputs.names)

    @property
    def feature_names_in_(self) -> Any:
        if not self._fitted.inputs.named:
            raise AttributeError("The model was fitted on inputs without names.")
        return np.array(self._fitted.inputs.names, dtype=object)

    @property
    def _fitted(self) -> Any:
        try:
            return self.fitted_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    def _stored(self) -> Any:
        return self._fitted

    def _saved_name(self) -> str:
        return "classifier" if hasattr(self, "predict_proba") else "regressor"

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state) % 2**63
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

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


def _nested(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield prefix + key, value
        if attrs.has(type(value)):
            fields = (field for field in attrs.fields(type(value)) if field.init)
            inner = {field.alias: getattr(value, field.name) for field in fields}
            yield from _nested(inner, f"{prefix}{key}__")


def _with_setting(component: Any, path: list[str], value: Any, key: str) -> Any:
    component = build(component)
    name, *rest = path
    if not attrs.has(type(component)) or name not in attrs.fields_dict(type(component)):
        raise ValueError(f"Invalid parameter {key!r}: {component!r} has no setting {name!r}.")
    inner = _with_setting(getattr(component, name), rest, value, key) if rest else value
    return attrs.evolve(component, **{name: inner})


def _plain(value: Any) -> Any:
    """A setting in the types that a file can hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)
        value = value if value.dtype.kind in "biuf" else value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value
