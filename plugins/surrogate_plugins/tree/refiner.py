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
from surrogate_plugins.tree.nodes import Bud, Node, Site, assemble, buds, graft, open_sites
from surrogate_plugins.tree.splitting import Splitter
from surrogate_plugins.tree.starts import STARTS

DEEPEST = 50
SUBTREES = 8  # with this many open leaves, each grows a subtree on its own
SUBTREE_LEVELS = 8  # and comes back after this many, for the checkpoint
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
        min_gain: The share of a leaf's held-out error that a split has to remove.
        min_rows: In a leaf. By default the rank plus 2 for projections, and otherwise 10.
        starts: Where EM sets out from: "kmeans", "responsibility", "inputs" or several.
        em_steps: How many steps of EM follow the first, for the best start.
        scout: The model that EM runs on. By default a cheap stand-in is chosen where the leaves
            predict; where they project it is the local model itself.
        rivals: Where the leaves predict, let a threshold on one input and polynomial RVMs
            compete with the classifier for each gate.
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
        return self._splitter().bud(fit, depth=1)

    def step(self, state: Node, samples: Samples, context: Context) -> Node | None:
        """Split the open leaves, or just the worst. What is split never depends on the cores."""
        if projects := next(buds(state)).fit.projects:
            samples = samples.in_memory()  # a projection has enough in the rows in memory
        sites = sorted(open_sites(state, samples), key=lambda site: -site.total_error)
        if self.max_leaves is not None:
            sites = sites[:1] if len(list(buds(state))) < self.max_leaves else []
        if not sites:
            return None
        grow = partial(self._grow, 1 if len(sites) < SUBTREES else SUBTREE_LEVELS, context)
        if samples.overflow is None and self._splits_ahead(sites) >= SPLITS_FOR_PROCESSES:
            sites.sort(key=lambda site: -len(site.samples))  # so that the workers end together
            if len(sites) == 1 and self.max_leaves is None:
                context.warm_up(type(self))  # while the root is split on one core
            grown = context.distribute(grow, sites)
        elif projects:  # small fits hold the interpreter's lock, so threads would only wait
            grown = list(map(grow, sites))
        else:
            grown = context.map(grow, sites)
        return graft(state, {site.address: node for site, node in zip(sites, grown, strict=True)})

    def finish(self, state: Node, samples: Samples, context: Context) -> Fit:
        return assemble(state, samples.in_memory(), self.blend)

    def _splitter(self) -> Splitter:
        return Splitter(**{name: getattr(self, name) for name in attrs.fields_dict(Splitter)})

    def _grow(self, levels: int, context: Context, site: Site) -> Node:
        node = self._splitter().split(site, context.child(f"node{site.address}"))
        if levels == 1 or isinstance(node, Bud):
            return node
        below = open_sites(node, site.samples, site.address)
        grown = {child.address: self._grow(levels - 1, context, child) for child in below}
        return graft(node, grown, site.address)

    def _splits_ahead(self, sites: list[Site]) -> float:
        room = (2 ** min(self.max_depth - site.depth, SUBTREE_LEVELS) for site in sites)
        rows = (len(site.samples) / ROWS_PER_LEAF for site in sites)
        return sum(map(min, room, rows))
