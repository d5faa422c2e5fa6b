"""A tree's description: a flat list of nodes, and a printout of bounded length."""

from collections.abc import Sequence
from typing import Any, TypeAlias, final

import numpy as np

from surrogate import Description, Gate, Model

Entry: TypeAlias = dict[str, Any]

PRINTED_NODES = 63
PRINTED_LEAF_MODELS = 4
PRINTED_INPUTS = 4
LEGEND = (
    "σ: held-out RMS error, over the outputs' standard deviation. MCR: the share of rows that a",
    "gate sends to the worse side. Bound: the MCR at which errors on typical rows undo the gain.",
    "Where the leaves project, rows near a gate count on both sides.",
)


@final
class Outline:
    """Collects the nodes: each one before those below it, and the low side before the high."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._nodes: list[Entry] = []
        self._leaf_models: list[Model] = []

    def add_leaf(self, parent: int | None, rows: int, sigma: float, model: Model) -> None:
        self._add(parent, {"leaf": True, "rows": rows, "sigma": sigma})
        self._leaf_models.append(model)

    def add_fork(self, parent: int | None, record: Entry, gate: Gate, blends: bool) -> int:
        """Returns the node's number."""
        shares = record["input_weights"]
        falling = np.argsort(-shares, kind="stable")
        weights = {self._names[i]: float(shares[i]) for i in falling if shares[i]}
        described = {"gate": gate.describe(self._names), "input_weights": weights}
        return self._add(parent, {"leaf": False, **record, **described, "blends": blends})

    def description(self) -> Description:
        nodes, leaves = self._nodes, len(self._leaf_models)
        depths = np.array([node["depth"] for node in nodes])
        shown = int(np.sum(np.cumsum(np.bincount(depths)[1:]) <= PRINTED_NODES))
        size = "one leaf" if leaves == 1 else f"{leaves} leaves, depth {depths.max()}"
        lines = [f"Tree of {size}", *self._draw(0, shown, "", "")]
        if hidden := int(np.sum(depths > shown)):
            lines.append(f"Not shown: {hidden} nodes below depth {shown}.")
        if leaves > 1:
            lines += LEGEND
        if leaves > PRINTED_LEAF_MODELS:
            lines.append(f"The models of the first {PRINTED_LEAF_MODELS} leaves:")
        parts = [model.describe(self._names) for model in self._leaf_models[:PRINTED_LEAF_MODELS]]
        return {"kind": "tree", "lines": lines, "parts": parts, "leaves": leaves, "nodes": nodes}

    def _add(self, parent: int | None, facts: Entry) -> int:
        depth = 1 if parent is None else self._nodes[parent]["depth"] + 1
        self._nodes.append({"parent": parent, "depth": depth, **facts})
        return len(self._nodes) - 1

    def _draw(self, number: int, depth: int, twig: str, indent: str) -> list[str]:
        node = self._nodes[number]
        lines = [f"{twig}{node['rows']} rows, σ {node['sigma']:.3g}"]
        if node["leaf"]:
            return lines
        lines[0] += (
            f" × {node['sigma_ratio']:.2g} by the split; MCR {node['mcr']:.1%}, "
            f"bound {node['mcr_bound']:.1%}{'; blended' if node['blends'] else ''}"
        )
        gate = "; ".join([*_all_lines(node["gate"]), _weights_text(node["input_weights"])])
        lines.append(f"{indent}{'│' if depth > 1 else ' '} {gate}")
        if depth > 1:
            low, high = (i for i, other in enumerate(self._nodes) if other["parent"] == number)
            lines += self._draw(low, depth - 1, f"{indent}├─ ", f"{indent}│  ")
            lines += self._draw(high, depth - 1, f"{indent}└─ ", f"{indent}   ")
        return lines


def _all_lines(description: Description) -> list[str]:
    nested = (line for part in description["parts"] for line in _all_lines(part))
    return [*description["lines"], *nested]


def _weights_text(weights: dict[str, float]) -> str:
    ranked = list(weights.items())
    texts = [f"{name} {share:.0%}" for name, share in ranked[:PRINTED_INPUTS]]
    if rest := ranked[PRINTED_INPUTS:]:
        texts.append(f"{len(rest)} others {sum(share for _, share in rest):.0%}")
    return "weight on " + (", ".join(texts) or "no input")
