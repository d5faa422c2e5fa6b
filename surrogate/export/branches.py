"""Under which conditions a graph needs each of its nodes."""

from typing import NamedTuple

from surrogate.export.graph import Function, Node


class Condition(NamedTuple):
    """That one element of a node is true, or that it is not."""

    node: Node
    position: int
    holds: bool


def conditions_of(function: Function) -> dict[Node, list[Condition]]:
    """A `where` on a single number needs one side only, so a tree evaluates only its leaf.

    Those that decide whether another is needed come before it.
    """
    needed_if = {function.output: frozenset[Condition]()}
    for node in reversed(function.nodes):
        for place, operand in enumerate(node.operands):
            own, test = needed_if[node], node.operands[0]
            if node.operation == "where" and place and test.size == 1 and not test.is_constant:
                position = int(test.data.item()) if test.operation == "take" else 0
                own |= {Condition(test.base, position, place == 1)}
            needed_if[operand] = needed_if.get(operand, own) & own
    order = {node: number for number, node in enumerate(function.nodes)}
    return {
        node: sorted(own, key=lambda each: (order[each.node], *each[1:]))
        for node, own in needed_if.items()
    }
