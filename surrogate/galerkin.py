"""The public path of what `Galerkin` returns."""

from surrogate.reduction.galerkin import Galerkin, Solution

__all__ = ["Galerkin", "Solution"]
