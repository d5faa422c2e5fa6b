"""Which nodes a C function stores, where, and under which conditions it computes them."""

import math
from collections import defaultdict
from typing import Self, final

import attrs

from surrogate.core.arrays import Indices
from surrogate.export.branches import Condition, conditions_of
from surrogate.export.c.results import places_in_result
from surrogate.export.graph import ELEMENTWISE, Function, Node

DEEPEST_EXPRESSION = 16
SUMS = 8  # columns of a product that are summed at a time


@final
@attrs.frozen(eq=False)
class Schedule:
    """A statement for each node in `conditions`, in order. Other nodes are parts of expressions."""

    conditions: dict[Node, list[Condition]]  # all must hold for the node to be needed
    places: dict[Node, Indices]  # of the elements of those that lie in the caller's result
    offsets: dict[Node, int]  # of the others, in the workspace
    workspace: int  # in doubles

    @classmethod
    def of(cls, function: Function) -> Self:
        needed_if = conditions_of(function)
        stored = _stored(function, {each.node for own in needed_if.values() for each in own})
        order = {node: number for number, node in enumerate(function.nodes)}
        conditions = {node: needed_if[node] for node in stored}
        last_readers = {}
        for node in stored:
            for each in (*_reads(node, stored), *(each.node for each in conditions[node])):
                last_readers[each] = node
        places = places_in_result(function, stored, last_readers)
        offsets, live, workspace = {}, list[tuple[int, int, int]](), 0
        for node in stored:
            if node not in places:
                live = sorted(block for block in live if block[2] >= order[node])
                offsets[node] = start = _first_gap(live, node.size)
                live.append((start, start + node.size, order[last_readers[node]]))
                workspace = max(workspace, start + node.size)
        return cls(conditions, places, offsets, workspace)


def _stored(function: Function, tested: set[Node]) -> dict[Node, None]:
    """All but the elementwise nodes that one reader reads once, whose loops are fused with its."""
    reads, forced = defaultdict(list), {function.output, *tested}
    for node in function.nodes:
        if node.operation == "each":
            forced.update(node.operands)
        for place, operand in enumerate(node.operands):
            if node.operation == "product":
                passes = node.shape[1] if place else math.ceil(node.shape[2] / SUMS)
                reads[operand.base].append(operand.size * passes)
            elif node.operation != "take" or node is function.output:
                is_broadcast = node.operation in (*ELEMENTWISE, "take")
                reads[operand.base].append(node.size if is_broadcast else operand.size)
    stored, depths = dict[Node, None](), defaultdict[Node, int](int)
    for node in function.nodes:
        depth = 1 + max((depths[each] for each in node.operands), default=0)
        is_read_once = len(reads[node]) == 1 and reads[node][0] <= node.size
        is_fused = node.operation in ELEMENTWISE and is_read_once and depth <= DEEPEST_EXPRESSION
        if node not in forced and (is_fused or node.operation == "take"):
            depths[node] = depth
        elif node.operands or node is function.output:
            stored[node] = None
    return stored


def _reads(node: Node, stored: dict[Node, None]) -> list[Node]:
    parts = ([each] if each in stored else _reads(each, stored) for each in node.operands)
    return [each for part in parts for each in part]


def _first_gap(blocks: list[tuple[int, int, int]], size: int) -> int:
    end = 0
    for start, stop, _ in blocks:
        if start - end >= size:
            break
        end = stop
    return end
