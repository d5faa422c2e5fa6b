"""Names for the kinds of array that components exchange."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
"""Real numbers."""
Indices: TypeAlias = NDArray[np.integer[Any]]
"""Whole numbers, such as the positions of rows."""
Mask: TypeAlias = NDArray[np.bool_]
"""A choice of rows or columns."""


def distinct(indices: Indices) -> Indices:
    """As `np.unique`, which hashes whole numbers and then takes fifty times as long."""
    return np.flatnonzero(np.bincount(indices))
