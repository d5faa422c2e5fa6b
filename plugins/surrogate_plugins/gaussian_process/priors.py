"""What is believed of the hyperparameters before the data, and how far a step may move them."""

from collections.abc import Sequence
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array
from surrogate_plugins.gaussian_process.kernel import Kernel

VAGUE = 0.01
ALIKE_NOISE = 0.1  # the precision of each input's noise of the gradients, about their mean
WARP_MEAN = np.array([[-2.0], [0.5], [-1.0]])
WARP_PRECISION = np.array([[0.3], [0.5], [0.2]])
LOWEST, HIGHEST, LOWEST_NOISE = -16.0, 12.0, -29.0


@final
@attrs.frozen(eq=False)
class Prior:
    """A Gaussian on the `free` fields of a kernel, flattened into one vector."""

    free: Sequence[str]
    mean: Array
    precision: Array  # (p, p)
    lowest: Array
    highest: Array

    @classmethod
    def around(cls, kernel: Kernel, free: Sequence[str]) -> Self:
        """Rates stay near their common mean, warps mild, and directions of about unit length."""
        terms, width = kernel.log_rates.shape
        rates = 0.25 * max(1, width / 20)  # among many inputs, each rate is known less well
        means = {name: getattr(kernel, name) for name in free}
        means |= {"warp_parameters": WARP_MEAN, "directions": 0.0}
        means["log_rates"] = kernel.log_rates.mean(axis=1, keepdims=True)
        if "log_gradient_noise" in free:
            means["log_gradient_noise"] = kernel.log_gradient_noise.mean()
        tight = {
            "warp_parameters": WARP_PRECISION,
            "directions": len(kernel.directions),
            "log_rates": rates,
        }
        precision = np.diag(_per_entry(kernel, free, tight, VAGUE))
        for term in range(terms):  # the rates come first
            own = slice(term * width, (term + 1) * width)
            precision[own, own] -= (rates - VAGUE / width) / width
        if "log_gradient_noise" in free:  # which come last
            precision[-width:, -width:] += ALIKE_NOISE * (np.eye(width) - 1 / width)
        # A logarithm's pole stays outside the range: inside, its slope would turn between rows.
        low, high = (np.full(kernel.warp.parameters.shape, bound) for bound in (LOWEST, HIGHEST))
        low[1, kernel.warp.parameters[1] >= 1], high[1, kernel.warp.parameters[1] <= 0] = 1, 0
        floors = dict.fromkeys(["log_noise", "log_gradient_noise"], LOWEST_NOISE)
        if "log_gradient_noise" in free:  # or derivatives of 0 would pull the overall scale down
            floors["log_trend"] = LOWEST_NOISE
        lowest = _per_entry(kernel, free, {**floors, "warp_parameters": low}, LOWEST)
        highest = _per_entry(kernel, free, {"warp_parameters": high}, HIGHEST)
        return cls(free, _per_entry(kernel, free, means, 0), precision, lowest, highest)

    def penalty(self, vector: Array) -> float:
        return float((vector - self.mean) @ self.precision @ (vector - self.mean) / 2)

    def pack(self, kernel: Kernel) -> Array:
        return np.concatenate([getattr(kernel, name).ravel() for name in self.free])

    def unpack(self, vector: Array, like: Kernel) -> Kernel:
        values, start = {}, 0
        for name in self.free:
            old = getattr(like, name)
            values[name] = vector[start : start + old.size].reshape(old.shape).copy()
            start += old.size
        return like.with_values(values)

    def trust_radii(self, kernel: Kernel) -> Array:
        """The longest step of each hyperparameter for which a quadratic model is plausible."""
        short = {
            "warp_parameters": kernel.warp.trust_radii(),
            "directions": 0.3,
            "log_rates": 1,
            "log_oblique_rates": 1,
        }
        return _per_entry(kernel, self.free, short, 2.5)


def _per_entry(
    kernel: Kernel, free: Sequence[str], values: dict[str, object], other: float
) -> Array:
    """A value for each field, broadcast over its entries."""
    parts = [np.full(getattr(kernel, name).shape, values.get(name, other), float) for name in free]
    return np.concatenate(parts, axis=None)
