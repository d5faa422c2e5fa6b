"""How much more an optimum errs than a typical input, for which the intervals are made."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.part import Part
from surrogate.emulator.pointwise import Pointwise
from surrogate.validation.marginals import Marginals

CORNER = 3.0  # the remoteness of a corner, for uniform runs of many inputs
COLUMNS = 256  # of a field, on which its noise is judged


@final
@attrs.frozen(eq=False)
class Caution:
    """A factor on the margins of one submodel's outputs: √(noise + (1 − noise) remoteness²).

    An optimum is drawn to the edge of the runs, and there to where the model flatters it. The
    remoteness is (1 + Σ z²) / (1 + d) in standardised inputs z: a linear fit's leverage over its
    mean. It grows as a missed curvature does. Noise is the same everywhere, so it takes no factor.
    """

    marginals: Marginals
    centre: Array  # (d,), in the unit box
    weights: Array  # (d,): 1 / variance; 0 for categories and constants
    noise: float  # the share of the held-out squared error that stays at the fitted runs

    @classmethod
    def of(cls, part: Part) -> Self:
        marginals, examples = part.validation.region.marginals, part.validation.examples
        u = marginals.to_unit(examples.table[: examples.random])
        counts = (np.ptp(u, axis=0) > 0) & [not labels for labels in part.inputs.categories]
        weights = 1 / np.where(counts, u.var(axis=0), np.inf)
        return cls(marginals, u.mean(axis=0), weights, _noise_share(part))

    def __call__(self, table: Array) -> Array:
        """(n,), from 1 to CORNER."""
        squares = (self.marginals.to_unit(table) - self.centre) ** 2 @ self.weights
        remoteness = np.clip((1 + squares) / (1 + np.count_nonzero(self.weights)), 1, CORNER)
        factors: Array = np.sqrt(1 + (1 - self.noise) * (remoteness**2 - 1))
        return factors


def _noise_share(part: Part) -> float:
    part = part.model.submodel if isinstance(part, Pointwise) else part
    columns = np.arange(0, len(part.columns), len(part.columns) // COLUMNS + 1)
    held = part.held_out()
    fitted, unseen = (
        np.nansum((each.values(columns) - held.true(columns)) ** 2)
        for each in (part.at(held.table, 1), held)
    )
    return float(fitted / unseen) if fitted < unseen else 1.0
