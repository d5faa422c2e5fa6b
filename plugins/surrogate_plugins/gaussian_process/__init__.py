"""Gaussian processes, and the input warps that their likelihood learns."""

from surrogate import hookimpl
from surrogate_plugins.gaussian_process.committee import Committee
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.output_warp import OutputWarp
from surrogate_plugins.gaussian_process.posterior import Expansion, Posterior
from surrogate_plugins.gaussian_process.problem import Problem
from surrogate_plugins.gaussian_process.process import Draft, GaussianProcess
from surrogate_plugins.gaussian_process.spread import Neighbours
from surrogate_plugins.gaussian_process.warp import Warp
from surrogate_plugins.gaussian_process.warped import Warped, WarpedInputs, WarpedOutputs

__all__ = ["GaussianProcess", "Warped"]


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {
        "gaussian_process": GaussianProcess,
        "gaussian_process.committee": Committee,
        "gaussian_process.draft": Draft,
        "gaussian_process.problem": Problem,
        "gaussian_process.posterior": Posterior,
        "gaussian_process.expansion": Expansion,
        "gaussian_process.kernel": Kernel,
        "gaussian_process.neighbours": Neighbours,
        "warped": Warped,
        "warped.inputs": WarpedInputs,
        "warped.outputs": WarpedOutputs,
        "warped.output_warp": OutputWarp,
        "warped.warp": Warp,
    }
