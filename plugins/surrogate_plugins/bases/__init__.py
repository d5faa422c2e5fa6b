"""Basis functions for classifiers."""

from surrogate import hookimpl
from surrogate_plugins.bases.adapted import AdaptedBumps, AdaptedGaussian
from surrogate_plugins.bases.gaussian import Bumps, Gaussian
from surrogate_plugins.bases.polynomial import DotKernels, Linear, Monomials, Polynomial

__all__ = ["AdaptedGaussian", "Gaussian", "Linear", "Polynomial"]


@hookimpl
def surrogate_bases() -> dict[str, type]:
    return {
        "linear": Linear,
        "polynomial": Polynomial,
        "polynomial.monomials": Monomials,
        "polynomial.kernels": DotKernels,
        "gaussian": Gaussian,
        "gaussian.kernels": Bumps,
        "adapted_gaussian": AdaptedGaussian,
        "adapted_gaussian.kernels": AdaptedBumps,
    }
