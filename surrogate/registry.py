"""Finding plugins, and keeping the classes that they offer by name."""

import difflib
import warnings
from collections import ChainMap
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import final

import attrs
import pluggy

from surrogate import hooks
from surrogate.core.components import Basis, Classifier, LocalModel, Refiner
from surrogate.core.errors import PluginError, SurrogateWarning
from surrogate.core.migrations import Migration
from surrogate.runtime.forking import fork_safe_lock

DISTRIBUTION = "surrogate-kit"
KINDS: dict[str, tuple[str, type]] = {
    "surrogate_refiners": ("refiner", Refiner),
    "surrogate_local_models": ("local model", LocalModel),
    "surrogate_classifiers": ("classifier", Classifier),
    "surrogate_bases": ("basis", Basis),
}


@final
@attrs.frozen
class Offer:
    """A class, and the plugin that it came from."""

    cls: type
    plugin: str

    @property
    def kind(self) -> str | None:
        """Which interface a component implements; None for a fitted class."""
        return next((kind for kind, base in KINDS.values() if issubclass(self.cls, base)), None)


@final
class Registry:
    """The plugins that loaded, their classes, and what was wrong with the others."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager(hooks.PROJECT)
        self.manager.add_hookspecs(hooks)
        self.offers: dict[str, Offer] = {}
        self.problems: list[str] = []

    def add(self, plugin: object, label: str) -> None:
        """Take all that a plugin offers or, if any of it is faulty, none."""
        if self.manager.is_registered(plugin) or self.manager.has_plugin(label):
            raise PluginError(f"The plugin {label} is registered already.")
        try:
            self.manager.register(plugin, label)
            self.manager.check_pending()
            if not self.manager.get_hookcallers(plugin):
                raise PluginError("it implements no hook. Mark its hooks with @surrogate.hookimpl.")
            self.offers |= self._offers_of(plugin, label)
        except Exception as error:
            self.manager.unregister(name=label)
            raise PluginError(f"The plugin {label} was left out: {error}") from error

    def discover(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        """Load installed plugins. A faulty one joins the `problems`, and the others still work."""
        for entry in sorted(entry_points, key=lambda entry: _source(entry) != DISTRIBUTION):
            label = f"'{entry.name}' of {_source(entry)}"
            try:
                plugin = entry.load()
            except (Exception, SystemExit) as error:
                self.problems.append(f"The plugin {label} failed to import: {error!r}.")
                continue
            try:
                self.add(plugin, label)
            except PluginError as error:
                self.problems.append(str(error))

    def component(self, name: str) -> type:
        """The component class of that name."""
        known = sorted(name for name, offer in self.offers.items() if offer.kind)
        if name in known:
            return self.offers[name].cls
        guess = "".join(f" Did you mean '{n}'?" for n in difflib.get_close_matches(name, known, 1))
        message = (
            f"No component is called {name!r}.{guess} Choose from {', '.join(known)}, "
            "or install the plugin that offers it."
        )
        raise PluginError(" ".join([message, *self.problems]))

    def migrations(self) -> dict[str, Sequence[Migration]]:
        """The changes to the plugins' stored classes, by name."""
        return dict(ChainMap(*self.manager.hook.surrogate_migrations()))

    def _offers_of(self, plugin: object, label: str) -> dict[str, Offer]:
        offers: dict[str, Offer] = {}
        for hook in KINDS:
            for implementation in getattr(self.manager.hook, hook).get_hookimpls():
                if implementation.plugin is plugin:
                    offers |= {n: Offer(c, label) for n, c in implementation.function().items()}
        for name, offer in offers.items():
            if not isinstance(name, str) or name.startswith("core."):
                raise PluginError(
                    f"{name!r} cannot be a name. Use text, not starting with 'core.'."
                )
            if name in self.offers:
                owner = self.offers[name].plugin
                raise PluginError(f"the name '{name}' belongs to the plugin {owner}. Rename it.")
            if not (isinstance(offer.cls, type) and attrs.has(offer.cls)):
                raise PluginError(f"'{name}' is not an attrs class. Give it @attrs.frozen.")
        return offers


def _source(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


_loading = fork_safe_lock()
_registries: list[Registry] = []  # none before the first use, then one


def installed() -> Registry:
    """The registry of this process, built at first use.

    Other threads wait for it. A plugin that asks during its own import sees those before it.
    """
    with _loading:
        if not _registries:
            _registries.append(registry := Registry())
            try:
                registry.discover(metadata.entry_points(group=hooks.PROJECT))
            except KeyboardInterrupt:
                _registries.clear()
                raise
            for problem in registry.problems:
                warnings.warn(problem, SurrogateWarning, stacklevel=2)
        return _registries[0]


def register(plugin: object) -> None:
    """Add a module or object with `@hookimpl` functions to this process, without installing it."""
    name = getattr(plugin, "__name__", f"{type(plugin).__name__} at {id(plugin):#x}")
    installed().add(plugin, f"'{name}'")


def unregister(plugin: object) -> None:
    """Take back what `register` added."""
    registry = installed()
    label = registry.manager.get_name(plugin)
    if label is None:
        raise PluginError(f"{plugin!r} is not registered.")
    registry.manager.unregister(plugin)
    registry.offers = {n: offer for n, offer in registry.offers.items() if offer.plugin != label}
