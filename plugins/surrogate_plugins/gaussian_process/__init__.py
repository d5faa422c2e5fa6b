"""Gaussian processes, which also learn the warps of the plugin `warped`."""

import numpy as np

from surrogate import Migration, Model, ModelAverage, added, hookimpl, renamed
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.posterior import Expansion, PosteriorMean
from surrogate_plugins.gaussian_process.process import GaussianProcess
from surrogate_plugins.gaussian_process.search import KernelSearch
from surrogate_plugins.gaussian_process.spread import LocalSpread
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import Warped

__all__ = ["GaussianProcess", "Warped"]


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {
        "gaussian_process": GaussianProcess,
        "gaussian_process.draft": KernelSearch,
        "gaussian_process.problem": TuningSet,
        "gaussian_process.posterior": PosteriorMean,
        "gaussian_process.expansion": Expansion,
        "gaussian_process.kernel": Kernel,
        "gaussian_process.neighbours": LocalSpread,
    }


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {
        "gaussian_process.committee": [lambda fields: _average(fields["members"])],
        "gaussian_process.draft": [
            renamed(problem="data", freedom="effective_parameters"),
            added(output_warp=None),
            added(outliers=np.zeros(0, np.intp), restarts=0),
        ],
        "gaussian_process.problem": [
            renamed(slack="outlier_noise"),
            added(gradients=None),
            added(given=0),
        ],
        "gaussian_process.posterior": [added(gaps=np.zeros((0, 4)))],
        "gaussian_process.expansion": [added(edge=0.55, secant=0.1), added(slope_weights=None)],
        "gaussian_process.kernel": [
            renamed(log_reaches="log_oblique_rates"),
            added(jitter=1e-12, jitter_per_row=1e-14),
            added(log_gradient_noise=np.zeros(0)),
        ],
        "gaussian_process.neighbours": [
            added(nearest=20, exponent=0.8, jitter=1e-10, tie_break=1e-3)
        ],
    }


def _average(members: tuple[Model, ...]) -> ModelAverage:
    weights = np.full(len(members), 1 / len(members))
    heading = f"Mean of {len(members)} kernels, such as"
    return ModelAverage(members, weights[:, None], weights, "committee", heading, described=1)
