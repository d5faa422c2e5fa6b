"""Measurements of some outputs, and their likelihood."""

import math
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.decisions.minimize import Lookup, Output, as_output
from surrogate.uncertainty.distributions import is_labelled


@final
@attrs.frozen(eq=False)
class Match:
    """Measurements to explain, as a goal of `learn` and `suggest`.

    Attributes:
        observed: Shaped like a row of y, or a dict or Series with some outputs by name or number.
            NaN and masked values are gaps. A leading axis holds repeated measurements.
        noise: The standard deviation of one measurement, in its output's unit: one number for
            all, or in the form of `observed`. Errors of measurement are independent and normal.
    """

    observed: Any
    noise: Any

    @property
    def outputs(self) -> tuple[Output, ...] | None:
        """Those that it names; None if it holds a whole row."""
        return tuple(_by_output(self.observed)) if is_labelled(self.observed) else None

    def resolve(self, columns_of: Lookup, size: int) -> "Measurements":
        """On flat rows, whose first `size` columns are a row of y."""
        noises = _by_output(self.noise) if is_labelled(self.noise) else None
        if self.outputs is None:
            columns, noise = np.arange(size), self.noise
            if noises is not None:
                noise = np.full(size, np.nan)
                for output, given in noises.items():
                    noise[columns_of(output)] = _noise(output, given, len(columns_of(output)))
            parts = [_measured("y", columns, self.observed, noise)]
        else:
            for output in noises or ():
                columns_of(output)  # refuses a misspelt name
            parts = [
                _measured(o, columns_of(o), values, self.noise if noises is None else noises.get(o))
                for o, values in _by_output(self.observed).items()
            ]
        if not sum(len(columns) for columns, _, _ in parts):
            raise ValueError("observed holds no number. Give at least one measurement.")
        return Measurements(*map(np.concatenate, zip(*parts, strict=True)))


@final
@attrs.frozen(eq=False)
class Measurements:
    """values = y[columns] + independent normal errors with the standard deviations `noise`."""

    columns: Indices  # (k,), in a flat row
    values: Array  # (k,)
    noise: Array  # (k,)

    def residuals(self, y: Array) -> Array:
        """(..., k), in standard deviations of the noise, for flat rows (..., m)."""
        return (self.values - y[..., self.columns]) / self.noise

    def log_likelihood(self, y: Array) -> Array:
        """(...,): of flat rows that are exact, such as runs. NaN where a value is missing."""
        constant = np.log(self.noise).sum() + len(self.values) * math.log(2 * math.pi) / 2
        logs: Array = -np.sum(self.residuals(y) ** 2, axis=-1) / 2 - constant
        return logs


def _by_output(given: Any) -> dict[Output, Any]:
    return {as_output(output): value for output, value in given.items()}


def _measured(
    output: Output, columns: Indices, observed: Any, noise: Any
) -> tuple[Indices, Array, Array]:
    """Columns, values and noise, less the gaps. Repeats are averaged, which loses nothing."""
    values = _numbers(observed, f"the measurements of {output!r}")
    is_repeated = values.ndim and math.prod(values.shape[1:]) == len(columns)
    if not (values.size == len(columns) or is_repeated):
        raise ValueError(
            f"The measurements of {output!r} have shape {np.shape(observed)}, but it has "
            f"{len(columns)} real values. Give one for each, with NaN for gaps. For sensors at "
            "other places, give their points."
        )
    if np.isinf(values).any():
        raise ValueError(f"The measurements of {output!r} hold infinity. Give NaN for a gap.")
    values, noise = values.reshape(-1, len(columns)), _noise(output, noise, len(columns))
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    known = counts > 0
    if not np.all((noise[known] > 0) & (noise[known] < np.inf)):
        raise ValueError(
            f"The noise of {output!r} is missing or not positive. Give the standard deviation of "
            "each measurement, above 0."
        )
    return columns[known], np.nanmean(values[:, known], axis=0), noise[known] / counts[known] ** 0.5


def _noise(output: Output, given: Any, count: int) -> Array:
    """(count,). A complex value's noise is that of each of its parts."""
    noise = _numbers(given, f"the noise of {output!r}").ravel()
    if noise.size not in (1, count, count / 2):
        raise ValueError(
            f"Got {noise.size} values of noise for {output!r}, which has {count}. "
            "Give one for all, or one for each."
        )
    return np.repeat(noise, count // noise.size)


def _numbers(given: Any, what: str) -> Array:
    """With NaN for what is masked, and a last axis for the parts of complex numbers."""
    try:
        values = np.ma.asarray(given)
        if values.dtype.kind != "c":
            return np.ma.filled(values.astype(float), np.nan)
        whole = np.ma.filled(values.astype(complex), complex(np.nan, np.nan))
        return np.stack([whole.real, whole.imag], axis=-1)
    except (TypeError, ValueError):
        raise ValueError(f"Got {given!r} for {what}. Give numbers.") from None
