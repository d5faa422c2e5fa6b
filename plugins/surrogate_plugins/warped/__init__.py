"""Monotone maps of single inputs and outputs, and any local model in the mapped variables."""

from surrogate import Migration, added, hookimpl, renamed
from surrogate_plugins.warped.component import Warped
from surrogate_plugins.warped.inputs import InputWarp, WarpedInputs
from surrogate_plugins.warped.outputs import OutputWarp, WarpedOutputs

__all__ = ["InputWarp", "OutputWarp", "Warped", "WarpedOutputs"]


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {
        "warped": Warped,
        "warped.inputs": WarpedInputs,
        "warped.outputs": WarpedOutputs,
        "warped.output_warp": OutputWarp,
        "warped.warp": InputWarp,
    }


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {
        "warped.outputs": [added(variance_ratio=1.0, shift=0.0)],
        "warped.warp": [renamed(bends="parameters"), added(padding=0.05)],
    }
