"""Reverse-mode differentiation: one sweep gives an output's derivatives by all the inputs."""

from collections import defaultdict
from typing import Any

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.export.branches import conditions_of
from surrogate.export.derivative import RULES, STEPS
from surrogate.export.graph import Function, Node
from surrogate.export.interpreter import operations
from surrogate.export.tape import Tape
from surrogate.export.traced import Traced

MOST_NODES, MOST_OPERATIONS = 10_000, 500_000
BOUNDED = {"add", "subtract", "negative", "maximum", "minimum", "absolute"}  # slopes of 0 or ±1
LINEAR = {("multiply", 0), ("multiply", 1), ("divide", 0)}  # in the operand at that place


def suits_reverse(function: Function) -> bool:
    """A sweep for each output costs about as much as two forward ones, and doubles the code."""
    is_small = len(function.nodes) <= MOST_NODES and operations(function) <= MOST_OPERATIONS
    has_loops = any(node.operation == "each" for node in function.nodes)
    return is_small and not has_loops and 2 * function.output.size < function.inputs[0].size


def adjoint(function: Function) -> Function:
    """(x, weights) -> the gradient of weights @ y by x, for a function with no `each`."""
    tape, (x,), y = Tape(), function.inputs, function.output
    conditions, moving, weights = conditions_of(function), {x}, Node("input", y.shape)
    for node in function.nodes:
        if node.operation not in STEPS and moving.intersection(node.operands):
            moving.add(node)
    seed, shares = Traced.of(tape, weights), defaultdict[Node, list[tuple[Indices, Any]]](list)
    shares[y].append((y.positions(), seed))
    for node in reversed(function.nodes):
        if node is x or node not in moving or node not in shares:
            continue
        total = _collect(shares.pop(node), node, seed)
        for place, operand in enumerate(node.operands):
            if operand in moving and (place or node.operation != "where"):
                positions, share = _share(tape, node, place, total)
                for each in reversed(conditions[node]):  # so that a branch stays one, backwards
                    if each not in conditions[operand]:
                        share = _if(
                            Traced.of(tape, each.node).take(each.position), each.holds, share
                        )
                shares[operand].append((positions, share))
    is_missing = np.isnan(np.where(seed, Traced.of(tape, y), 0)).any()
    gradient = np.where(is_missing, np.nan, _collect(shares[x], x, seed))
    return Function((x, weights), seed.node_of(gradient))


def _if(test: Any, holds: bool, share: Any) -> Any:
    return np.where(test, share, 0) if holds else np.where(test, 0, share)


def _share(tape: Tape, node: Node, place: int, g: Any) -> tuple[Indices, Any]:
    """What a node's adjoint g adds to that of an operand, and at which positions."""
    operand, values = node.operands[place], [Traced.of(tape, each) for each in node.operands]
    match node.operation:
        case "product":
            return operand.positions(), values[0].mT @ g if place else g @ values[1].mT
        case "join":
            start = sum(each.size for each in node.operands[:place])
            return operand.positions(), g[start : start + operand.size]
        case "take":
            share = g
        case "where":
            share = _if(values[0], place == 1, g)
        case operation:
            share = RULES[operation][place](g, Traced.of(tape, node), *values)
            others = (each for number, each in enumerate(node.operands) if number != place)
            is_linear = (operation, place) in LINEAR and all(each.is_constant for each in others)
            if operation not in BOUNDED and not is_linear:
                share = _if(g, True, share)  # what `where` has passed over may be infinite or NaN
    return node.reads(node.positions())[place][1], share


def _collect(shares: list[tuple[Indices, Any]], node: Node, like: Traced) -> Any:
    """The sum of the shares at each position. Those with equally many terms are summed together."""
    total = np.zeros(node.size, like=like)
    for positions, share in shares:
        order = np.argsort(positions, axis=None, kind="stable")
        targets, counts = np.unique(positions, return_counts=True)
        firsts = np.cumsum(counts) - counts
        for count in np.unique(counts):
            own = counts == count
            terms = share.ravel()[order[firsts[own, None] + np.arange(count)]]
            total[targets[own]] += terms.sum(axis=1)
    return total.reshape(node.shape)
