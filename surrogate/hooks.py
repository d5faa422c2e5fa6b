"""The hooks that a plugin may implement.

The first four return classes by name: components, and beside them the classes that fitting
them produces. Files store those names, so they must not change once released.
"""

from collections.abc import Mapping, Sequence

import pluggy

from surrogate.core.context import Step
from surrogate.core.migrations import Migration

PROJECT = "surrogate"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's function as an implementation of the hook of the same name."""


@hookspec
def surrogate_refiners() -> Mapping[str, type]:
    """Offer refiners, with their states and models."""
    raise NotImplementedError


@hookspec
def surrogate_local_models() -> Mapping[str, type]:
    """Offer local models, with the models that they fit."""
    raise NotImplementedError


@hookspec
def surrogate_classifiers() -> Mapping[str, type]:
    """Offer classifiers, with their gates."""
    raise NotImplementedError


@hookspec
def surrogate_bases() -> Mapping[str, type]:
    """Offer bases, with their features."""
    raise NotImplementedError


@hookspec
def surrogate_migrations() -> Mapping[str, Sequence[Migration]]:
    """For each stored name whose fields have changed, every change so far, the oldest first."""
    raise NotImplementedError


@hookspec
def surrogate_step(step: Step) -> None:
    """Watch each refinement step. Calls may come from several threads."""
