"""A fitted tree: a leaf, or a fork with a tree on either side."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate import Array, Description, Gate, Indices, Mask, Model, Subspace, is_traced
from surrogate_plugins.tree.printout import Outline

Scalar = TypeVar("Scalar", bound=np.generic)
NEGLIGIBLE_PROBABILITY = 1e-3  # of misrouting: below it, the other side need not be evaluated


def sigmoid(z: Array) -> Array:
    probability: Array = 0.5 + 0.5 * np.tanh(0.5 * z)
    return probability


def smoothstep(z: Array, half_width: float) -> Array:
    """The high side's weight: 3 t² - 2 t³ with t = (1 + z / half_width) / 2 in [0, 1].

    Unlike the sigmoid it attains 0 and 1, so that most rows need one leaf only.
    """
    if not half_width:
        return (z > 0).astype(float)
    t = np.clip(0.5 + 0.5 * z / half_width, 0, 1)
    return t * t * (3 - 2 * t)


def error_probability(z: Array, negligible: float = NEGLIGIBLE_PROBABILITY) -> Array:
    """max(σ(-|z|) - negligible, 0): that a gate of calibrated log-odds z picks the wrong side."""
    return (sigmoid(-np.abs(z)) - negligible).clip(0)


@final
@attrs.frozen(eq=False)
class Leaf(Model):
    """A local model, fitted in a unit box of its own: u = (x - origin) zoom."""

    model: Model
    origin: Array  # (d,)
    zoom: Array  # (d,)
    error_scale: float  # the held-out error that one unit of the model's spread stands for
    variance: float  # held out, per output
    rows: int
    sigma: float
    margin: float  # around its box, beyond which a model is taken to go on in a straight line

    def predict(self, x: Array) -> Array:
        return self.model.predict(self._inside(x))

    def gradient(self, x: Array) -> Array:
        return self.model.gradient(self._inside(x)) * self.zoom

    def spread(self, x: Array) -> Array:
        u = self._inside(x)
        spread: Array = np.hypot(self.error_scale * self.model.spread(u), self._lost_bend(u))
        return spread

    def doubt(self, x: Array) -> Array:
        u = self._inside(x)
        return np.hypot(self.model.doubt(u), self._lost_bend(u))

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        return self.model.log_density(self._inside(x), y, self.variance)

    def subspaces(self) -> Sequence[Subspace]:
        return self.model.subspaces()

    def locate(self, x: Array) -> Indices:
        return self.model.locate(self._inside(x))

    def leaf_probabilities(self, x: Array) -> Array:
        return np.ones((len(x), 1))

    def describe(self, names: Sequence[str]) -> Description:
        return self.add_to(Outline(names), None).description()

    def add_to(self, outline: Outline, parent: int | None) -> Outline:
        outline.add_leaf(parent, self.rows, self.sigma, self.model)
        return outline

    def _lost_bend(self, u: Array) -> Array:
        """(n,): ‖f(p) − 2 f(p − δ) + f(p − 2 δ)‖ / 2, a step δ beyond the margin's point p."""
        edge, bend = u.clip(-self.margin, 1 + self.margin), np.zeros(len(u))
        if (rows := (u != edge).any(axis=1)).any():
            steps = (u - edge)[rows].clip(-0.5, 0.5)
            first, second, third = (self.model.predict(edge[rows] - k * steps) for k in range(3))
            bend[rows] = np.linalg.norm((first + third) / 2 - second, axis=1)
        return bend

    def _inside(self, x: Array) -> Array:
        return (x - self.origin) * self.zoom


@final
@attrs.frozen(eq=False)
class SplitRecord:
    """What a split found and achieved when it was made."""

    rows: int
    sigma: float  # before the split
    sigma_ratio: float  # after it, over before
    mcr: float
    mcr_bound: float
    input_weights: Array  # (d,), summing to 1
    start: str


