"""The vocabulary: all that the back ends and the derivative know of a model.

A graph computes one row. Every value is an array of doubles, and truth is 1 or 0.

| Operation | Value |
|---|---|
| `input`, `constant` | given by the caller; `data` |
| `take` | the operand's elements at the flat positions `data` |
| `join` | the operands' elements, one after the other |
| `product` | (b, m, k) @ (b, k, p) |
| `each` | (k, m): the function `data` of each row of the first operand, and of the other operands |
| those of `ELEMENTWISE` | NumPy's, with broadcasting |
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Indices

_UFUNCS = (
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum),
    *(np.less, np.less_equal, np.equal),
    *(np.negative, np.absolute, np.floor, np.sqrt, np.exp, np.log, np.sin, np.cos, np.tanh),
)
ELEMENTWISE: dict[str, Callable[..., Any]] = {f.__name__: f for f in _UFUNCS} | {"where": np.where}
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_NEUTRAL_ENDS = {"maximum": -math.inf, "minimum": math.inf}


@final
@attrs.frozen(eq=False, repr=False)
class Node:
    """The result of an operation."""

    operation: str
    shape: tuple[int, ...]
    operands: tuple["Node", ...] = ()
    data: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    @property
    def base(self) -> "Node":
        """The node that holds its elements."""
        return self.operands[0] if self.operation == "take" else self

    def positions(self) -> Indices:
        """The flat position of each element."""
        return np.arange(self.size).reshape(self.shape)

    def reads(self, positions: Indices) -> list[tuple["Node", Indices]]:
        """Of a `take` or an elementwise node: the operands' positions behind these of its own."""
        if self.operation == "take":
            return [(self.operands[0], self.data.take(positions))]
        spread = (np.broadcast_to(each.positions(), self.shape) for each in self.operands)
        return [(a, own.take(positions)) for a, own in zip(self.operands, spread, strict=True)]


@final
@attrs.frozen(eq=False, repr=False)
class Function:
    """A graph from some vectors to one."""

    inputs: tuple[Node, ...]
    output: Node

    @cached_property
    def nodes(self) -> list[Node]:
        """All that the output needs, depth first: each after its operands, taken in their order."""
        done: dict[Node, None] = {}
        stack = [self.output]
        while stack:
            if waiting := [each for each in stack[-1].operands if each not in done]:
                stack += reversed(waiting)
            else:
                done[stack.pop()] = None
        return list(done)


def without_duplicates(function: Function, seen: dict[Any, Node] | None = None) -> Function:
    """With one node for each set of nodes that do the same to the same operands."""
    seen = {} if seen is None else seen
    numbered = enumerate(function.inputs)
    kept = {node: seen.setdefault((number, node.shape), node) for number, node in numbered}
    for node in function.nodes:
        if node not in kept:
            operands, data = tuple(kept[each] for each in node.operands), node.data
            if isinstance(data, Function):
                data = without_duplicates(data, seen)
            content = data.output if isinstance(data, Function) else np.asarray(data).tobytes()
            key = node.operation, node.shape, operands, content
            kept[node] = seen.setdefault(key, Node(node.operation, node.shape, operands, data))
    return Function(tuple(kept[each] for each in function.inputs), kept[function.output])


def constant(values: Any) -> Node:
    if np.iscomplexobj(values):
        raise TypeError("complex numbers are not in the vocabulary")
    values = np.array(values, dtype=float, order="C")  # a copy: the model may reuse its buffer
    return Node("constant", values.shape, data=values)


def take(source: Node, positions: Indices) -> Node:
    if source.is_constant:
        return constant(source.data.take(positions))
    if source.operation == "take":
        return take(source.operands[0], np.asarray(source.data.take(positions)))
    if positions.shape == source.shape and np.array_equal(positions, source.positions()):
        return source
    return Node("take", positions.shape, (source,), positions)


def join(parts: Sequence[Node]) -> Node:
    if all(part.is_constant for part in parts):
        return constant(np.concatenate([part.data for part in parts], axis=None))
    return Node("join", (sum(part.size for part in parts),), tuple(parts))


def product(left: Node, right: Node) -> Node:
    if left.is_constant and right.is_constant:
        return constant(left.data @ right.data)
    return Node("product", (*left.shape[:2], right.shape[2]), (left, right))


def elementwise(operation: str, *operands: Node) -> Node:
    """What is known already is worked out, and what changes nothing is left out."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if 0 in shape:
        return constant(np.zeros(shape))
    if all(each.is_constant for each in operands):
        with np.errstate(all="ignore"):
            return constant(ELEMENTWISE[operation](*(each.data for each in operands)))
    first, last = operands[0], operands[-1]
    neutral = (_NEUTRAL | _NEUTRAL_ENDS).get(operation)
    if last.is_constant and first.shape == shape and np.all(last.data == neutral):
        return first
    if operation == "add" and first.is_constant and last.shape == shape and not first.data.any():
        return last
    return Node(operation, shape, operands)
