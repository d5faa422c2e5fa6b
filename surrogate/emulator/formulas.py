"""Functions of a run's outputs, such as a von Mises stress, with their derivatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.tracing import is_traced

Jet: TypeAlias = NDArray[Any]
"""(1 + d, n, k): values, and behind them their derivatives in d directions, if any.

A traced one is of one run, and has no derivatives. A second row holds any imaginary parts.
"""
Reader: TypeAlias = Callable[[Indices], Jet]
"""Gives the fitted outputs, real or complex, that have these numbers."""

RELATIVE_STEP = 1e-6  # of a central difference


@attrs.frozen(eq=False)
class Formula(ABC):
    """An array for each run. Its *places* number its values in C order."""

    shape: tuple[int, ...]
    point_axes: tuple[int, ...]  # the other axes hold components
    field: str | None  # the fitted output on whose points it sits

    @property
    def places(self) -> Indices:
        return np.arange(math.prod(self.shape))

    @abstractmethod
    def needs(self, places: Indices) -> Indices:
        """The numbers of the fitted outputs that these of its values depend on."""

    @abstractmethod
    def apply(self, read: Reader, places: Indices) -> Jet: ...


@final
@attrs.frozen(eq=False)
class Fitted(Formula):
    """An output of the fit."""

    numbers: Indices
    is_complex: bool = False

    def needs(self, places: Indices) -> Indices:
        return self.numbers[places]

    def apply(self, read: Reader, places: Indices) -> Jet:
        jet = read(self.numbers[places])
        return jet if self.is_complex else jet.real


@final
@attrs.frozen(eq=False)
class Reduction(Formula):
    """Each value is a function of a few values of the arguments."""

    arguments: tuple[tuple[Formula, Indices], ...]  # each with (its size, c) places
    reduce: Callable[[Jet], Jet]  # over a last axis, on which those stand side by side

    def needs(self, places: Indices) -> Indices:
        return np.concatenate([each.needs(own[places].ravel()) for each, own in self.arguments])

    def apply(self, read: Reader, places: Indices) -> Jet:
        jets = []
        for argument, own in self.arguments:
            jet = argument.apply(read, own[places].ravel())
            jets.append(jet.reshape(*jet.shape[:2], len(places), own.shape[1]))
        return self.reduce(_joined(jets))


def _joined(jets: list[Jet]) -> Jet:
    return jets[0] if len(jets) == 1 else np.concatenate(jets, axis=-1)


def norm(form: Array, jet: Jet) -> Jet:
    """√(sᴴ Q s) for a symmetric `form` Q. Its derivative is Re(sᴴ Q ds) over it, or 0 at 0."""
    weighted = (jet[0].reshape(-1, len(form)) @ form).reshape(jet.shape[1:]).conj()
    result: Jet = np.einsum("nkc,dnkc->dnk", weighted, jet).real
    if is_traced(jet):
        return _as_real(np.sqrt(np.maximum(result.sum(axis=1), 0)), jet)
    result[0] = np.sqrt(np.maximum(result[0], 0))
    result[1:] /= np.where(result[0] == 0, np.inf, result[0])
    return result


def absolute(jet: Jet) -> Jet:
    if len(jet) == 1 and not is_traced(jet):
        return np.asarray(np.abs(jet[..., 0]))
    is_complex = jet.shape[1] > 1 if is_traced(jet) else np.iscomplexobj(jet)
    return norm(np.eye(1), jet) if is_complex else np.sign(jet[0, ..., 0]) * jet[..., 0]


def _as_real(values: Array, traced: Jet) -> Jet:
    result = np.zeros(traced.shape[:3], like=traced)
    result[:, 0] = values
    return result


def only(jet: Jet) -> Jet:
    return jet[..., 0]


@final
@attrs.frozen(eq=False)
class Extreme(Formula):
    """The largest of some values, or for a `sign` of −1 the smallest. Gaps are left out."""

    arguments: tuple[tuple[Formula, Indices], ...]  # each with the places that compete
    sign: int

    def needs(self, places: Indices) -> Indices:
        return np.concatenate([each.needs(own) for each, own in self.arguments])

    def apply(self, read: Reader, places: Indices) -> Jet:
        jet = _joined([each.apply(read, own).real for each, own in self.arguments])
        if is_traced(jet):
            return _as_real(self.sign * self._heights(jet)[0].max(), jet[..., :1])
        if len(jet) == 1:
            return np.asarray(
                (np.fmax if self.sign > 0 else np.fmin).reduce(jet, -1, keepdims=True)
            )
        return np.take_along_axis(jet, self._heights(jet).argmax(axis=1)[None, :, None], axis=-1)

    def near(self, read: Reader, count: int) -> Self:
        """Among the `count` places that rank highest in some runs, and as many of all ranks."""
        arguments = []
        for each, own in self.arguments:
            heights = self._heights(each.apply(read, own).real)
            ranked = np.argsort(-heights).ravel("F")  # each run's first, then each one's second
            firsts = np.empty(len(own), np.intp)
            firsts[ranked[::-1]] = np.arange(len(ranked))[::-1]
            order = ranked[np.sort(firsts)]
            chosen = np.union1d(order[:count], order[:: len(own) // count + 1])
            arguments.append((each, own[chosen]))
        return attrs.evolve(self, arguments=tuple(arguments))

    def _heights(self, jet: Jet) -> Array:
        return np.where(np.isnan(jet[0]), -np.inf, self.sign * jet[0])


@final
@attrs.frozen(eq=False)
class Function(Formula):
    """The user's function of one run. It is differentiated by central differences."""

    function: Callable[..., Any]
    arguments: tuple[Formula, ...]

    def needs(self, places: Indices) -> Indices:
        return np.concatenate([each.needs(each.places) for each in self.arguments])

    def apply(self, read: Reader, places: Indices) -> Jet:
        jets = [each.apply(read, each.places) for each in self.arguments]
        if is_traced(jets[0]):
            if jets[0].shape[1] > 1:
                raise TypeError("it is a Python function of complex outputs")
            given = (j.reshape(a.shape).copy() for j, a in zip(jets, self.arguments, strict=True))
            result = self.function(*given)
            array = np.stack(result) if isinstance(result, list | tuple) else result
            return np.reshape(array, (1, 1, -1))[..., places]
        runs = [self._of_run([jet[:, n] for jet in jets]) for n in range(jets[0].shape[1])]
        flat = np.reshape(runs, (len(runs), len(jets[0]), math.prod(self.shape)))
        return flat.swapaxes(0, 1)[..., places]

    def _of_run(self, jets: list[Jet]) -> list[NDArray[Any]]:
        results = [self._call([jet[0].copy() for jet in jets])]
        for direction in range(1, len(jets[0])):
            rates = (np.abs(j[direction]).max() / (np.abs(j[0]).max() or 1) for j in jets)
            step = RELATIVE_STEP / (max(rates) or 1)
            ahead, behind = (
                self._call([jet[0] + h * jet[direction] for jet in jets]) for h in (step, -step)
            )
            results.append((ahead - behind) / (2 * step))
        return results

    def _call(self, values: list[NDArray[Any]]) -> NDArray[Any]:
        pairs = zip(values, self.arguments, strict=True)
        given = [y.reshape(each.shape)[()] for y, each in pairs]
        result: NDArray[Any] = np.asarray(self.function(*given)) * 1.0
        if result.shape != self.shape:
            raise ValueError(
                f"A derived output has the shape {self.shape} in one run and {result.shape} in "
                "another. Return the same shape for each."
            )
        return result
