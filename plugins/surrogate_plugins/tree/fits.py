"""Fits of leaves and of forks, with residuals and spreads that are held out."""

from typing import cast, final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, Gate, LocalModel, Samples, beats, optimism
from surrogate_plugins.tree.children import (
    Child,
    routed_errors,
    weighted_rows,
)
from surrogate_plugins.tree.model import (
    NEGLIGIBLE_PROBABILITY,
    Fork,
    Leaf,
    SplitRecord,
    Tree,
    smoothstep,
)

ROUNDING = 1e-14  # an exact leaf errs by this much, as the error model assumes
MARGIN = 0.02  # of a leaf's box
BLENDED_ROWS = (0.003, 0.01, 0.03, 0.1, 0.3)  # the shares of rows that a blend may cover


@final
@attrs.frozen(eq=False)
class Split:
    """A gate, how it shares a node's rows, and how it would route each if that were held out."""

    gate: Gate
    shares: Array  # (2, n)
    log_odds: Array  # (n,), held out
    error_probability: Array  # (n,), held out: that the gate misroutes each row

    def part(self, samples: Samples, side: int) -> Samples:
        """The rows of one child: by their `shares`, and by the gate beyond those in memory."""
        rows, gate = weighted_rows(samples.in_memory(), self.shares[side]), self.gate
        if samples.overflow is None:
            return rows
        routed = samples.transform(lambda chunk: chunk.take((gate.log_odds(chunk.x) > 0) == side))
        return rows.evolve(overflow=routed.overflow)


def sigma(fit: Fit, samples: Samples) -> float:
    """The held-out RMS error, with what compression left out, over the outputs' deviation."""
    return float(
        np.sqrt(fit.error(samples) * optimism(fit, samples) ** 2 + samples.layout.left_out)
    )


def fit_leaf(model: LocalModel, samples: Samples, context: Context, *, own_box: bool) -> Fit:
    """Fit a local model; with `own_box`, to inputs that are stretched to fill the unit box."""
    origin, zoom = np.zeros(samples.x.shape[1]), np.ones(samples.x.shape[1])
    if own_box:
        origin, extent = samples.x.min(axis=0), np.ptp(samples.x, axis=0)
        zoom = 1 / np.where(extent > 1e-12, extent, 1)
        layout = attrs.evolve(samples.layout, span=samples.layout.span / zoom)
        samples = samples.transform(
            lambda rows: rows.replace(
                x=(rows.x - origin) * zoom, gradients=lambda old: old / zoom, layout=layout
            )
        )
    fit = model.fit(samples, context)
    squares, spread = np.sum(fit.residuals**2, axis=1), fit.held_out_spread(samples)
    scale, held_out_scales = _root_mean((squares + ROUNDING**2) / spread**2, samples.weights)
    variance = float(np.average(squares, weights=samples.weights)) / samples.y.shape[1]
    margin = MARGIN if own_box else np.inf  # the error model widens outside the root's box
    leaf = Leaf(fit.model, origin, zoom, scale, variance, len(samples), sigma(fit, samples), margin)
    return attrs.evolve(fit, model=leaf, spread=held_out_scales * spread)


def _root_mean(squares: Array, weights: Array) -> tuple[float, Array]:
    """√(Σ w s / Σ w) of the `squares` s: over all rows, and over all but each one in turn."""
    total, mass = weights @ squares, weights.sum()
    others = np.maximum(total - weights * squares, 0) / np.maximum(mass - weights, 1e-12 * mass)
    return float(np.sqrt(total / mass)) + ROUNDING, np.sqrt(others) + ROUNDING


def join(
    split: Split, low: Fit, high: Fit, record: SplitRecord, samples: Samples, blend: bool | None
) -> Fit:
    """The fit of a fork, from those of its sides. Rows go where the held-out gate sends them."""
    children = Child(low, split.shares[0] > 0), Child(high, split.shares[1] > 0)
    z, is_high = split.log_odds, split.log_odds > 0
    may_blend = not low.projects if blend is None else blend
    widths = np.quantile(np.abs(z), BLENDED_ROWS).tolist() if may_blend else [0.0]
    near = (np.abs(z) < max(widths)) | (split.error_probability > 0)
    below = children[0].residuals(samples, near | ~is_high)
    gap = children[1].residuals(samples, near | is_high) - below

    def residuals(width: float) -> Array:
        return below + smoothstep(z, width)[:, None] * gap

    def squares(width: float) -> Array:
        total: Array = np.square(residuals(width)).sum(axis=1)
        return total

    width = 0.0
    if may_blend:
        width = min(widths, key=lambda each: float(samples.weights @ squares(each)))
        # The errors are not squared, so that an average across a jump does not win.
        if not (blend or beats(np.sqrt(squares(width)), np.sqrt(squares(0.0)), samples.weights)):
            width = 0.0

    spreads = children[0].spread(samples, ~is_high), children[1].spread(samples, is_high)
    own = np.where(is_high, spreads[1], spreads[0])
    spread = np.sqrt(own**2 + split.error_probability * np.einsum("nm,nm->n", gap, gap))
    losses = routed_errors(children, is_high, samples) if low.projects else None
    sides = cast(Tree, low.model), cast(Tree, high.model)
    fork = Fork(split.gate, *sides, width, record, NEGLIGIBLE_PROBABILITY)
    return Fit(
        fork,
        residuals(width),
        spread,
        losses,
        projects=low.projects,
        effective_parameters=low.effective_parameters + high.effective_parameters + low.projects,
        training_share=max(low.training_share, high.training_share),
    )
