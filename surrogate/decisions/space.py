"""The inputs to search: as the user states them, and otherwise as the study or the runs show."""

import warnings
from collections.abc import Mapping
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Mask
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.emulator.failures import note_failures
from surrogate.encoding.inputs import InputCodec
from surrogate.learning.axes import Axis
from surrogate.learning.bounds import Bounds
from surrogate.uncertainty.distributions import is_labelled


@final
@attrs.frozen(eq=False)
class Space:
    """Maps points of the unit cube, which has an axis for each input that varies, to tables."""

    codec: InputCodec
    bounds: Bounds
    varies: Mask  # (d,)
    lowest: Array  # (d,): the least value of each input, and so that of a fixed one

    @classmethod
    def of(
        cls, emulator: Emulator, given: Any, condition: Any = None, counts: bool = False
    ) -> Self:
        """With `counts`, an input whose runs look like counts stays whole."""
        codec, entries = emulator.inputs, entries_of(emulator, given, counts)
        bounds = Bounds.of(entries, _conditions(emulator, condition))
        for name, labels, axis in zip(codec.names, codec.categories, bounds.axes, strict=True):
            if axis.labels and not labels:
                raise ValueError(f"Got {listed(axis.labels)} for {name}. Give numbers.")
        ends = bounds.from_unit(np.outer([0, 1], np.ones(len(bounds))))
        for k in np.flatnonzero(codec.gain == 0):
            if not (codec.categories[k] or np.allclose(ends[:, k], codec.low[k], 1e-6, 0)):
                raise ValueError(
                    f"{codec.names[k]} was {codec.low[k]:g} in every run, so the model does not "
                    "know its effect. Leave it out, or add runs that vary it."
                )
        return cls(codec, bounds, ends[0] < ends[1], ends[0])

    @property
    def axes(self) -> list[Axis]:
        """Those of the cube."""
        return [axis for axis, varies in zip(self.bounds.axes, self.varies, strict=True) if varies]

    @property
    def width(self) -> int:
        return int(self.varies.sum())

    @property
    def is_continuous(self) -> Mask:
        """(width,)."""
        return np.array([not axis.is_discrete for axis in self.axes])

    def table(self, u: Array) -> Array:
        """(n, width) -> (n, d), as the model takes it."""
        return _renumbered(self._own_table(u), _labels(self.bounds), self.codec.categories)

    def labelled(self, u: Array) -> NDArray[Any]:
        """(n, width) -> the user's X."""
        return self.bounds.labelled(self._own_table(u))

    def allows(self, u: Array) -> Mask:
        """(n,): the points that meet the conditions."""
        return self.bounds.allows(self._own_table(u) if self.bounds.conditions else u)

    def points(self, table: Array) -> Array:
        """(n, d) -> the nearest points of the cube."""
        own = np.nan_to_num(_renumbered(table, self.codec.categories, _labels(self.bounds)))
        return self.bounds.to_unit(own)[:, self.varies].clip(0, 1)

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """(count, width): the start of a scrambled Sobol sequence."""
        from scipy.stats import qmc

        points: Array = qmc.Sobol(self.width, rng=rng).random_base2((count - 1).bit_length())
        return points[:count]

    def _own_table(self, u: Array) -> Array:
        table = np.tile(self.lowest, (len(u), 1))
        for k, levels in zip(np.flatnonzero(self.varies), u.clip(0, 1).T, strict=True):
            table[:, k] = self.bounds.axes[k].value(levels)
        return table


def entries_of(emulator: Emulator, given: Any, counts: bool = False) -> dict[str, Any]:
    """For each input, as `learn` takes its bounds: what was `given`, and otherwise the usual."""
    codec, entries = emulator.inputs, _usual_entries(emulator, counts)
    for name, entry in _by_name(given, codec.names).items():
        if entry is not None:
            entries[name] = _stated(codec, name, entry, entries[name])
    return entries


def remember_study(emulator: Emulator, bounds: Bounds, failed: list[NDArray[Any]]) -> None:
    """Keep what its runs cannot show: the kinds of input, the conditions, and where runs failed.

    A condition in Python cannot be saved, and is kept as empty text.
    """
    entries = zip(emulator.inputs.names, map(_entry, bounds.axes), strict=True)
    emulator.attachments["bounds"] = {
        "inputs": {name: entry for name, entry in entries if entry},
        "conditions": tuple(getattr(each, "text", "") for each in bounds.conditions),
    }
    if failed:
        table = bounds.table(np.array(failed).T)
        note_failures(emulator, _renumbered(table, _labels(bounds), emulator.inputs.categories))


