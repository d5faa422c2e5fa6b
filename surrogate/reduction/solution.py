"""What a reduced solve returns."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, final

import attrs

from surrogate.reduction.forms import Numbers


@final
@attrs.frozen(eq=False)
class Solution:
    """The reduced solution, `weights @ basis.T`. Only its fields cost more on a finer mesh.

    From `simulate` and `sweep`, all but `leaf` and `basis` have a first axis for the times or
    the frequencies.
    """

    leaf: int
    weights: Numbers  # (p,)
    basis: Numbers = attrs.field(repr=False)  # (m, p): boundary terms, the mean, the modes
    _shape: tuple[int, ...] = attrs.field(repr=False)
    _measure: Callable[[], tuple[Any, Any]] = attrs.field(repr=False)
    _rates: Numbers | None = attrs.field(default=None, repr=False)

    @property
    def field(self) -> Numbers:
        """All unknowns, shaped like one state in the model's outputs."""
        return self._expand(self.weights)

    @property
    def velocity(self) -> Numbers:
        """The derivative of `field` by the time. It is zero from `solve`."""
        return self._expand(0 * self.weights if self._rates is None else self._rates)

    @property
    def indicator(self) -> Any:
        """The norm of the residual on the free unknowns, including `approximation`."""
        return self._measures[0]

    @property
    def approximation(self) -> Any:
        """The estimated part of `indicator` that comes from interpolating assemblers."""
        return self._measures[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the user's functions and matrices."""
        measure = partial(tuple, self._measures)
        return Solution, (self.leaf, self.weights, self.basis, self._shape, measure, self._rates)

    @cached_property
    def _measures(self) -> tuple[Any, Any]:
        return self._measure()

    def _expand(self, weights: Numbers) -> Numbers:
        if weights.dtype.kind == "c" != self.basis.dtype.kind:  # spares a complex copy of the basis
            return self._expand(weights.real.copy()) + 1j * self._expand(weights.imag.copy())
        return (weights @ self.basis.T).reshape(weights.shape[:-1] + self._shape)
