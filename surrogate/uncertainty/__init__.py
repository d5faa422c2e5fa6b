"""Uncertain inputs through a model, by quasi-Monte Carlo: Sobol indices and propagation."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.emulator import Emulator
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.outputs import OutputCodec
from surrogate.runtime import blocks

SOBOL_PREDICTIONS = 1 << 18
LOG2_POINTS = 10, 14  # the fewest and the most
SCREENED_TOGETHER = 16
STRONG_CORRELATION = 0.6


@final
@attrs.frozen(eq=False)
class Sobol:
    """Shares of the variance: `first` from an input alone, `total` with its interactions."""

    names: tuple[str, ...]
    first: Array  # (d,), over all outputs, each weighted by its variance
    total: Array  # (d,)
    first_by_output: Array  # (*shape, d)
    total_by_output: Array  # (*shape, d)


@final
@attrs.frozen(eq=False)
class Propagation:
    """The distribution of the outputs. Each result is shaped like one row of y.

    The two parts of a complex output are treated separately.
    """

    _z: Array = attrs.field(repr=False)
    _outputs: OutputCodec = attrs.field(repr=False)

    @property
    def mean(self) -> NDArray[Any]:
        """The expected value."""
        return self._outputs.restore(self._outputs.decode(self._z.mean(axis=0)[None])[0])[()]

    @property
    def spread(self) -> NDArray[Any]:
        """The standard deviation."""
        variance = self._outputs.quadratic_form(_covariance(self._z))
        return self._outputs.restore(np.sqrt(np.maximum(variance, 0)))[()]

    def quantiles(self, levels: ArrayLike = (0.05, 0.5, 0.95)) -> NDArray[Any]:
        """With a leading axis for several levels."""
        return self._per_output(lambda y, _: np.quantile(y, np.asarray(levels, float), axis=0))

    def exceedance(self, limit: ArrayLike) -> NDArray[Any]:
        """The chance that each output is above `limit`, one number or one for each output."""
        limits = self._outputs.flatten(np.broadcast_to(limit, (1, *self._outputs.shape)))[0]
        return self._per_output(lambda y, part: np.mean(y > limits[part], axis=0))

    def _per_output(self, statistic: Callable[[Array, slice], Array]) -> NDArray[Any]:
        outputs = self._outputs
        pieces = [
            statistic(self._z @ outputs.modes[:, part] + outputs.mean[part], part)
            for part in outputs.column_blocks(len(self._z))
        ]
        return outputs.restore(np.concatenate(pieces, axis=-1))[()]


def sobol(emulator: Emulator, inputs: Any = None, seed: int = 0, n_jobs: int | None = -1) -> Sobol:
    """Saltelli's (2010) estimator of first-order indices, and Jansen's of total ones."""
    if (correlation := emulator.validation.correlation) > STRONG_CORRELATION:
        warnings.warn(
            f"Training inputs are strongly correlated (up to {correlation:.2f}). "
            "Sobol indices vary them independently, so they rest on regions without data.",
            SurrogateWarning,
            stacklevel=3,
        )
    outputs, width = emulator.outputs, len(emulator.inputs.names)
    log2_points = int(np.clip(np.log2(SOBOL_PREDICTIONS / (width + 2)), *LOG2_POINTS))
    a, b = draw(emulator.inputs, inputs, log2_points, seed, copies=2)
    z_a, z_b = emulator.evaluate(a, n_jobs), emulator.evaluate(b, n_jobs)

    def per_output(moments: Array) -> Array:
        flat = outputs.quadratic_form(moments)
        return flat.reshape(-1, 2).sum(axis=1) if outputs.is_complex else flat

    variance = per_output(_covariance(np.vstack([z_a, z_b])))
    # What varies by rounding alone is constant, and owes nothing to any input.
    variance[variance < 1e-24 * per_output(np.eye(z_a.shape[1]))] = 0
    first, total = np.zeros((2, len(variance), width))
    centred = z_b - z_b.mean(axis=0)
    for number, change in _changes(emulator, a, b, z_a, n_jobs):
        total[:, number] = per_output(change.T @ change / (2 * len(a)))
        first[:, number] = per_output(centred.T @ change / len(a))
    total[variance == 0] = 0
    first = np.clip(first, 0, total)

    def shares(parts: Array, whole: Any) -> Array:
        ratios: Array = np.divide(parts, whole, out=np.zeros_like(parts), where=whole > 0)
        return np.minimum(ratios, 1)

    overall = [shares(parts.sum(axis=0), variance.sum()) for parts in (first, total)]
    each = [shares(p, variance[:, None]).reshape(*outputs.shape, width) for p in (first, total)]
    return Sobol(emulator.inputs.names, *overall, *each)


def _changes(
    emulator: Emulator, a: Array, b: Array, z_a: Array, n_jobs: int | None
) -> Iterator[tuple[int, Array]]:
    """Each input, and how z moves when it takes its values from `b`. Idle groups are skipped."""

    def change(columns: slice) -> Array:
        mixed = a.copy()
        mixed[:, columns] = b[:, columns]
        return emulator.evaluate(mixed, n_jobs) - z_a

    inputs = range(a.shape[1])
    for group in blocks.ranges(len(inputs), SCREENED_TOGETHER):
        if len(inputs) <= SCREENED_TOGETHER or change(group).any():
            yield from ((number, change(slice(number, number + 1))) for number in inputs[group])


def propagate(
    emulator: Emulator, inputs: Any, seed: int = 0, n_jobs: int | None = -1
) -> Propagation:
    """Push distributions through the model, or samples: anything that `predict` takes."""
    entries = inputs.values() if isinstance(inputs, Mapping) else inputs
    if hasattr(inputs, "shape") or (
        np.iterable(entries) and all(map(np.iterable, _not_text(entries)))
    ):
        if not len(table := emulator.inputs.table(inputs)):
            raise ValueError("Got no samples to propagate. Give rows of inputs, or distributions.")
    else:
        (table,) = draw(emulator.inputs, inputs, LOG2_POINTS[1], seed)
    return Propagation(emulator.evaluate(table, n_jobs), emulator.outputs)


def _not_text(entries: Any) -> list[Any]:
    return [None if isinstance(entry, str) else entry for entry in entries] or [None]


def draw(
    codec: InputCodec, inputs: Any, log2_points: int, seed: int, copies: int = 1
) -> list[Array]:
    """Independent tables of scrambled Sobol points, distributed as `inputs` says."""
    from scipy.stats import qmc

    width = len(codec.names)
    points = qmc.Sobol(copies * width, rng=seed).random_base2(log2_points)
    points = np.clip(points, 1e-12, 1 - 1e-12)
    for number, entry in enumerate(_entries(codec, inputs)):
        points[:, number::width] = _quantiles(codec, number, entry, points[:, number::width])
    return list(map(np.ascontiguousarray, np.hsplit(points, copies)))


def _entries(codec: InputCodec, inputs: Any) -> list[Any]:
    if isinstance(inputs, Mapping):
        if unknown := [name for name in inputs if name not in codec.names]:
            raise ValueError(f"No input is called {unknown[0]!r}. They are {codec.names}.")
        return [inputs.get(name) for name in codec.names]
    entries = list(inputs) if np.iterable(inputs) else [inputs] * len(codec.names)
    if len(entries) != len(codec.names):
        raise ValueError(
            f"Got {len(entries)} distributions for {len(codec.names)} inputs. "
            "Give one for each input, or a dict by name."
        )
    return entries


def _quantiles(codec: InputCodec, number: int, entry: Any, levels: Array) -> Any:
    name, labels = codec.names[number], codec.categories[number]
    if labels:
        if entry is None:
            return np.floor(levels * len(labels))
        if str(entry) in labels:
            return labels.index(str(entry))
        raise ValueError(
            f"Got {entry!r} for {name!r}. Give one of {labels}, or None for all alike."
        )
    if entry is None:
        return codec.low[number] + levels * (codec.high[number] - codec.low[number])
    inverse = getattr(entry, "ppf", getattr(entry, "icdf", None))
    is_fixed = isinstance(entry, Real | np.bool_)
    values: Any = entry if is_fixed else inverse(levels) if inverse else np.nan
    if not np.isfinite(values).all():
        raise ValueError(
            f"Got {entry!r} for {name!r}. Give a scipy.stats distribution with valid "
            "parameters, a fixed number, or None for uniform over the training range."
        )
    return values


def _covariance(z: Array) -> Array:
    centred: Array = z - z.mean(axis=0)
    return centred.T @ centred / len(z)
