"""scikit-learn's conventions: nested settings, and the names of the inputs."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from surrogate.estimators.base import Learner
from surrogate.recipes import build


class Estimator(Learner, BaseEstimator):  # type: ignore[misc]
    """A `Learner` that scikit-learn can clone, tune and put in a pipeline."""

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

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.inputs.names)

    @property
    def feature_names_in_(self) -> Any:
        if not self._fitted.inputs.named:
            raise AttributeError("The model was fitted on inputs without names.")
        return np.array(self._fitted.inputs.names, dtype=object)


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
