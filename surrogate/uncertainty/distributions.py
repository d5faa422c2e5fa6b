"""The user's distributions of the inputs, as a map from the unit cube to a table."""

import warnings
from collections.abc import Mapping, Set
from numbers import Real
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.emulator import Emulator
from surrogate.encoding.inputs import InputCodec

TOLERATED = 0.1  # of the points, in untested regions
CHECKED_POINTS = 1024


@final
@attrs.frozen(eq=False)
class Distributions:
    """Independent inputs. An entry is a distribution, a fixed value, or None for uniform."""

    codec: InputCodec
    entries: list[Any]  # or one distribution alone, whose parameters broadcast over the inputs

    @classmethod
    def of(cls, codec: InputCodec, inputs: Any) -> Self:
        if is_labelled(inputs):
            named = dict(inputs.items())
            if unknown := [name for name in named if name not in codec.names]:
                raise ValueError(f"No input is called {unknown[0]!r}. They are {codec.names}.")
            return cls(codec, [named.get(name) for name in codec.names])
        if not np.iterable(inputs):
            medians = np.shape(_inverse(inputs)(0.5)) if _inverse(inputs) else ()
            if medians not in ((), (1,), (len(codec.names),)):
                raise ValueError(
                    f"Got a distribution with parameters of shape {medians} for "
                    f"{len(codec.names)} inputs. Give one value of each for every input."
                )
            return cls(
                codec,
                [_Component(inputs, n) if medians else inputs for n in range(len(codec.names))],
            )
        if len(entries := list(inputs)) != len(codec.names):
            raise ValueError(
                f"Got {len(entries)} distributions for {len(codec.names)} inputs. "
                "Give one for each input, or a dict by name."
            )
        return cls(codec, entries)

    def quantiles(self, levels: Array) -> Array:
        """(n, d) in the unit cube -> a table."""
        table = np.clip(levels, 1e-15, 1 - 1e-15)
        for number, entry in enumerate(self.entries):
            table[:, number] = self._quantiles(number, entry, table[:, number])
        return table

    def draw(self, log2_points: int, seed: int, copies: int = 1) -> list[Array]:
        """Independent tables of scrambled Sobol points."""
        from scipy.stats import qmc

        points = qmc.Sobol(copies * len(self.entries), rng=seed).random_base2(log2_points)
        return [self.quantiles(part.clip(1e-12)) for part in np.hsplit(points, copies)]

    def _quantiles(self, number: int, entry: Any, levels: Array) -> Any:
        codec = self.codec
        name, labels = codec.names[number], codec.categories[number]
        if labels:
            chosen = labels if entry is None else entry if isinstance(entry, Set) else [entry]
            if not chosen or not set(map(str, chosen)) <= set(labels):
                raise ValueError(
                    f"Got {entry!r} for {name!r}. Give one of {labels}, a set of them, or None "
                    "for all alike."
                )
            numbers = np.sort([labels.index(str(label)) for label in chosen])
            return numbers[(levels * len(numbers)).astype(np.intp)]
        if entry is None:
            return codec.low[number] + levels * (codec.high[number] - codec.low[number])
        inverse, values = _inverse(entry), np.nan
        if isinstance(entry, Real | np.bool_):
            values = entry  # type: ignore[assignment]
        elif inverse and np.size(inverse(0.5)) == 1:
            values = inverse(levels)
        if not np.isfinite(values).all():
            raise ValueError(
                f"Got {entry!r} for {name!r}. Give a scipy.stats distribution with valid "
                "parameters, one value of each; a fixed number; or None for uniform over the "
                "training range."
            )
        return values


@final
@attrs.frozen
class _Component:
    """One input's part of a distribution that has a vector of parameters."""

    whole: Any
    number: int

    def ppf(self, levels: Any) -> Any:
        return np.take(
            _inverse(self.whole)(np.expand_dims(levels, -1)), self.number, -1, mode="wrap"
        )


def _inverse(entry: Any) -> Any:
    return getattr(entry, "ppf", getattr(entry, "icdf", None))


def is_labelled(inputs: Any) -> bool:
    """Is it a dict, or a Series whose index holds names?"""
    is_series = hasattr(inputs, "items") and np.ndim(inputs) == 1
    return isinstance(inputs, Mapping) or (
        is_series and all(isinstance(k, str) for k, _ in inputs.items())
    )


def warn_if_untested(emulator: Emulator, table: Array, what: str) -> None:
    """Say so if much of the table is outside the box of the runs, or unlike them."""
    table, varying = table[:CHECKED_POINTS], (each for each in emulator.submodels if each.std.any())
    share = max((each.validation.untested(table).mean() for each in varying), default=0)
    if share > TOLERATED:
        warnings.warn(
            f"{what} rests on regions that the runs did not test: {share:.0%} of its points lie "
            "outside their box, or combine inputs as no run did. Add runs there.",
            SurrogateWarning,
            stacklevel=4,
        )
