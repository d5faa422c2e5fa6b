"""The error model at some queries: their intervals, expected errors and joint draws."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Model
from surrogate.encoding.modes import ModalCodec
from surrogate.runtime import blocks
from surrogate.validation.validation import Validation

FREQUENCIES = 8  # of the random Fourier features in each draw
DRAWS_AT_ONCE = 256


@final
@attrs.frozen(eq=False)
class LocalError:
    """The error model at some rows, in the mapped values."""

    validation: Validation
    model: Model
    codec: ModalCodec
    table: Array
    x: Array
    z: Array
    spread: Array
    runs: Indices | None = None  # of training rows, which must not be their own neighbours

    def half_widths(self, coverage: Any, columns: Any, for_draws: bool = False) -> Array:
        """(n, k): hypot(quantile × deviation, normal quantile × untested × std).

        `coverage` is a number, or one for each value.
        """
        calibration, std = self.validation.calibration, self.codec.std[columns]
        half = self._scaled(calibration.quantile(coverage, for_draws), 1.0, columns)
        if self._untested.any():
            from scipy.special import ndtri

            half = np.hypot(half, ndtri(0.5 + coverage / 2) * np.outer(self._untested, std))
        widths: Array = np.maximum(half, calibration.floor[columns], out=half)
        return widths

    def rms_errors(self, columns: Any) -> Array:
        """(n, k): the root of the expected squared error, where the runs have tested the model."""
        errors = self._scaled(self.validation.calibration.rms_score, 0.5, columns)
        return errors.clip(min=self.validation.calibration.floor[columns] / 2)

    def normal_draws(self, count: int, seed: int) -> Array:
        """(count, n, r): Gaussian, with the covariance of the held-out residuals.

        Each draw is a random sum of whole residuals, whose weights vary smoothly with x, over
        about the distance between runs. A run has the same weights in every model.
        """
        residuals, rng = self._residuals, np.random.default_rng(seed)
        varying = max(int(np.count_nonzero(self.validation.region.box.gain)), 1)
        rate = 2 * self.validation.calibration.runs ** (1 / varying) / math.sqrt(varying)
        draws = np.empty((count, len(self.x), residuals.shape[1]))
        for draw, weights in zip(draws, self._run_weights(count, seed), strict=True):
            phases = self.x @ rng.normal(scale=rate, size=(self.x.shape[1], FREQUENCIES))
            phases = phases.astype(np.float32)  # whose sines take a tenth of the time
            np.matmul(np.hstack([np.cos(phases), np.sin(phases)]), weights @ residuals, out=draw)
        return draws

    def from_normal(self, draws: Array, columns: Any, coverage: float | None = None) -> Array:
        """(count, n, k): those draws with the marginals of the intervals (a Gaussian copula).

        For a `coverage` they stay Gaussian, and match the intervals of that one alone.
        """
        from scipy.special import erf, ndtri

        modes = self.codec.modes[:, columns]
        scores = draws @ (modes / (np.linalg.norm(self._residuals @ modes, axis=0) + 1e-300))
        if coverage is not None:
            return np.asarray(
                scores * (self.half_widths(coverage, columns) / ndtri(0.5 + coverage / 2))
            )
        coverages = np.minimum(erf(np.abs(scores) / math.sqrt(2)), 1 - 1e-12)
        errors: Array = np.sign(scores) * self.half_widths(coverages, columns, for_draws=True)
        return errors

    @cached_property
    def widening(self) -> Array:
        return self.validation.region.widening(self.table)

    def _run_weights(self, count: int, seed: int) -> Iterator[Array]:
        """For each draw, (features, rows)."""
        examples = self.validation.examples
        numbers = tuple(examples.numbers[: examples.random].tolist())
        for batch, part in enumerate(blocks.ranges(count, DRAWS_AT_ONCE)):
            yield from _batch_of_weights(numbers, seed, batch)[: len(range(count)[part])]

    def _scaled(self, score: Any, ranges: float, columns: Any) -> Array:
        """score × deviation, but inside the box no more than that many `ranges` of the outputs."""
        calibration = self.validation.calibration
        errors: Array = score * self._deviations(columns)
        if math.isinf(calibration.reach):
            return errors
        gain = self.codec.gain[columns]
        sizes = np.maximum(self.codec.std[columns], (gain > 0) / np.where(gain > 0, gain, 1))
        return np.minimum(errors, ranges * calibration.reach * np.outer(self.widening, sizes))

    def _deviations(self, columns: Any) -> Array:
        calibration = self.validation.calibration
        scales, spread = calibration.scale[columns], self.spread * self.widening
        if (neighbours := calibration.neighbours) is not None:
            modes = self.codec.modes[:, columns]
            scales = scales + neighbours.sizes(self._nearest, modes, columns)
            if neighbours.steepness is not None:
                scales *= neighbours.steepness.factors(self._rises, modes, columns)
        spread = spread * (1 + calibration.growth * self._beyond_outputs) ** 2
        deviations: Array = (spread**calibration.power)[:, None] * scales
        return deviations

    @cached_property
    def _rises(self) -> Any:
        neighbours = self.validation.calibration.neighbours
        steepness = neighbours and neighbours.steepness
        return steepness and steepness.rises(self.model.predict, self.x)

    @cached_property
    def _beyond_outputs(self) -> Array:
        """(n,): the distance of z from the box of the examples' outputs, over its diagonal."""
        known = self.validation.examples.z
        low, high = known.min(axis=0), known.max(axis=0)
        distances: Array = np.linalg.norm(self.z - self.z.clip(low, high), axis=1)
        return distances / (float(np.linalg.norm(high - low)) or 1)

    @cached_property
    def _untested(self) -> Array:
        return self.validation.region.untested(self.table)

    @cached_property
    def _nearest(self) -> Any:
        neighbours = self.validation.calibration.neighbours
        return None if neighbours is None else neighbours.nearest(self.x, self.z, self.runs)

    @cached_property
    def _residuals(self) -> Array:
        examples, power = self.validation.examples, self.validation.calibration.power
        fair = slice(examples.random)
        scaled: Array = examples.residuals[fair] / examples.spread[fair, None] ** power
        return scaled / (np.abs(scaled).max() or 1)


@lru_cache(maxsize=2)  # the intervals of a derived output ask for the same ones at each row
def _batch_of_weights(numbers: tuple[int, ...], seed: int, batch: int) -> Array:
    """(draws, features, rows). Each row has its own stream, keyed on the number of its run.

    The points of one run must not share theirs, or their errors would add up.
    """
    weights, earlier = np.empty((DRAWS_AT_ONCE, 2 * FREQUENCIES, len(numbers))), Counter[int]()
    for row, number in enumerate(numbers):
        rng = np.random.default_rng([seed, 1 + number, earlier[number], batch])
        weights[..., row] = rng.standard_normal(weights.shape[:2]) / FREQUENCIES**0.5
        earlier[number] += 1
    return weights
