"""A tree of objects as plain JSON data plus a list of arrays, and back.

Classes go by their registered names, so reading imports nothing and runs nothing from a file.
"""

import sys
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.averaging import ModelAverage
from surrogate.core.errors import PluginError
from surrogate.core.fitted import FeatureSubset, Fit, Subspace
from surrogate.core.migrations import Migration
from surrogate.registry import installed

Json: TypeAlias = Any
Class = TypeVar("Class", bound=type)
_CORE: dict[str, type] = {
    "core.average": ModelAverage,
    "core.fit": Fit,
    "core.subspace": Subspace,
    "core.subset": FeatureSubset,
}
_CORE_MIGRATIONS: dict[str, Sequence[Migration]] = {}


def stored_as(name: str, *migrations: Migration) -> Callable[[Class], Class]:
    """Name one of the core's own classes in files, and its changes, as hooks do for a plugin's."""

    def enter(cls: Class) -> Class:
        _CORE[f"core.{name}"], _CORE_MIGRATIONS[f"core.{name}"] = cls, migrations
        return cls

    return enter


def retire(name: str, *migrations: Migration) -> None:
    """Say what becomes of a class that the core no longer has."""
    _CORE_MIGRATIONS[f"core.{name}"] = migrations


def _classes() -> dict[str, type]:
    return {name: offer.cls for name, offer in installed().offers.items()} | _CORE


def _migrations() -> dict[str, Sequence[Migration]]:
    return installed().migrations() | _CORE_MIGRATIONS


def flatten(tree: object, root: str) -> tuple[Json, list[NDArray[Any]]]:
    """An array that stands in several places is listed once. `root` names the tree in errors."""
    flattener = _Flattener()
    return flattener.visit(tree, root), flattener.arrays


@final
class _Flattener:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}
        self._names = {cls: name for name, cls in _classes().items()}
        self._migrations = _migrations()

    def visit(self, value: Any, where: str) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            if self._numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        if isinstance(value, np.ndarray) and any(isinstance(item, str) for item in value.flat):
            return {"cells": self.visit(tuple(value.flat), where), "shape": list(value.shape)}
        if isinstance(value, tuple):
            return [self.visit(item, f"{where}[{i}]") for i, item in enumerate(value)]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {k: self.visit(item, f"{where}[{k!r}]") for k, item in value.items()}}
        if isinstance(value, dict) and all(isinstance(key, str | Integral) for key in value):
            return {"pairs": self.visit(tuple(value.items()), where)}
        if type(value) in self._names:
            fields = {
                field.alias: self.visit(getattr(value, field.name), f"{where}.{field.name}")
                for field in attrs.fields(type(value))
                if field.init
            }
            name = self._names[type(value)]
            changes = len(self._migrations.get(name, ()))
            return {"class": name, "fields": fields} | ({"changes": changes} if changes else {})
        if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
            rows = value.tocsr()
            parts = (rows.data, rows.indices, rows.indptr)
            return {"sparse": self.visit(parts, where), "shape": list(map(int, rows.shape))}
        raise TypeError(
            f"Cannot save {where}, a {type(value).__name__}. Files hold numeric arrays, sparse "
            "matrices, scalars, strings, None, tuples, dicts keyed by strings or integers, and "
            "attrs classes that a plugin's hook returns by name."
        )


def rebuild(data: Json, arrays: Sequence[NDArray[Any]]) -> Any:
    """The inverse of `flatten`."""
    classes, migrations = _classes(), _migrations()

    def build(name: str, fields: Any, changes: int) -> Any:
        if name not in classes and name not in migrations:
            raise PluginError(_missing(name))
        known = migrations.get(name, ())
        if changes not in range(len(known) + 1):
            raise PluginError(
                f"The file holds a {name!r} of a newer release. Upgrade surrogate and its plugins."
            )
        for migrate in known[changes:]:
            fields = migrate(fields)
        return classes[name](**fields) if isinstance(fields, dict) else fields

    def visit(node: Json) -> Any:
        match node:
            case list():
                return tuple(map(visit, node))
            case {"array": int(number)}:
                return arrays[number]
            case {"cells": list(cells), "shape": list(shape)}:
                return np.array(cells, dtype=object).reshape(shape)
            case {"complex": [real, imaginary]}:
                return complex(real, imaginary)
            case {"dict": dict(items)}:
                return {key: visit(item) for key, item in items.items()}
            case {"pairs": list(pairs)}:
                return dict(visit(pairs))
            case {"class": str(name), "fields": dict(fields)}:
                values = {key: visit(item) for key, item in fields.items()}
                return build(name, values, node.get("changes", 0))
            case {"sparse": parts, "shape": shape}:
                from scipy.sparse import csr_array

                matrix = csr_array(visit(parts), shape=tuple(shape))
                matrix.check_format()  # wrong indices would be read out of bounds
                return matrix
            case dict():
                raise ValueError(f"unknown entry {sorted(node)}")
        return node

    return visit(data)


def _missing(name: str) -> str:
    if name.startswith("core."):
        kind = name.split(".")[1]
        return f"It holds a {kind} model, and not a Surrogate. Open it in Python by surrogate.load."
    message = (
        f"The file holds a {name!r}, which no installed plugin offers. Install the plugin that "
        "the model was fitted with; `surrogate plugins` lists those present."
    )
    return " ".join([message, *installed().problems])
