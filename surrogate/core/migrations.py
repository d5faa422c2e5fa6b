"""Steps that bring a stored object up to date after its class has changed."""

from collections.abc import Callable
from typing import Any, TypeAlias

Migration: TypeAlias = Callable[[dict[str, Any]], Any]
"""From an object's stored fields to those of the next version, or to an object in its place."""


def renamed(**names: str) -> Migration:
    """The migration for fields that have new names: `renamed(old="new")`."""
    return lambda fields: {names.get(name, name): value for name, value in fields.items()}


def added(**values: Any) -> Migration:
    """The migration for new fields, with the values that keep older objects as they were."""
    return lambda fields: fields | values
