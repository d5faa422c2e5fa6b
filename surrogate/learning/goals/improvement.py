"""The expected improvement on a run under constraints, and where it is greatest."""

from typing import Self, final

import attrs
import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.learning import sampling
from surrogate.learning.axes import Axis
from surrogate.learning.goals.base import Evidence
from surrogate.learning.goals.kriging import MOST_RUNS, Kriging

CANDIDATES, POPULATION, GENERATIONS = 512, 48, 12
MARGINS = (0.0, 1.0, 2.0)  # on the constraints, in standard deviations
DIFFERENCE = 1e-4  # of the box, for slopes
LOCAL_DOUBT = 0.5  # near a good run, a step is to exploit more than to explore
AMBITION = 0.1  # of the costs' deviation: by which a look everywhere is to beat the pending runs
APART = 0.08  # from a pending run, of its distance from those that have ended
HOPELESS = -1e30


@final
@attrs.frozen(eq=False)
class Improvement:
    """E[max(best − cost, 0)] × P(feasible) × P(the run succeeds), within a box of the unit cube."""

    evidence: Evidence
    usable: Mask  # (n,): the runs that gave every term
    cost: Kriging
    limits: tuple[Kriging, ...]  # each must not exceed 0
    best: float  # the cost to beat; infinite while no run is feasible
    centre: Array  # (d,)
    box: Array  # (2, d)
    is_local: bool
    taken: tuple[Array, Array] | None = None  # the pending runs' features, and radii around them

    @classmethod
    def everywhere(cls, evidence: Evidence, terms: Array, ranking: Indices) -> Self:
        rest = evidence.rng.permutation(np.setdiff1d(range(len(terms)), ranking[: MOST_RUNS // 4]))
        order = np.r_[ranking[: MOST_RUNS // 4], rest]
        box = np.outer([0.0, 1.0], np.ones(len(evidence.bounds)))
        return cls._of(evidence, terms, order, MOST_RUNS, box, is_local=False)

    @classmethod
    def around(cls, evidence: Evidence, terms: Array, row: int) -> Self:
        """The box reaches as far as the nearer neighbours, so it shrinks as the runs close in."""
        bounds, centre = evidence.bounds, evidence.points[row]
        x = bounds.features(evidence.points)
        distances = np.linalg.norm(x - x[row], axis=1)
        order = np.argsort(np.where(np.arange(len(x)) == row, -1, distances), kind="stable")
        radius = distances[order[: bounds.freedom + 3]].max() / np.sqrt(bounds.freedom)
        reach = np.array([_reach(*each, radius) for each in zip(bounds.axes, centre, strict=True)])
        box = np.clip([centre - reach, centre + reach], 0, 1)
        most = min(6 * bounds.freedom + 4, MOST_RUNS)
        return cls._of(evidence, terms, order, most, box, is_local=True)

    @classmethod
    def _of(
        cls, evidence: Evidence, terms: Array, order: Indices, most: int, box: Array, is_local: bool
    ) -> Self:
        """From the `most` first runs in that order. The very first is the one to beat."""
        x, known = evidence.bounds.features(evidence.points), np.isfinite(terms)

        def fitted(column: int) -> Kriging:
            rows = order[known[order, column]][:most]
            y, limit = terms[rows, column, None], 0.0 if column else None
            return Kriging.likeliest(x[rows], y, limit, evidence.bounds.zeros)

        cost, *limits = map(fitted, range(terms.shape[1]))
        first, usable = order[0], np.asarray(known.all(axis=1))
        is_feasible = usable[first] and evidence.eligible[first] and np.all(terms[first, 1:] <= 0)
        best = terms[first, 0] if is_feasible else np.inf
        centre = evidence.points[first].clip(*box)
        return cls(evidence, usable, cost, tuple(limits), best, centre, box, is_local)

    def greatest(self, pending: Array) -> tuple[Array, float]:
        """The point, and its expected improvement in the cost's unit."""
        this, (low, high) = self._believing(pending), self.box
        rng, width = self.evidence.rng, len(low)
        pulls = np.geomspace(1e-2, 4, CANDIDATES).clip(max=1)[:, None]
        points = self.centre + pulls * (rng.uniform(low, high, (CANDIDATES, width)) - self.centre)
        if self.evidence.bounds.conditions:
            permitted = sampling.scatter(self.evidence.bounds, POPULATION, rng)
            points = np.vstack([points, permitted.clip(low, high)])
        found = optimize.differential_evolution(
            lambda columns: -this._logs(columns.T),
            self.box.T,
            init=points[np.argsort(-this._logs(points))[:POPULATION]],
            maxiter=GENERATIONS,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        ).x
        points = np.array([*this._polished(self.evidence.bounds.snapped(found[None])[0]), found])
        logs = this._logs(points)
        point = self.evidence.bounds.snapped(points)[np.argmax(logs)]
        if np.isinf(this.best):
            return point, np.inf
        warp = self.cost.warp
        return point, float(this.best - warp.inverse(warp(this.best) - np.exp(logs.max())))

    def _believing(self, pending: Array) -> Self:
        """With the pending runs taken to come out as predicted, and some room kept around them.

        Without that room, a process that is sure of its optimum would spend a whole batch there.
        """
        if not len(pending):
            return self
        x = self.evidence.bounds.features(pending)
        counts = np.all((self.box[0] <= pending) & (pending <= self.box[1]), axis=1)
        for limit in self.limits:
            counts &= limit.mean(x)[:, 0] <= limit.warp(0.0)
        best = self.cost.warp.inverse(self.cost.mean(x)[counts]).min(initial=self.best)
        limits = tuple(limit.believing(x) for limit in self.limits)
        radii = APART * cdist(x, self.evidence.bounds.features(self.evidence.points)).min(axis=1)
        cost = self.cost.believing(x)
        return attrs.evolve(self, cost=cost, limits=limits, best=best, taken=(x, radii))

    def _logs(self, points: Array) -> Array:
        """(p,): the logarithm of the improvement; without a feasible run, of the chance of one."""
        bounds = self.evidence.bounds
        x = bounds.features(points := bounds.snapped(points))
        logs = np.log(sampling.safety(self.evidence.points, self.usable, points))[:, None]
        for limit in self.limits:
            mean, deviation = limit.predict(x)
            logs += special.log_ndtr((limit.warp(0.0) - mean) / np.hypot(deviation, limit.noise))
        if np.isfinite(self.best):
            mean, deviation = self.cost.predict(x)
            lead = self.cost.warp(self.best) - mean
            if self.taken and not self.is_local:
                lead -= AMBITION * self.cost.z.std()
            logs += _log_shortfall(lead, deviation * (LOCAL_DOUBT if self.is_local else 1))
        allowed = bounds.permits(points)
        if self.taken:
            allowed &= np.all(cdist(x, self.taken[0]) > self.taken[1], axis=1)
        return np.where(allowed, np.maximum(logs[:, 0], HOPELESS), 2 * HOPELESS)

    def _polished(self, start: Array) -> list[Array]:
        """The least predicted cost under each margin, by SLSQP on the continuous inputs.

        Where constraints meet, the improvement is a ridge too narrow for a random search.
        """
        bounds, (low, high) = self.evidence.bounds, self.box
        free = (high > low) & [not axis.is_discrete for axis in bounds.axes]
        if not free.any():
            return []
        processes, span = (self.cost, *self.limits), (high - low)[free]
        stencil = DIFFERENCE * np.vstack(
            [np.zeros(len(span)), np.eye(len(span)), -np.eye(len(span))]
        )
        zeros = np.array(
            [each.warp(0.0) if k else each.offset[0] for k, each in enumerate(processes)]
        )
        units = np.array([each.z.std() or 1 for each in processes])
        memory: dict[bytes, tuple[Array, Array]] = {}

        def placed(t: Array) -> Array:
            points = np.tile(start, (len(t), 1))
            points[:, free] = low[free] + t * span
            return points

        def terms(t: Array) -> tuple[Array, Array]:
            if t.tobytes() not in memory:
                x = bounds.features(placed(t + stencil))
                z = (np.hstack([each.mean(x) for each in processes]) - zeros) / units
                ahead, behind = np.split(z[1:], 2)
                memory[t.tobytes()] = z[0], (ahead - behind).T / (2 * DIFFERENCE)
            return memory[t.tobytes()]

        t, found = (start - low)[free] / span, [start]
        for margin in MARGINS[: 1 + 2 * bool(self.limits)]:
            x = bounds.features(found[-1][None])
            errors = [np.hypot(each.predict(x)[1], each.noise).item() for each in processes]
            slack = margin * np.array(errors) / units
            t = optimize.minimize(
                lambda t: (terms(t)[0][0], terms(t)[1][0].copy()),
                t,
                method="SLSQP",
                jac=True,
                bounds=[(0, 1)] * len(t),
                constraints={
                    "type": "ineq",
                    "fun": lambda t, slack=slack: -(terms(t)[0] + slack)[1:],
                    "jac": lambda t: -terms(t)[1][1:],
                },
                options={"maxiter": 20, "ftol": 1e-8},
            ).x.clip(0, 1)
            found.append(placed(t[None].round(10))[0])  # so that it lands on a bound exactly
        return found[1:]


def _reach(axis: Axis, level: float, radius: float) -> float:
    """A category stays as it is, and any other discrete input can take its next values."""
    if axis.labels or not axis.is_discrete:
        return 0 if axis.labels else radius
    if axis.choices:
        return max(radius, 1 / len(axis.choices))
    below, here = axis.level(axis.value(np.array([level])) + np.array([-1, 0])).tolist()
    return max(radius, float(here - below))


def _log_shortfall(lead: Array, deviation: Array) -> Array:
    """log E[max(N(lead, deviation²), 0)], also where that underflows (Ament and others, 2023)."""
    t = np.clip(lead / deviation, -1e6, 1e100)
    tail, body = np.minimum(t, 0), np.maximum(t, 0)
    mills = np.sqrt(np.pi / 2) * special.erfcx(-tail / np.sqrt(2))
    below = np.log(np.maximum(1 + tail * mills, 1e-13) / np.sqrt(2 * np.pi)) - tail**2 / 2
    above = np.log(np.exp(-(body**2) / 2) / np.sqrt(2 * np.pi) + body * special.ndtr(body))
    logs: Array = np.log(deviation) + np.where(t < 0, below, above)
    return logs
