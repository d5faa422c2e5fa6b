"""The fitted models. A link reads u = [x, c]: the inputs, and the coarser level's prediction."""

from collections.abc import Sequence
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Description, Fit, Indices, LocalModel, Model, Samples


@final
@attrs.frozen(eq=False)
class Rescaled(Model):
    """mean + size · inner(shift + gain ⊙ u[columns])."""

    inner: Model
    columns: Indices
    gain: Array
    shift: Array
    mean: Array
    size: float

    @classmethod
    def fit(cls, method: LocalModel, samples: Samples, context: Context) -> Fit:
        """Hand the `method` what it expects: the unit box, and outputs of total variance 1."""
        x, y, weights = samples.x, samples.y, samples.weights
        widths = np.ptp(x, axis=0)
        gain = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-12)
        shift, mean = -gain * x.min(axis=0), np.average(y, axis=0, weights=weights)
        size = float(np.sqrt(np.average(np.sum((y - mean) ** 2, axis=1), weights=weights))) or 1.0

        def scaled(level: Samples) -> Samples:
            zero, span = level.layout.zero, level.layout.span / np.where(gain, gain, 1)
            zero = None if zero is None else (zero - mean[0]) / size
            layout = attrs.evolve(level.layout, span=span, zero=zero)
            rows = level.replace(
                x=shift + gain * level.x,
                y=(level.y - mean) / size,
                gradients=lambda old: old / (size * np.where(gain, gain, np.nan)),
                layout=layout,
            )
            return rows if level.coarser is None else rows.evolve(coarser=scaled(level.coarser))

        fit = method.fit(scaled(samples), context)
        model = cls(fit.model, np.arange(len(gain)), gain, shift, mean, size)
        return attrs.evolve(
            fit, model=model, residuals=size * fit.residuals, losses=None, projects=False
        )

    @classmethod
    def plain(cls, model: Model, inputs: int) -> Self:
        """A model of x, as one of u."""
        return cls(model, np.arange(inputs), np.ones(inputs), np.zeros(inputs), np.zeros(1), 1.0)

    def predict(self, x: Array) -> Array:
        return self.mean + self.size * self.inner.predict(self._mapped(x))

    def gradient(self, x: Array) -> Array:
        mapping = np.eye(x.shape[1])[self.columns] * self.gain[:, None]
        return self.size * self.inner.gradient(self._mapped(x)) @ mapping

    def spread(self, x: Array) -> Array:
        return self.inner.spread(self._mapped(x))

    def doubt(self, x: Array) -> Array:
        return self.size * self.inner.doubt(self._mapped(x))

    def describe(self, names: Sequence[str]) -> Description:
        own = zip(self.columns, self.gain, strict=True)
        return self.inner.describe([names[column] if gain else "level" for column, gain in own])

    def _mapped(self, u: Array) -> Array:
        return self.shift + self.gain * u[:, self.columns]


@final
@attrs.frozen(eq=False)
class Plane(Model):
    """Linear in the inputs among u."""

    slopes: Array  # (d, m)

    def predict(self, x: Array) -> Array:
        return x[:, : len(self.slopes)] @ self.slopes

    def gradient(self, x: Array) -> Array:
        return np.tile(self.slopes.T @ np.eye(len(self.slopes), x.shape[1]), (len(x), 1, 1))


@final
@attrs.frozen(eq=False)
class Link(Model):
    """offset + slope · c + (base + growth · c) · correction(u): a difference, or a ratio."""

    offset: Array  # (m,)
    slope: float
    correction: Model | None = None
    base: float = 1.0
    growth: float = 0.0

    def predict(self, x: Array) -> Array:
        coarse = x[:, -len(self.offset) :]
        y = self.offset + self.slope * coarse
        if self.correction is None:
            return y
        return y + (self.base + self.growth * coarse) * self.correction.predict(x)

    def gradient(self, x: Array) -> Array:
        coarse, by_coarse = x[:, -len(self.offset) :], np.eye(x.shape[1])[-len(self.offset) :]
        if self.correction is None:
            return np.tile(self.slope * by_coarse, (len(x), 1, 1))
        slopes = self.slope + self.growth * self.correction.predict(x)
        factors = self.base + self.growth * coarse
        return slopes[..., None] * by_coarse + factors[..., None] * self.correction.gradient(x)

    def spread(self, x: Array) -> Array:
        return np.ones(len(x)) if self.correction is None else self.correction.spread(x)

    def describe(self, names: Sequence[str]) -> Description:
        if self.correction is None:
            return {"kind": "link", "lines": [], "parts": []}
        return self.correction.describe(names)


@final
@attrs.frozen(eq=False)
class Linked(Model):
    """links([x, coarse(x)]). Its spread adds what the error of `coarse` carries over."""

    coarse: Model
    links: Model
    carried: float  # that error, for each unit of the spread of `coarse`

    def predict(self, x: Array) -> Array:
        return self.links.predict(self._with_coarse(x))

    def gradient(self, x: Array) -> Array:
        by_x, by_coarse = np.split(self.links.gradient(self._with_coarse(x)), [x.shape[1]], axis=2)
        return by_x + by_coarse @ self.coarse.gradient(x)

    def spread(self, x: Array) -> Array:
        return self.links.spread(self._with_coarse(x)) + self.carried * self.coarse.spread(x)

    def doubt(self, x: Array) -> Array:
        return np.hypot(self.links.doubt(self._with_coarse(x)), self.coarse.doubt(x))

    def describe(self, names: Sequence[str]) -> Description:
        count = self.coarse.predict(np.zeros((1, len(names)))).shape[1]
        links = self.links.describe([*names, *(f"coarse {n + 1}" for n in range(count))])
        coarse = {
            "kind": "level",
            "lines": ["Coarser level"],
            "parts": [self.coarse.describe(names)],
        }
        return links | {"parts": [*links["parts"], coarse]}

    def _with_coarse(self, x: Array) -> Array:
        return np.concatenate([x, self.coarse.predict(x)], axis=1)
