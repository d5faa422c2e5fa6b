"""The report's plots. Each draws on `ax`, or on a new figure, and returns the axes.

`model` is a fitted `Surrogate`, or a `Study` of one, which adds test runs or a mesh and shares
work between plots. `output` is the name or number of a scalar or a whole field, by default
the first.
"""

from surrogate.analysis.study import Study
from surrogate.plots.accuracy import (
    calibration,
    coverage,
    errors,
    predicted_vs_true,
    run_errors,
    worst_runs,
)
from surrogate.plots.decisions import front, posterior
from surrogate.plots.fields import contours, error_map, mode, worst_field
from surrogate.plots.influence import main_effect, sobol
from surrogate.plots.structure import index_set, tree

__all__ = [
    "Study", "calibration", "contours", "coverage", "error_map", "errors", "front", "index_set",
    "main_effect", "mode", "posterior", "predicted_vs_true", "run_errors", "sobol", "tree",
    "worst_field", "worst_runs",
]  # fmt: skip
