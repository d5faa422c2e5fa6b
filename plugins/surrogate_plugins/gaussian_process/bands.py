"""Kernels of their own for the outputs that the shared one serves badly."""

import numpy as np

from surrogate import Context, Indices
from surrogate_plugins.gaussian_process.stages import LEAST_ROWS
from surrogate_plugins.gaussian_process.tuning import BRIEF, KernelFit, evaluate, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

BANDS = 3
GAIN = 0.05
Band = tuple[Indices, KernelFit]


def split(shared: KernelFit, whole: TuningSet, separate: bool, context: Context) -> list[Band]:
    """The columns of each band, and its kernel. `whole` has all outputs on the tuning rows.

    Outputs that are `separate` quantities are tried one by one. Modes are tried in runs that
    have equal shares of the error.
    """
    width = whole.y.shape[1]
    if width == 1 or len(whole) < LEAST_ROWS:
        return [(np.arange(width), shared)]

    def specialise(columns: Indices) -> KernelFit | None:
        data = shared.data.with_outputs(whole, lambda y: y[..., columns]).sketched()
        before = evaluate(shared.kernel, data, context, shared.effective_parameters)
        target = before.aic - GAIN * len(data)
        after = tune(before.kernel, data, context, BRIEF, rival=target)
        # The last modes of few runs look like noise, yet the shared kernel interpolates them well.
        is_likelier = separate and after.aic < target
        if not (is_likelier or after.improves_on(before, GAIN, sigmas=0 if separate else 2)):
            return None
        return tune(after.kernel, data, context)

    labels = np.arange(width)
    if not separate:
        everything = evaluate(shared.kernel, shared.data.with_outputs(whole), context)
        errors = np.sum(everything.held_out[0] ** 2, axis=0) + 1e-300
        labels = (BANDS * (np.cumsum(errors) - errors / 2) / errors.sum()).astype(int)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    pairs = list(zip(groups, context.map(specialise, groups), strict=True))
    bands: list[Band] = [(columns, tuned) for columns, tuned in pairs if tuned is not None]
    if rest := [columns for columns, tuned in pairs if tuned is None]:
        bands.append((np.concatenate(rest), shared))
    return bands
