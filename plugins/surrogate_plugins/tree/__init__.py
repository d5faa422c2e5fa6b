"""Köstler's tree of local models, with a classifier at each fork.

The slides of "Probabilistic Machine Learning Tools for Reduced Order Basis Methods" (2016) are
cited by title. The tree is that of "Proposed Algorithmic solution".
"""

import math

from surrogate import Migration, added, hookimpl, renamed
from surrogate_plugins.tree.boundary import PolynomialGate
from surrogate_plugins.tree.crossing import Crossing
from surrogate_plugins.tree.cut import Threshold
from surrogate_plugins.tree.fits import Split
from surrogate_plugins.tree.model import Fork, Leaf, SplitRecord
from surrogate_plugins.tree.nodes import GrowingFork, GrowingLeaf
from surrogate_plugins.tree.refiner import TreeRefiner
from surrogate_plugins.tree.scales import Scales

__all__ = ["Fork", "Leaf", "TreeRefiner"]


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {
        "tree": TreeRefiner,
        "tree.bud": GrowingLeaf,
        "tree.branch": GrowingFork,
        "tree.split": Split,
        "tree.record": SplitRecord,
        "tree.leaf": Leaf,
        "tree.fork": Fork,
        "tree.cut": Threshold,
        "tree.boundary": PolynomialGate,
        "tree.crossing": Crossing,
        "tree.scales": Scales,
    }


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {
        "tree.split": [renamed(doubt="error_probability")],
        "tree.leaf": [renamed(level="error_scale"), added(margin=math.inf)],
        "tree.fork": [renamed(reach="half_width"), added(negligible_probability=1e-3)],
    }
