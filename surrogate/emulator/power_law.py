"""A model whose outputs are in proportion to whole powers of some inputs."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description, Model
from surrogate.storage.flatten import stored_as


@stored_as("powers")
@final
@attrs.frozen(eq=False)
class Powers:
    """∏ uⱼ^αⱼ, where uⱼ is the user's input over the middle of its range."""

    columns: Indices  # (k,), of x
    rates: Array  # (k,): of u along x
    exponents: Indices  # (k,); 0 for an input that does not matter

    def bases(self, x: Array) -> Array:
        """(n, d) -> u, (n, k)."""
        return 1 + self.rates * (x[:, self.columns] - 0.5)

    def __call__(self, x: Array) -> Array:
        """(n, d) -> (n, 1)."""
        product: Array = np.prod(self.bases(x) ** self.exponents, axis=1)[:, None]
        return product

    def gradient(self, x: Array) -> Array:
        """(n, d) -> (n, k). No base is divided out, since a load may be 0."""
        lowered = self.exponents - np.diag(self.exponents != 0)
        products: Array = np.prod(self.bases(x)[:, None] ** lowered, axis=2)
        return products * self.exponents * self.rates


@stored_as("power_law")
@final
@attrs.frozen(eq=False)
class PowerLaw(Model):
    """y = zero + powers(x) (centre + scale inner(the other columns of x))."""

    powers: Powers
    others: Indices
    inner: Model
    zero: Array  # (m,): the y at which the user's outputs are 0
    centre: Array  # (m,)
    scale: float

    def predict(self, x: Array) -> Array:
        return self.zero + self.powers(x) * self._shape(x)

    def spread(self, x: Array) -> Array:
        sizes = self.scale * np.abs(self.powers(x)[:, 0]) + 1e-30
        return sizes * self.inner.spread(x[:, self.others])

    def gradient(self, x: Array) -> Array:
        gradient, factor = np.empty((len(x), len(self.zero), x.shape[1])), self.powers(x)[:, None]
        gradient[..., self.others] = self.scale * factor * self.inner.gradient(x[:, self.others])
        slopes = self.powers.gradient(x)[:, None]
        gradient[..., self.powers.columns] = self._shape(x)[..., None] * slopes
        return gradient

    def describe(self, names: Sequence[str]) -> Description:
        pairs = zip(self.powers.columns, self.powers.exponents, strict=True)
        line = "In proportion to " + " ".join(f"{names[j]}^{power}" for j, power in pairs)
        inner = self.inner.describe([names[column] for column in self.others])
        return {"kind": "power_law", "lines": [line], "parts": [inner]}

    def _shape(self, x: Array) -> Array:
        return self.centre + self.scale * self.inner.predict(x[:, self.others])
