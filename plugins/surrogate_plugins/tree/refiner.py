"""The tree's settings, and the order in which its leaves are split."""

from collections.abc import Iterable
from functools import partial
from typing import final

import attrs

from surrogate import (
    Classifier,
    Context,
    Fit,
    LocalModel,
    Refiner,
    Samples,
    as_classifier,
    as_local_model,
    at_least,
    create,
    one_of,
)
from surrogate_plugins.tree.fits import fit_leaf
from surrogate_plugins.tree.nodes import (
    GrowingLeaf,
    Node,
    OpenLeaf,
    assemble,
    leaves_of,
    open_leaves,
    replace_leaves,
)
from surrogate_plugins.tree.splitting import Splitter
from surrogate_plugins.tree.starts import STARTS

DEEPEST = 50
SUBTREES = 8  # with this many open leaves, each grows a subtree on its own
SUBTREE_DEPTH = 8  # and comes back at this depth, for the checkpoint
ROWS_PER_LEAF = 10
SPLITS_FOR_PROCESSES = 150  # fewer are done before a process has started


def _as_starts(value: str | Iterable[str]) -> tuple[str, ...]:
    starts = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    if not starts or any(start not in STARTS for start in starts):
        raise ValueError(f"Got starts={value!r}. Give one or more of {', '.join(STARTS)}.")
    return starts


@final
@attrs.frozen
class TreeRefiner(Refiner[Node]):
    """Köstler's binary tree of local models, with a classifier at each fork.

    Attributes:
        local_model: What each leaf holds: any local model or refiner.
        classifier: What each gate is fitted by. By default an RVM on linear and Gaussian bases.
        max_depth: The root is at depth 1.
        max_leaves: With a limit, leaves are split strictly one by one, the worst first.
        tolerance: A leaf stays whole once its held-out RMS error is this share of the outputs'
            standard deviation.
        min_gain: The share of a leaf's held-out error that a split has to remove. Where the
            leaves predict, misrouted rows are not counted in it.
        min_rows: In a leaf. By default the rank plus 2 for projections, and otherwise 10.
        starts: Where EM sets out from: "kmeans", "responsibility", "inputs" or several.
        em_steps: How many steps of EM follow the first, for the best start.
        scout: The model that EM runs on. By default a cheap proxy is chosen where the leaves
            predict; where they project it is the local model itself.
        rivals: Where the leaves predict, let a threshold on one input, a polynomial boundary
            and the crossing of the two sides compete with the classifier for each gate.
        blend: Whether to blend predictions across gates. By default validation decides for each.
    """

    local_model: LocalModel = attrs.field(default="ppca", converter=as_local_model)  # type: ignore[assignment]
    classifier: Classifier = attrs.field(
        factory=lambda: create("rvm", basis=("linear", "gaussian")), converter=as_classifier
    )
    max_depth: int = attrs.field(
        default=8, validator=[at_least(1, whole=True), attrs.validators.le(DEEPEST)]
    )
    max_leaves: int | None = attrs.field(
        default=None, validator=at_least(1, whole=True, optional=True)
    )
    tolerance: float = attrs.field(default=1e-3, validator=at_least(0))
    min_gain: float = attrs.field(default=0.05, validator=[at_least(0), attrs.validators.lt(1)])
    min_rows: int | None = attrs.field(
        default=None, validator=at_least(1, whole=True, optional=True)
    )
    starts: tuple[str, ...] = attrs.field(default=STARTS, converter=_as_starts)
    em_steps: int = attrs.field(default=1, validator=at_least(1, whole=True))
    scout: LocalModel | None = attrs.field(
        default=None, converter=attrs.converters.optional(as_local_model)
    )
    rivals: bool = attrs.field(default=True, validator=one_of(False, True))
    blend: bool | None = attrs.field(default=None, validator=one_of(None, False, True))

    def start(self, samples: Samples, context: Context) -> Node:
        fit = fit_leaf(self.local_model, samples, context, own_box=False)
        return self._splitter().new_leaf(fit, 1, context)

    def step(self, state: Node, samples: Samples, context: Context) -> Node | None:
        """Split the open leaves, or just the worst. What is split never depends on the cores."""
        if projects := next(leaves_of(state)).fit.projects:
            samples = samples.in_memory()  # a projection has enough in the rows in memory
        leaves = sorted(open_leaves(state, samples), key=lambda leaf: -leaf.total_error)
        if self.max_leaves is not None:
            leaves = leaves[:1] if len(list(leaves_of(state))) < self.max_leaves else []
        if not leaves:
            return None
        grow = partial(self._grow, 1 if len(leaves) < SUBTREES else SUBTREE_DEPTH, context)
        if samples.overflow is None and self._splits_ahead(leaves) >= SPLITS_FOR_PROCESSES:
            leaves.sort(key=lambda leaf: -len(leaf.samples))  # so that the workers end together
            if len(leaves) == 1 and self.max_leaves is None:
                context.warm_up(type(self))  # while the root is split on one core
            grown = context.distribute(grow, leaves)
        elif projects:  # small fits hold the interpreter's lock, so threads would only wait
            grown = list(map(grow, leaves))
        else:
            grown = context.map(grow, leaves)
        return replace_leaves(
            state, {leaf.address: node for leaf, node in zip(leaves, grown, strict=True)}
        )

    def finish(self, state: Node, samples: Samples, context: Context) -> Fit:
        return assemble(state, samples.in_memory(), self.blend)

    def _splitter(self) -> Splitter:
        return Splitter(**{name: getattr(self, name) for name in attrs.fields_dict(Splitter)})

    def _grow(self, depth: int, context: Context, leaf: OpenLeaf) -> Node:
        node = self._splitter().split(leaf, context.child(f"node{leaf.address}"))
        if depth == 1 or isinstance(node, GrowingLeaf):
            return node
        below = open_leaves(node, leaf.samples, leaf.address)
        grown = {child.address: self._grow(depth - 1, context, child) for child in below}
        return replace_leaves(node, grown, leaf.address)

    def _splits_ahead(self, leaves: list[OpenLeaf]) -> float:
        room = (2 ** min(self.max_depth - leaf.depth, SUBTREE_DEPTH) for leaf in leaves)
        rows = (len(leaf.samples) / ROWS_PER_LEAF for leaf in leaves)
        return sum(map(min, room, rows))