def _conditions(emulator: Emulator, given: Any) -> list[Any]:
    """Those of the study hold too."""
    own = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if "" in (kept := emulator.attachments.get("bounds", {}).get("conditions", ())) and not own:
        warnings.warn(
            "The study's condition was a Python function, which a model does not keep. Give it "
            "again as condition=, or the result may break it.",
            SurrogateWarning,
            stacklevel=5,
        )
    return [*filter(None, kept), *own]


def _usual_entries(emulator: Emulator, counts: bool) -> dict[str, Any]:
    """The bounds of the study, or the range of the runs."""
    codec, study = emulator.inputs, emulator.attachments.get("bounds", {}).get("inputs", {})
    part = max(emulator.underived.submodels, key=lambda each: each.validation.calibration.runs)
    table, is_log = part.validation.examples.table, part.validation.region.marginals.logarithmic
    entries: dict[str, Any] = {}
    for k, (name, labels) in enumerate(zip(codec.names, codec.categories, strict=True)):
        low, high = float(codec.low[k]), float(codec.high[k])
        if labels or not codec.gain[k]:
            entries[name] = set(labels) if labels else low
        elif name in study:
            kind, *values = study[name]
            entries[name] = set(values) if kind == "listed" else (*values, *kind.split())
        else:
            is_whole = counts and _are_counts(np.append(table[:, k], [low, high]))
            scales = ["log"] * bool(is_log[k] and low > 0) + ["int"] * is_whole
            entries[name] = low, high, *scales
    return entries


def _are_counts(values: Array) -> bool:
    """Are they plainly counts? Levels such as 10, 20, 30 or −1, 0, 1 are those of a design."""
    if not np.all((values % 1 == 0) & (values >= 0) & (values < 2**53)):
        return False
    return bool(np.gcd.reduce((values - values[0]).astype(np.int64)) == 1)


def _entry(axis: Axis) -> tuple[Any, ...]:
    """Its kind and its values. Nothing for a distribution, whose ends lie far beyond the runs."""
    if axis.choices or axis.distribution is not None:
        return ("listed", *axis.choices) if axis.choices else ()
    low, middle, high = axis.value(np.array([0, 0.5, 1])).tolist()
    is_log = low > 0 and abs(middle - (low * high) ** 0.5) < abs(middle - (low + high) / 2)
    return ("log " * is_log + "int" * axis.is_whole, low, high) if low < high else ()


def _by_name(given: Any, names: tuple[str, ...]) -> Mapping[str, Any]:
    if given is None:
        return {}
    if is_labelled(given):
        if unknown := [name for name in dict(given) if name not in names]:
            raise ValueError(f"No input is called {unknown[0]!r}. They are {listed(names)}.")
        return dict(given)
    entries = list(given) if np.iterable(given) else [given] * len(names)
    if len(entries) != len(names):
        raise ValueError(
            f"Got {len(entries)} entries for the {len(names)} inputs {listed(names)}. Give one for "
            "each, with None for its usual range, or a dict by name."
        )
    return dict(zip(names, entries, strict=True))


def _stated(codec: InputCodec, name: str, entry: Any, usual: Any) -> Any:
    """A plain range keeps the `usual` kind of the input, unless it ends in "real"."""
    items = list(entry) if np.iterable(entry) and not isinstance(entry, str) else [entry]
    if labels := codec.categories[codec.names.index(name)]:
        if unknown := [item for item in items if str(item) not in labels]:
            raise ValueError(f"Got {unknown[0]!r} for {name}, whose labels are {listed(labels)}.")
        return set(map(str, items))
    if not isinstance(entry, tuple | list | np.ndarray) or len(items) < 2:
        return entry
    if isinstance(items[-1], str) and items[-1] == "real":
        return tuple(items[:-1])
    if len(items) > 2 or not all(isinstance(end, int | float | np.number) for end in items):
        return entry
    low, high = items
    if isinstance(usual, set):
        values = {value for value in usual if low <= value <= high}
    elif isinstance(usual, tuple) and "int" in usual and -np.inf < low < high < np.inf:
        if (first := np.ceil(low)) < (last := np.floor(high)):
            return first, last, "int"
        values = {int(first)} if first == last else set()
    else:
        return low, high
    if not values:
        raise ValueError(
            f"{name} is discrete, and has no value from {low:g} to {high:g}. To take it as "
            "continuous, put 'real' after its range."
        )
    return values


def _labels(bounds: Bounds) -> list[tuple[str, ...]]:
    return [axis.labels for axis in bounds.axes]


def _renumbered(table: Array, old: Any, new: Any) -> Array:
    """With each category numbered among the `new` labels of its input; NaN if it is not there."""
    table = table.copy()
    for k, (before, after) in enumerate(zip(old, new, strict=True)):
        if before:
            numbers = np.array([after.index(e) if e in after else np.nan for e in before])
            table[:, k] = numbers[table[:, k].astype(np.intp)]
    return table
