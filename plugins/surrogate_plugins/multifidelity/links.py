"""The ways in which fine runs may stand on the prediction c of a coarser level."""

from collections.abc import Callable
from functools import partial
from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, Indices, LocalModel, Mask, Model, Samples
from surrogate_plugins.multifidelity.models import Link, Plane, Rescaled
from surrogate_plugins.multifidelity.trend import linear_trend

CONSTANT = "offset", "scale and offset", "constant ratio"
COARSE_INPUTS = 3  # the leading coordinates of a coarse field that a function of it reads
JOINT_ROWS = 1000  # of the coarser level, in a model of both
FEW_RUNS = 50  # which are held out singly, and not by folds
TREND_INPUTS = 50
LEAST_SIZE = 1e-4  # of the greatest, that c must keep from zero to be divided by


@final
@attrs.frozen(eq=False)
class Linker:
    """Fits links to the `fine` rows. Their models read u = [x, c]."""

    method: LocalModel
    fine: Samples
    coarser: Samples
    coarse: Array  # (n, m): c at the fine rows
    twins: Indices  # (n,): the row of `coarser` that has the same inputs, or -1
    below: Model  # which gives c

    def candidates(self) -> dict[str, Callable[[Context], Fit]]:
        """By name. Rows with positions are costly to fit, and get the main ones."""
        links: dict[str, Callable[[Context], Fit]] = {
            "offset": lambda _: self.constant(partial(self._regression, fits_slope=False)),
            "scale and offset": lambda _: self.constant(partial(self._regression, fits_slope=True)),
            "scaled difference": lambda context: self.difference(context, fits_slope=True),
        }
        if not self.fine.layout.positions:
            links["difference"] = lambda context: self.difference(context, fits_slope=False)
            links["function of the coarse outputs"] = self.function
            links["level as an input"] = self.joint
            if 3 < len(self.fine) <= FEW_RUNS and self.fine.x.shape[1] <= TREND_INPUTS:
                links["scale and trend"] = lambda _: self.constant(self._trend)
            if self._keeps_from_zero():
                links["constant ratio"] = lambda _: self.constant(self._mean_ratio)
                links["ratio"] = self.ratio
        return links

    def constant(self, link_for: Callable[[Array], Link]) -> Fit:
        """A link in closed form, from the rows' weights, with each run held out in turn."""
        weights, residuals = self.fine.weights, self.fine.y.copy()
        u = np.hstack([self.fine.x, self.coarse])
        for held in self._held_out_groups(self.fine.runs):
            residuals[held] -= link_for(weights * ~held).predict(u[held])
        return Fit(link_for(weights), residuals, np.ones(len(weights)))

    def difference(self, context: Context, fits_slope: bool) -> Fit:
        """y = ρ c + δ(x), after Kennedy and O'Hagan (2000)."""
        link = self._regression(self.fine.weights, fits_slope)
        rest = self.fine.replace(
            y=self.fine.y - link.predict(self.coarse),
            gradients=lambda old: old - link.slope * self.below.gradient(self.fine.x),
        )
        fit = Rescaled.fit(self.method, rest, context)
        tuned = fit.effective_parameters + fits_slope
        model = attrs.evolve(link, correction=fit.model)
        return attrs.evolve(fit, model=model, effective_parameters=tuned)

    def ratio(self, context: Context) -> Fit:
        """y = ρ(x) c, with both measured from the user's zero."""
        own, other = self._zeros
        sizes = self.coarse - other
        ratios = (self.fine.y - own) / sizes

        def quotient_rule(old: Array) -> Array:
            return (old - ratios[..., None] * self.below.gradient(self.fine.x)) / sizes[..., None]

        rows = self.fine.replace(y=ratios, gradients=quotient_rule)
        fit = Rescaled.fit(self.method, rows, context)
        model = Link(np.array([own]), 0.0, fit.model, base=-other, growth=1.0)
        return attrs.evolve(fit, model=model, residuals=fit.residuals * sizes)

    def function(self, context: Context) -> Fit:
        """y = ρ c + g(x, c), after Perdikaris et al. (2017)."""
        link, read = self._regression(self.fine.weights, True), self.coarse[:, :COARSE_INPUTS]
        rest = self.fine.replace(y=self.fine.y - link.predict(self.coarse))
        fit = Rescaled.fit(self.method, _with_inputs(rest, read), context)
        model = attrs.evolve(link, correction=fit.model)
        return attrs.evolve(fit, model=model, effective_parameters=fit.effective_parameters + 1)

    def joint(self, context: Context) -> Fit:
        """One model of both levels, with an indicator of the fine. Twins share their fold."""
        fine, count = self.fine, len(self.fine)
        kept = np.union1d(np.arange(len(self.coarser))[:JOINT_ROWS], self.twins[self.twins >= 0])
        other, has_twin = self.coarser.take(kept), self.twins >= 0
        folds, runs = other.folds.copy(), other.runs + fine.runs.max() + 1
        twins = np.searchsorted(kept, self.twins[has_twin])
        folds[twins], runs[twins] = fine.folds[has_twin], fine.runs[has_twin]
        both = Samples(
            np.vstack([fine.x, other.x]),
            np.vstack([fine.y, other.y]),
            np.append(fine.weights, other.weights),
            np.append(fine.folds, folds),
            np.unique(np.append(fine.runs, runs), return_inverse=True)[1],
            fine.layout,
        )
        order = context.rng().permutation(len(both))
        both = _with_inputs(both, 1.0 * (np.arange(len(both)) < count)[:, None])
        both = both.replace(gradients=_joint_gradients(fine, other)).take(order)
        fit = Rescaled.fit(self.method, both, context)
        model = fit.model
        assert isinstance(model, Rescaled)
        at_fine = attrs.evolve(
            model, gain=np.append(model.gain[:-1], 0), shift=np.append(model.shift[:-1], 1)
        )
        own = np.argsort(order)[:count]
        spread, tuned = fit.held_out_spread(both)[own], fit.effective_parameters * count / len(both)
        return Fit(at_fine, fit.residuals[own], spread, effective_parameters=tuned)

    def _regression(self, weights: Array, fits_slope: bool) -> Link:
        y, coarse = (np.average(each, 0, weights) for each in (self.fine.y, self.coarse))
        rises = self.coarse - coarse
        product, square = (weights @ np.vecdot(rises, each) for each in (self.fine.y - y, rises))
        slope = float(product / square) if fits_slope and square > 1e-24 * weights.sum() else 1.0
        return Link(y - slope * coarse, slope)

    def _trend(self, weights: Array) -> Link:
        x, coarse, y, weights = (
            each[weights > 0] for each in (self.fine.x, self.coarse, self.fine.y, weights)
        )
        slope, trend = linear_trend(x, coarse, y, weights)
        return Link(np.average(y - slope * coarse - x @ trend, 0, weights), slope, Plane(trend))

    def _mean_ratio(self, weights: Array) -> Link:
        own, other = self._zeros
        ratio = np.average((self.fine.y - own) / (self.coarse - other), 0, weights).item()
        return Link(np.array([own - ratio * other]), ratio)

    @property
    def _zeros(self) -> tuple[float, float]:
        return self.fine.layout.zero or 0.0, self.coarser.layout.zero or 0.0

    def _held_out_groups(self, runs: Indices) -> list[Mask]:
        labels = runs if len(np.unique(runs)) <= FEW_RUNS else self.fine.folds
        return [labels == each for each in np.unique(labels)]

    def _keeps_from_zero(self) -> bool:
        if (zero := self.coarser.layout.zero) is None:
            return False
        sizes = np.vstack([self.coarser.y, self.coarse]) - zero
        return bool((sizes * np.sign(sizes[0])).min() > LEAST_SIZE * np.abs(sizes).max())


def _joint_gradients(*levels: Samples) -> Array | None:
    """Of their rows in turn, and missing for the indicator."""
    if all(level.gradients is None for level in levels):
        return None
    parts = [np.full((*level.y.shape, level.x.shape[1] + 1), np.nan) for level in levels]
    for part, level in zip(parts, levels, strict=True):
        part[..., :-1] = np.nan if level.gradients is None else level.gradients
    return np.concatenate(parts)


def _with_inputs(samples: Samples, columns: Array) -> Samples:
    layout, count = samples.layout, columns.shape[1]
    origin = np.append(layout.origin, layout.origin.max() + 1 + np.arange(count))
    layout = attrs.evolve(layout, origin=origin, span=np.append(layout.span, np.ones(count)))
    return samples.replace(x=np.hstack([samples.x, columns]), layout=layout)
