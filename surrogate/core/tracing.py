"""What a fitted model needs to know of export, which calls `predict` on one row of unknowns."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from surrogate.core.arrays import Array


class Symbolic(ABC):
    """An array of unknown numbers, which records what NumPy is asked to do with it."""

    @abstractmethod
    def beside_each(self, points: Array, function: Callable[[Array], Array]) -> Array:
        """(1, d), (k, p) -> (k, m): `function` of this row followed by each point, as one loop."""


def is_traced(x: object) -> bool:
    """Is `x` the row of unknowns that export passes to `predict`, or computed from it?

    Use it to pass over a shortcut that looks at the values, such as `if x.max() < 1`.
    """
    return Symbolic in type(x).__mro__  # isinstance takes five times as long on an ABC
