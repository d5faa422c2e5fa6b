"""Which runs, inputs and quantities of a comparison are worth showing."""

import numpy as np

from surrogate.analysis.comparison import Comparison, known_mean, ratio
from surrogate.core.arrays import Indices, Mask
from surrogate.encoding.outputs import Quantity


def inputs_by_contrast(runs: Comparison) -> Indices:
    """First those whose fifths differ most in their mean error."""
    excess = np.nan_to_num(runs.relative_errors - known_mean(runs.relative_errors))
    fifths = np.argsort(np.argsort(runs.table, 0), 0) * 5 // len(runs)
    contrast = sum((excess @ (fifths == fifth)) ** 2 for fifth in range(5))
    codec = runs.emulator.inputs
    return np.argsort(-contrast * (codec.high > codec.low), kind="stable")


def least_accurate(runs: Comparison, count: int) -> Indices:
    """The runs of largest `relative_errors`."""
    order = np.argsort(-runs.relative_errors, kind="stable")[:count]
    return order[~np.isnan(runs.relative_errors[order])]


def telling_runs(runs: Comparison, quantity: Quantity, among: Mask | bool = True) -> dict[str, int]:
    """The "typical" run, whose RMS error is nearest the median, and the "worst", which has
    the largest error in any value of a quantity.
    """
    errors = runs.errors[quantity]
    if not len(usable := np.flatnonzero(among & (errors.counts > 0))):
        return {}
    squares = ratio(errors.squares, errors.counts)
    fair = squares[: runs.fair] if errors.counts[: runs.fair].any() else squares
    gaps = np.abs(squares[usable] - np.nanquantile(fair, 0.5, method="lower"))
    typical, worst = usable[[gaps.argmin(), errors.largest[usable].argmax()]].tolist()
    return {"typical": typical, "worst": worst}


def most_missed(runs: Comparison, run: int) -> Quantity:
    """That with the run's largest error in any value, as a share of the spread."""
    varying = (q for q, e in runs.errors.items() if runs.deviations[q] and e.counts[run])
    return max(varying, key=lambda q: runs.errors[q].largest[run] / runs.deviations[q])
