"""Which nodes a C function keeps in the caller's array, so that a field needs no workspace."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.export.graph import Function, Node


def places_in_result(
    function: Function, stored: Collection[Node], last_readers: Mapping[Node, Node]
) -> dict[Node, Indices]:
    """A node shares the places of its last reader, if that overwrites each element it reads."""
    loops = [node for node in stored if node.operation == "each"]
    passed = {each for node in loops for each in (node, *node.operands)}  # as pointers
    places = {function.output: function.output.positions()}
    for node in reversed(list(stored)):
        if node not in places or node.operation in ("product", "each"):
            continue
        reads = defaultdict[Node, list[tuple[int, Indices, Indices]]](list)
        for part, (slots, sources) in enumerate(_parts(node, places[node], stored)):
            for source, positions in sources:
                reads[source].append((part, positions.ravel(), slots.ravel()))
        taken = set()
        for source, own in reads.items():
            part, positions, slots = own[0]
            if part in taken or last_readers[source] is not node or source.size != len(slots):
                continue
            home = np.full(source.size, -1)
            home[positions] = slots
            is_in_place = home.min() >= 0 and all(np.array_equal(home[p], s) for _, p, s in own)
            if is_in_place and (source not in passed or np.all(np.diff(home) == 1)):
                places[source] = home.reshape(source.shape)
                taken.add(part)
    return places


def _parts(
    node: Node, slots: Indices, stored: Collection[Node]
) -> Iterator[tuple[Indices, Iterator[tuple[Node, Indices]]]]:
    """For each loop of a node's statement: the places that it writes, and what it reads."""

    def reads(each: Node, positions: Indices) -> Iterator[tuple[Node, Indices]]:
        if each in stored and each is not node:
            yield each, positions
        else:
            for operand, own in each.reads(positions):
                yield from reads(operand, own)

    if node.operation == "join":
        ends = np.cumsum([each.size for each in node.operands])
        for each, own in zip(node.operands, np.split(slots, ends), strict=False):
            yield own, reads(each, each.positions())
    else:
        yield slots, reads(node, node.positions())
