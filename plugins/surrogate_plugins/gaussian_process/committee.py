"""The mean of several processes, for rows too few to settle the kernel."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Fit, Indices, Model

LENIENCY = 0.25


@final
@attrs.frozen(eq=False)
class Committee(Model):
    members: tuple[Model, ...]

    def predict(self, x: Array) -> Array:
        return _mean([member.predict(x) for member in self.members])

    def gradient(self, x: Array) -> Array:
        return _mean([member.gradient(x) for member in self.members])

    def spread(self, x: Array) -> Array:
        return _mean([member.spread(x) for member in self.members])

    def describe(self, names: Sequence[str]) -> Description:
        lines = [f"Mean of {len(self.members)} kernels, such as"]
        return {"kind": "committee", "lines": lines, "parts": [self.members[0].describe(names)]}


def convene(whole: Fit, by_fold: dict[int, Fit], folds: Indices) -> Fit:
    """Each row is judged by the member whose kernel was tuned without that row's fold."""
    residuals = np.empty_like(whole.residuals)
    members = (whole, *by_fold.values())
    for fold, fit in by_fold.items():
        residuals[folds == fold] = fit.residuals[folds == fold]
    # Those kernels are worse than the mean of all six, and the whole one's residuals flatter it.
    strict, flattered = (np.linalg.norm(r, axis=1).mean() for r in (residuals, whole.residuals))
    residuals *= min(flattered / (strict + 1e-300), 1) ** LENIENCY
    spread = _mean([fit.spread for fit in members if fit.spread is not None])
    return Fit(Committee(tuple(fit.model for fit in members)), residuals, spread)


def _mean(arrays: Sequence[Array]) -> Array:
    mean: Array = sum(arrays[1:], arrays[0]) / len(arrays)
    return mean
