"""Uncertain inputs through a fitted model: Sobol indices, propagation and small probabilities."""

from surrogate.uncertainty.propagation import Propagation, propagate
from surrogate.uncertainty.sobol import Sobol, sobol_indices

__all__ = ["Propagation", "Sobol", "propagate", "sobol_indices"]
