"""Gaussian processes and input warps."""
