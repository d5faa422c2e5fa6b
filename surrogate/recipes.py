"""Building components from names, and checking their settings."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

import attrs

from surrogate.core.components import Basis, Classifier, LocalModel
from surrogate.core.errors import PluginError
from surrogate.registry import installed

Recipe: TypeAlias = str | Mapping[str, Any]
"""A component's name, or a table of its `name` and its options."""
Validator: TypeAlias = Callable[[Any, Any, Any], None]


def create(name: str, /, **options: Any) -> Any:
    """Build the component registered as `name`. A nested one may be given by its name too.

    >>> create("tree", local_model="ppca", max_depth=3).max_depth
    3
    """
    cls = installed().component(name)
    known = [field.alias for field in attrs.fields(cls) if field.init]
    if unknown := [option for option in options if option not in known]:
        raise PluginError(
            f"'{name}' has no option {unknown[0]!r}. Its options: {', '.join(known) or 'none'}."
        )
    return cls(**options)


def as_local_model(value: LocalModel | Recipe) -> LocalModel:
    """An attrs converter for a setting that is a local model or a refiner."""
    component: LocalModel = _resolve(value, LocalModel)
    return component


def as_classifier(value: Classifier | Recipe) -> Classifier:
    """An attrs converter for a setting that is a classifier."""
    component: Classifier = _resolve(value, Classifier)
    return component


def as_basis(value: Basis | Recipe) -> Basis:
    """An attrs converter for a setting that is a basis."""
    component: Basis = _resolve(value, Basis)
    return component


def build(value: object) -> Any:
    """The component of a recipe. Any other value is left as it is."""
    if isinstance(value, str):
        return create(value)
    if isinstance(value, Mapping) and "name" in value:
        return create(value["name"], **{k: v for k, v in value.items() if k != "name"})
    return value


def _resolve(value: object, kind: type) -> Any:
    if isinstance(component := build(value), kind):
        return component
    fitting = sorted(n for n, offer in installed().offers.items() if issubclass(offer.cls, kind))
    raise PluginError(
        f"Got {value!r} where a {kind.__name__} is needed. Give one, its name, or a table with "
        f"its 'name' and options. Installed: {', '.join(fitting)}."
    )


def one_of(*choices: object) -> Validator:
    """An attrs validator for a setting with a few possible values."""

    def check(component: object, field: Any, value: object) -> None:
        if value not in choices:
            listed = ", ".join(map(repr, choices))
            raise ValueError(f"Got {field.name}={value!r}. Choose from {listed}.")

    return check


def at_least(lowest: float, *, whole: bool = False, optional: bool = False) -> Validator:
    """An attrs validator for a finite number; `optional` admits None as well."""

    def check(component: object, field: Any, value: Any) -> None:
        if value is None and optional:
            return
        number: Any = value
        if not (isinstance(value, Integral if whole else Real) and lowest <= number < float("inf")):
            wanted = "a whole number" if whole else "a number"
            raise ValueError(f"Got {field.name}={value!r}. Give {wanted} of at least {lowest}.")

    return check
