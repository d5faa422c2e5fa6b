"""Numbers in C: exact literals, constant tables, and indices in nested loops."""

import math
from collections.abc import Iterator
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Indices

COUNTERS = [*"ijkl", *(f"i{number}" for number in range(4, 64))]  # one for each axis


def literal(value: float) -> str:
    """C99 lets a compiler round a decimal fraction either way, so fractions are hexadecimal."""
    if isinstance(value, int):
        return str(value)
    if not math.isfinite(value):
        return {math.inf: "HUGE_VAL", -math.inf: "-HUGE_VAL"}.get(value, "(double)NAN")
    return repr(value) if value.is_integer() and abs(value) < 1e15 else value.hex()


@final
class Tables:
    """The constant arrays of one source file. Equal ones are shared."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bytes], str] = {}
        self.size = 0

    def name(self, values: NDArray[Any]) -> str:
        key = values.dtype.char, values.tobytes()
        if key not in self._names:
            self._names[key] = f"table{len(self._names) + 1}"
            self.size += values.size
        return self._names[key]

    def element(self, values: NDArray[Any]) -> str:
        """An expression that runs through the values, which have an axis for each loop."""
        return self.lookup(values, np.arange(values.size).reshape(values.shape))

    def lookup(self, values: NDArray[Any], positions: Indices) -> str:
        """One that runs through the values at these flat positions, in a table of them all."""
        kept = _without_repeats(values)
        if kept.size == 1:
            return literal(kept.item())
        places = np.broadcast_to(np.arange(kept.size).reshape(kept.shape), values.shape)
        return f"{self.name(kept)}[{self.index(places.take(positions))}]"

    def index(self, positions: Indices) -> str:
        """The same for positions: by arithmetic on the counters, as far as that goes."""
        positions = _without_repeats(positions)
        origin, shape = int(positions.flat[0]), positions.shape
        strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        lines = [positions.flat[: n * s : s] - origin for n, s in zip(shape, strides, strict=True)]
        if not np.array_equal(origin + sum(np.ix_(*lines)), positions):
            return self.element(positions)
        terms = []
        for counter, line in zip(COUNTERS, lines, strict=False):
            if len(steps := set(np.diff(line).tolist())) > 1:
                terms.append(f"{self.name(line)}[{counter}]")
            elif steps:
                terms.append(counter if line[1] == 1 else f"{line[1]} * {counter}")
        return " + ".join([str(origin), *terms] if origin or not terms else terms)

    def lines(self) -> Iterator[str]:
        for (kind, data), name in self._names.items():
            values = np.frombuffer(data, kind).tolist()
            texts, width = list(map(literal, values)), 4 if kind == "d" else 16
            yield f"static const {'double' if kind == 'd' else 'int'} {name}[{len(values)}] = {{"
            for start in range(0, len(texts), width):
                yield f"    {', '.join(texts[start : start + width])},"
            yield "};"


def _without_repeats(values: NDArray[Any]) -> NDArray[Any]:
    """With length 1 on the axes along which nothing changes."""
    values = np.asarray(values)
    for axis in range(values.ndim):
        first = values.take([0], axis)
        if np.array_equal(values, np.broadcast_to(first, values.shape), equal_nan=True):
            values = first
    return values
