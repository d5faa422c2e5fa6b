"""Numbers for the elements of a graph, so that NumPy itself can rearrange them."""

from typing import final

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.export import graph
from surrogate.export.graph import Node

ZERO = 0  # the number of every element that is known to be 0


@final
class Tape:
    """The nodes of one trace. Their elements are numbered through, from one node to the next."""

    def __init__(self) -> None:
        self._nodes = [graph.constant([0.0])]
        self._starts = [ZERO, 1]

    def enter(self, node: Node) -> Indices:
        """The numbers of a node's elements, in its shape."""
        numbers = np.asarray(self._starts[-1] + node.positions())
        if node.size:
            self._nodes.append(node)
            self._starts.append(self._starts[-1] + node.size)
        return np.where(node.data == 0, ZERO, numbers) if node.is_constant else numbers

    def gather(self, numbers: Indices) -> Node:
        """A node that holds these elements."""
        if not numbers.size:
            return graph.constant(numbers)
        owners = np.asarray(np.searchsorted(self._starts, numbers, side="right") - 1)
        if owners.min() == owners.max():
            return self._part(int(owners.min()), numbers)
        distinct, positions = np.unique(numbers, return_inverse=True)
        owners = np.searchsorted(self._starts, distinct, side="right") - 1
        parts = [self._part(owner, distinct[owners == owner]) for owner in np.unique(owners)]
        return graph.take(graph.join(parts), positions.reshape(numbers.shape))

    def _part(self, owner: int, numbers: Indices) -> Node:
        return graph.take(self._nodes[owner], np.array(numbers - self._starts[owner]))
