"""A tree while it grows. This is the refiner's state, and so its checkpoint."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias, final

import attrs

from surrogate import Fit, Samples
from surrogate_plugins.tree.fits import Split, join
from surrogate_plugins.tree.model import SplitRecord


@final
@attrs.frozen(eq=False)
class GrowingLeaf:
    """A leaf. It is open until a split of it has failed, or is ruled out."""

    fit: Fit
    is_open: bool


@final
@attrs.frozen(eq=False)
class GrowingFork:
    """A fork whose sides may still be split."""

    split: Split
    record: SplitRecord
    low: "Node"
    high: "Node"


Node: TypeAlias = GrowingLeaf | GrowingFork


@final
@attrs.frozen(eq=False)
class OpenLeaf:
    """A leaf with its rows. Its address has a 0 for each turn to the low side, else a 1."""

    address: str
    node: GrowingLeaf
    samples: Samples

    @property
    def depth(self) -> int:
        return len(self.address) + 1

    @property
    def total_error(self) -> float:
        return float(self.samples.weights @ self.node.fit.squared_errors())


def leaves_of(node: Node) -> Iterator[GrowingLeaf]:
    if isinstance(node, GrowingLeaf):
        yield node
    else:
        yield from leaves_of(node.low)
        yield from leaves_of(node.high)


def open_leaves(node: Node, samples: Samples, address: str = "") -> Iterator[OpenLeaf]:
    if isinstance(node, GrowingLeaf):
        if node.is_open:
            yield OpenLeaf(address, node, samples)
        return
    for side, child in enumerate((node.low, node.high)):
        if any(leaf.is_open for leaf in leaves_of(child)):
            yield from open_leaves(child, node.split.part(samples, side), f"{address}{side}")


def replace_leaves(node: Node, grown: Mapping[str, Node], address: str = "") -> Node:
    """The tree with the leaves at these addresses replaced."""
    if isinstance(node, GrowingLeaf):
        return grown.get(address, node)
    low = replace_leaves(node.low, grown, f"{address}0")
    high = replace_leaves(node.high, grown, f"{address}1")
    return GrowingFork(node.split, node.record, low, high)


def assemble(node: Node, samples: Samples, blend: bool | None) -> Fit:
    """The fitted tree, joined from the leaves upwards."""
    if isinstance(node, GrowingLeaf):
        return node.fit
    low = assemble(node.low, node.split.part(samples, 0), blend)
    high = assemble(node.high, node.split.part(samples, 1), blend)
    return join(node.split, low, high, node.record, samples, blend)
