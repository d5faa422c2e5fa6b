"""A tree while it grows. This is the refiner's state, and so its checkpoint."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias, final

import attrs

from surrogate import Fit, Samples
from surrogate_plugins.tree.fits import Split, join
from surrogate_plugins.tree.model import SplitRecord


@final
@attrs.frozen(eq=False)
class Bud:
    """A leaf. It is open until a split of it has failed, or is ruled out."""

    fit: Fit
    is_open: bool


@final
@attrs.frozen(eq=False)
class Branch:
    split: Split
    record: SplitRecord
    low: "Node"
    high: "Node"


Node: TypeAlias = Bud | Branch


@final
@attrs.frozen(eq=False)
class Site:
    """A bud with its rows. The address has a 0 for each turn to the low side, and a 1 otherwise."""

    address: str
    bud: Bud
    samples: Samples

    @property
    def depth(self) -> int:
        return len(self.address) + 1

    @property
    def total_error(self) -> float:
        return float(self.samples.weights @ self.bud.fit.squared_errors())


def buds(node: Node) -> Iterator[Bud]:
    if isinstance(node, Bud):
        yield node
    else:
        yield from buds(node.low)
        yield from buds(node.high)


def open_sites(node: Node, samples: Samples, address: str = "") -> Iterator[Site]:
    if isinstance(node, Bud):
        if node.is_open:
            yield Site(address, node, samples)
        return
    for side, child in enumerate((node.low, node.high)):
        if any(bud.is_open for bud in buds(child)):
            yield from open_sites(child, node.split.part(samples, side), f"{address}{side}")


def graft(node: Node, grown: Mapping[str, Node], address: str = "") -> Node:
    """The tree with the buds at these addresses replaced."""
    if isinstance(node, Bud):
        return grown.get(address, node)
    low, high = graft(node.low, grown, f"{address}0"), graft(node.high, grown, f"{address}1")
    return Branch(node.split, node.record, low, high)


def assemble(node: Node, samples: Samples, blend: bool | None) -> Fit:
    """The fitted tree, joined from the leaves upwards."""
    if isinstance(node, Bud):
        return node.fit
    low = assemble(node.low, node.split.part(samples, 0), blend)
    high = assemble(node.high, node.split.part(samples, 1), blend)
    return join(node.split, low, high, node.record, samples, blend)
