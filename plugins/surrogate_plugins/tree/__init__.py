"""Köstler's tree of local models, with a classifier at each fork."""

from surrogate import hookimpl
from surrogate_plugins.tree.cut import Threshold
from surrogate_plugins.tree.fits import Split
from surrogate_plugins.tree.model import Fork, Leaf, SplitRecord
from surrogate_plugins.tree.nodes import Branch, Bud
from surrogate_plugins.tree.refiner import TreeRefiner

__all__ = ["Fork", "Leaf", "TreeRefiner"]


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {
        "tree": TreeRefiner,
        "tree.bud": Bud,
        "tree.branch": Branch,
        "tree.split": Split,
        "tree.record": SplitRecord,
        "tree.leaf": Leaf,
        "tree.fork": Fork,
        "tree.cut": Threshold,
    }
