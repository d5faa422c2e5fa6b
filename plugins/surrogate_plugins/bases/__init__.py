"""Basis functions for classifiers, from Köstler's slide "Basis functions"."""

from surrogate import hookimpl
from surrogate_plugins.bases.adapted import AdaptedGaussian, AdaptedKernels
from surrogate_plugins.bases.gaussian import Gaussian, GaussianKernels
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
        "gaussian.kernels": GaussianKernels,
        "adapted_gaussian": AdaptedGaussian,
        "adapted_gaussian.kernels": AdaptedKernels,
    }
