"""An array of unknowns, which turns NumPy's calls into the vocabulary (NEPs 13, 18 and 35)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, final

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from surrogate.core.arrays import Array, Indices
from surrogate.core.tracing import Symbolic
from surrogate.export import composites, graph
from surrogate.export.graph import Function, Node
from surrogate.export.tape import ZERO, Tape

# These only move elements, so they are applied to the elements' numbers.
REARRANGING = {
    *("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "copy"),
    *("take", "repeat", "tile", "flip", "roll", "delete", "diagonal", "broadcast_to"),
    *("ascontiguousarray", "atleast_1d", "atleast_2d"),
}
JOINING = {"concatenate", "stack", "hstack", "vstack", "column_stack"}
CREATING = {"zeros", "ones", "full", "empty", "zeros_like", "ones_like", "full_like", "empty_like"}


def trace(function: Callable[..., Any], *sizes: int) -> Function:
    """The graph of a function of rows, (1, size) each."""
    tape, inputs = Tape(), tuple(Node("input", (size,)) for size in sizes)
    rows = [Traced.of(tape, node)[None] for node in inputs]
    return Function(inputs, rows[0].node_of(np.ravel(function(*rows))))


@final
class Traced(Symbolic, NDArrayOperatorsMixin):
    """It holds the `numbers` of its elements on a tape, so views and assignments are NumPy's."""

    dtype = np.dtype(float)

    def __init__(self, tape: Tape, numbers: Indices) -> None:
        self.tape, self.numbers = tape, np.asarray(numbers)
        self.shape, self.ndim, self.size = self.numbers.shape, self.numbers.ndim, self.numbers.size

    @classmethod
    def of(cls, tape: Tape, node: Node) -> Any:
        return cls(tape, tape.enter(node))

    def node_of(self, value: Any) -> Node:
        """Of a plain array, or of one on the same tape."""
        if isinstance(value, Traced):
            return self.tape.gather(self._numbers_of(value))
        return graph.constant(value)

    def beside_each(self, points: Array, function: Callable[[Array], Array]) -> Any:
        def of_pair(point: Array, row: Array) -> Array:
            return function(np.hstack([row, point]))

        body = trace(of_pair, points.shape[1], self.size)
        operands = graph.constant(points), self.node_of(self.ravel())
        return Traced.of(self.tape, Node("each", (len(points), body.output.size), operands, body))

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: Any) -> "Traced":
        return Traced(self.tape, self.numbers[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numbers[key] = self._numbers_of(value)

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT", "real"):
            return Traced(self.tape, getattr(self.numbers, name))
        if name in REARRANGING or name in ("flatten", "conj"):
            method = getattr(self.numbers, name)
            return lambda *arguments, **options: Traced(self.tape, method(*arguments, **options))
        if name in composites.FUNCTIONS:
            return partial(getattr(np, name), self)
        raise AttributeError(f"an array's {name} is not in the vocabulary")

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype) != float:
            raise TypeError(f"it converts to {np.dtype(dtype)}, and an export has only doubles")
        return self.copy() if copy else self

    def __bool__(self) -> NoReturn:
        raise TypeError("it branches on the values of x, where an export needs np.where")

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("it needs the values of x as a plain array, or as an index")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any
    ) -> Any:
        options.pop("order", None)
        name = ufunc.__name__
        if method == "reduce":
            result = composites.reduce(ufunc, operands[0], options.pop("axis", 0), **options)
        elif method != "__call__" or name not in {*graph.ELEMENTWISE, *composites.UFUNCS, "matmul"}:
            raise TypeError(f"{name} is not in the vocabulary")
        elif name == "matmul":
            result = self._matmul(*operands, **options)
        elif name == "power" and np.isscalar(operands[1]) and operands[1] in range(5):
            result = composites.whole_power(*operands, **options)
        else:
            rule = composites.UFUNCS.get(name) or partial(self._elementwise, name)
            result = rule(*operands, **options)
        return _into(out and out[0], result)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        name, (first, *rest) = function.__name__, arguments
        out = options.pop("out", None)
        if name in ("shape", "ndim", "size"):
            return function(self.numbers, *rest, **options)
        if name in CREATING:
            template = np.empty(first.shape) if isinstance(first, Traced) else first
            blank = getattr(np, name.replace("empty", "zeros"))(template, *rest, **options)
            return Traced(self.tape, self._numbers_of(blank))
        if name in REARRANGING:
            result = Traced(self.tape, function(self._numbers_of(first), *rest, **options))
        elif name in JOINING:
            parts = [self._numbers_of(part) for part in first]
            result = Traced(self.tape, function(parts, *rest, **options))
        elif name == "where" and rest:
            result = self._elementwise(name, *arguments)
        elif name in composites.FUNCTIONS:
            result = composites.FUNCTIONS[name](*arguments, **options)
        else:
            raise TypeError(f"np.{name} is not in the vocabulary")
        return _into(out, result)

    def _numbers_of(self, value: Any) -> Indices:
        if not isinstance(value, Traced):
            return self.tape.enter(graph.constant(value))
        if value.tape is not self.tape:
            raise TypeError("it keeps values from one call for the next")
        return value.numbers

    def _elementwise(self, name: str, *operands: Any) -> Any:
        return Traced.of(self.tape, graph.elementwise(name, *map(self.node_of, operands)))

    def _matmul(self, a: Any, b: Any) -> Any:
        a, b = (each if isinstance(each, Traced) else np.asarray(each) for each in (a, b))
        if b.ndim == 1:
            return self._matmul(a, b[:, None])[..., 0]
        if a.ndim == 1:
            return self._matmul(a[None], b)[..., 0, :]
        if not isinstance(a, Traced):  # the back ends are quickest with constants on the right
            return self._matmul(b.mT, a.mT).mT
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"it multiplies matrices of the shapes {a.shape} and {b.shape}")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = (*batch, a.shape[-2], b.shape[-1])
        needed = (a.numbers != ZERO).any(axis=tuple(range(a.ndim - 1)))
        if not needed.any() or 0 in shape:
            return np.zeros(shape, like=a)
        a, b = a[..., needed], b[..., needed, :]
        if b.ndim == 2:
            a, b = a.reshape(1, -1, len(b)), b[None]
        else:
            a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
            a, b = (each.reshape(-1, *each.shape[-2:]) for each in (a, b))
        return Traced.of(self.tape, graph.product(self.node_of(a), self.node_of(b))).reshape(shape)


def _into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    if not isinstance(out, Traced):
        raise TypeError("it writes into a plain array, which needs like=x where it is made")
    out[...] = result
    return out
