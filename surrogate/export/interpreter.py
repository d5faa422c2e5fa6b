"""Evaluating a graph with NumPy, to compare it with `predict` where there is no compiler."""

from collections import Counter

import numpy as np

from surrogate.core.arrays import Array
from surrogate.export.graph import ELEMENTWISE, Function, Node

PAIRS = 512  # of a row and a point, at a time
LANES, LONG_SUM = 4, 32


def evaluate(function: Function, *inputs: Array) -> Array:
    """(n, size) for each input -> (n, m)."""
    rows, values = len(inputs[0]), dict(zip(function.inputs, inputs, strict=True))
    readers = Counter(each for node in function.nodes for each in node.operands)
    with np.errstate(all="ignore"):  # of the sides that `where` does not choose
        for node in function.nodes:
            if node.operation != "input":
                result = _apply(node, [values[each] for each in node.operands], rows)
                values[node] = np.asarray(result, dtype=float).reshape(len(result), *node.shape)
            for each in node.operands:
                readers[each] -= 1
                if not readers[each]:
                    del values[each]
    return _flat(values[function.output], rows)


def operations(function: Function) -> int:
    """About how many it takes for a row, if it takes every branch."""

    def each_element(node: Node) -> int:
        if node.operation == "each":
            return operations(node.data) // node.shape[1]
        return node.operands[0].shape[2] if node.operation == "product" else bool(node.operands)

    return sum(node.size * each_element(node) for node in function.nodes)


def lanes(product: Node) -> int:
    """Into how many sums its terms are dealt. A single long one would wait for each addition."""
    return LANES if product.shape[2] == 1 and product.operands[0].shape[2] >= LONG_SUM else 1


def _apply(node: Node, operands: list[Array], rows: int) -> Array:
    """Each array has a first axis for the rows, of length 1 if it is a constant."""
    match node.operation:
        case "constant":
            return np.asarray(node.data[None])
        case "take":
            return np.asarray(_flat(operands[0], rows).take(node.data.ravel(), axis=1))
        case "join":
            return np.hstack([_flat(each, rows) for each in operands])
        case "product":  # term by term, so that it rounds as the C code does
            (left, right), totals = operands, np.zeros((lanes(node), rows, *node.shape))
            for k in range(left.shape[-1]):
                totals[k % len(totals)] += left[..., k, None] * right[..., None, k, :]
            return np.asarray(sum(totals))
        case "each":
            points, *others = operands[0][0], *(_flat(each, rows) for each in operands[1:])
            pairs = np.arange(rows * len(points))
            chunks = (np.divmod(part, len(points)) for part in np.split(pairs, pairs[PAIRS::PAIRS]))
            parts = [evaluate(node.data, points[p], *(o[r] for o in others)) for r, p in chunks]
            return np.vstack(parts).reshape(rows, -1)
    rank = len(node.shape) + 1
    aligned = (a.reshape(len(a), *[1] * (rank - a.ndim), *a.shape[1:]) for a in operands)
    return np.asarray(ELEMENTWISE[node.operation](*aligned))


def _flat(values: Array, rows: int) -> Array:
    return np.broadcast_to(values.reshape(len(values), -1), (rows, values[0].size))