@final
@attrs.frozen(eq=False)
class Fork(Model):
    """Sends a row to `high` where the gate's log-odds are positive, and blends near 0."""

    gate: Gate
    low: "Tree"
    high: "Tree"
    half_width: float  # of the blend, in log-odds
    record: SplitRecord
    negligible_probability: float  # of misrouting

    def predict(self, x: Array) -> Array:
        z = self.gate.log_odds(x)
        if not self.half_width:
            return _route(z > 0, x, self.low.predict, self.high.predict)
        return _blend(smoothstep(z, self.half_width), x, self.low.predict, self.high.predict)

    def gradient(self, x: Array) -> Array:
        z = self.gate.log_odds(x)
        slopes = _blend(smoothstep(z, self.half_width), x, self.low.gradient, self.high.gradient)
        if (near := np.abs(z) < self.half_width).any():
            steepness = 0.75 * (1 - (z[near] / self.half_width) ** 2) / self.half_width
            turn = steepness[:, None] * self.gate.gradient(x[near])
            slopes[near] += self._gap(x[near])[:, :, None] * turn[:, None]
        return slopes

    def spread(self, x: Array) -> Array:
        """√(s² + p ‖high - low‖²), with s the chosen side's spread and p = P(wrong side)."""
        return self._with_misrouting(x, self.low.spread, self.high.spread)

    def doubt(self, x: Array) -> Array:
        return self._with_misrouting(x, self.low.doubt, self.high.doubt)

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """log Σ P(leaf | x) P(y | leaf, x), as on the slide "Probabilistic Formulation"."""
        z = self.gate.calibrated_log_odds(x)
        low = self.low.log_density(x, y, variance) - np.logaddexp(0, z)
        high = self.high.log_density(x, y, variance) - np.logaddexp(0, -z)
        density: Array = np.logaddexp(low, high)
        return density

    def leaf_probabilities(self, x: Array) -> Array:
        """(n, d) -> (n, leaves): P(leaf | x), with the low side's leaves first."""
        high = sigmoid(self.gate.calibrated_log_odds(x))[:, None]
        return np.hstack(
            [(1 - high) * self.low.leaf_probabilities(x), high * self.high.leaf_probabilities(x)]
        )

    def subspaces(self) -> Sequence[Subspace]:
        return self._subspaces

    def locate(self, x: Array) -> Indices:
        if not self._subspaces:
            return super().locate(x)
        first = len(self.low.subspaces()) or 1
        high = self.gate.log_odds(x) > 0
        return _route(high, x, self.low.locate, self.high.locate) + first * high

    def describe(self, names: Sequence[str]) -> Description:
        return self.add_to(Outline(names), None).description()

    def add_to(self, outline: Outline, parent: int | None) -> Outline:
        """Add this node to the outline, and then all below it."""
        number = outline.add_fork(parent, attrs.asdict(self.record), self.gate, self.half_width > 0)
        return self.high.add_to(self.low.add_to(outline, number), number)

    @cached_property
    def _subspaces(self) -> tuple[Subspace, ...]:
        low, high = self.low.subspaces(), self.high.subspaces()
        if bool(low) == bool(high):
            return (*low, *high)
        outputs = len((low or high)[0].mean)
        whole = (Subspace(np.zeros(outputs), np.eye(outputs)),)
        return (*(low or whole), *(high or whole))

    def _with_misrouting(
        self, x: Array, low: Callable[[Array], Array], high: Callable[[Array], Array]
    ) -> Array:
        variance = _route(self.gate.log_odds(x) > 0, x, low, high) ** 2
        p = error_probability(self.gate.calibrated_log_odds(x), self.negligible_probability)
        if (near := p > 0).any():
            variance[near] += p[near] * np.sum(self._gap(x[near]) ** 2, axis=1)
        return np.sqrt(variance)

    def _gap(self, x: Array) -> Array:
        return self.high.predict(x) - self.low.predict(x)


Tree: TypeAlias = Leaf | Fork


def _route(
    is_high: Mask,
    x: Array,
    low: Callable[[Array], NDArray[Scalar]],
    high: Callable[[Array], NDArray[Scalar]],
) -> NDArray[Scalar]:
    """Apply to each row the function of its side."""
    if is_traced(x):
        return np.where(is_high, high(x), low(x))
    count = np.count_nonzero(is_high)
    if count in (0, len(x)):
        return high(x) if count else low(x)
    above = high(x[is_high])
    values = np.empty((len(x), *above.shape[1:]), above.dtype)
    values[is_high], values[~is_high] = above, low(x[~is_high])
    return values


def _blend(
    share: Array, x: Array, low: Callable[[Array], Array], high: Callable[[Array], Array]
) -> Array:
    """(1 - share) low(x) + share high(x), each applied only to the rows where it counts."""
    needs_low, needs_high = share < 1, share > 0
    if is_traced(x):
        above = np.where(needs_high, high(x) * share, 0)
        return above + np.where(needs_low, low(x) * (1 - share), 0)
    if not (needs_low.any() and needs_high.any()):
        return high(x) if needs_high.any() else low(x)
    above = high(x[needs_high])
    values = np.zeros((len(x), *above.shape[1:]))
    values[needs_high] = (above.T * share[needs_high]).T
    values[needs_low] += (low(x[needs_low]).T * (1 - share[needs_low])).T
    return values
