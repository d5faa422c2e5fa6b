"""The public path of what `Galerkin` returns."""

from surrogate.reduction.galerkin import Galerkin
from surrogate.reduction.solution import Solution

__all__ = ["Galerkin", "Solution"]
