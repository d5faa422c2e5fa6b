"""Small neural networks, for shocks, peaks and other features that move with the inputs."""

from surrogate import hookimpl
from surrogate_plugins.network.ensemble import Ensemble
from surrogate_plugins.network.perceptron import Perceptron
from surrogate_plugins.network.refiner import Network, Progress
from surrogate_plugins.network.soap import Moments
from surrogate_plugins.network.training import Member

__all__ = ["Network"]


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {
        "network": Network,
        "network.ensemble": Ensemble,
        "network.member": Member,
        "network.moments": Moments,
        "network.perceptron": Perceptron,
        "network.progress": Progress,
    }
