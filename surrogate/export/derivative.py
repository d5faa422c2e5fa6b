"""Forward-mode differentiation of the vocabulary, into the vocabulary."""

from collections.abc import Callable
from typing import Any

import numpy as np

from surrogate.export.graph import Function, Node, constant, product
from surrogate.export.tape import Tape
from surrogate.export.traced import Traced

# For each operand: its tangent t's share in that of the result y. At a tie the first one counts.
RULES: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda t, y, a, b: t, lambda t, y, a, b: t),
    "subtract": (lambda t, y, a, b: t, lambda t, y, a, b: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: a * t),
    "divide": (lambda t, y, a, b: t / b, lambda t, y, a, b: -t * y / b),
    "product": (lambda t, y, a, b: _product(t, b), lambda t, y, a, b: _product(a, t)),
    "power": (
        lambda t, y, a, b: np.where((t == 0) | (b == 0), 0, t * b * a ** (b - 1)),
        lambda t, y, a, b: np.where(y == 0, 0, t * y * np.log(a)),
    ),
    "maximum": (
        lambda t, y, a, b: np.where(a < b, 0, t),
        lambda t, y, a, b: np.where(a < b, t, 0),
    ),
    "minimum": (
        lambda t, y, a, b: np.where(b < a, 0, t),
        lambda t, y, a, b: np.where(b < a, t, 0),
    ),
    "negative": (lambda t, y, a: -t,),
    "absolute": (lambda t, y, a: np.where(a < 0, -1, 1) * t,),
    "sqrt": (lambda t, y, a: np.where(y > 0, t / (2 * y), 0),),  # as of a distance at its centre
    "exp": (lambda t, y, a: t * y,),
    "log": (lambda t, y, a: t / a,),
    "sin": (lambda t, y, a: t * np.cos(a),),
    "cos": (lambda t, y, a: -t * np.sin(a),),
    "tanh": (lambda t, y, a: t * (1 - y * y),),
}
STEPS = {"less", "less_equal", "equal", "floor"}


def directional(function: Function, fixed: int = 0) -> Function:
    """The derivative along a direction, with a further input for each but the first `fixed`."""
    tape = Tape()
    directions = {node: Node("input", node.shape) for node in function.inputs[fixed:]}
    tangents = {node: Traced.of(tape, direction) for node, direction in directions.items()}
    for node in function.nodes:
        if node.operation not in STEPS and any(each in tangents for each in node.operands):
            tangent = _tangent(tape, node, [tangents.get(each) for each in node.operands])
            tangents[node] = np.broadcast_to(tangent, node.shape)
    output = tangents.get(function.output, np.zeros(function.output.shape))
    any_traced = next(iter(tangents.values()))
    return Function((*function.inputs, *directions.values()), any_traced.node_of(output))


def _product(a: Traced, b: Traced) -> Any:
    """With all its terms, unlike `@`, so that it shares its constants with the prediction."""
    return Traced.of(a.tape, product(a.node_of(a), b.node_of(b)))


def _still(tape: Tape, node: Node) -> Any:
    """The tangent of what does not move: 0, or NaN for NaN."""
    is_missing = np.isnan(node.data) if node.is_constant else np.zeros(node.shape)
    return Traced.of(tape, constant(np.where(is_missing, np.nan, 0)))


def _tangent(tape: Tape, node: Node, tangents: list[Any]) -> Any:
    """From the operands' tangents, which are None where they are zero."""
    y = Traced.of(tape, node)
    if node.operation in RULES:
        values = [Traced.of(tape, each) for each in node.operands]
        shares = zip(RULES[node.operation], tangents, strict=True)
        first, *others = (rule(t, y, *values) for rule, t in shares if t is not None)
        return sum(others, first)
    pairs = zip(node.operands, tangents, strict=True)
    filled = [_still(tape, each) if t is None else t for each, t in pairs]
    match node.operation:
        case "take":
            return filled[0].take(node.data)
        case "join":
            return np.concatenate(filled, axis=None)
        case "where":
            return np.where(Traced.of(tape, node.operands[0]), *filled[1:])
    operands = (*node.operands, *map(y.node_of, filled[1:]))
    return Traced.of(tape, Node("each", node.shape, operands, directional(node.data, fixed=1)))
