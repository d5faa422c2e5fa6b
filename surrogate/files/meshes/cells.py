"""A mesh's cells in flat arrays.

Types have meshio's names and node order, in which the corners come first. A finite-volume mesh may
change its type from one cell to the next, so nothing here does array work block by block.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Indices

Block: TypeAlias = tuple[str, Indices]  # a type, and (cells, nodes of each)
CORNERS = {
    "vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "pyramid": 5, "wedge": 6,
    "hexahedron": 8,
}  # fmt: skip
_NONE = np.empty(0, np.intp)


def linear_type(kind: str) -> str:
    """The type with the same corners: tetra for tetra10, or for VTK_LAGRANGE_TETRAHEDRON."""
    name = re.sub(r"^vtk_(lagrange|bezier)_|\d+$", "", kind.lower())
    return {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}.get(name, name)


def node_count(kind: str) -> int:
    """4 for tetra, and 10 for tetra10."""
    return CORNERS.get(kind) or int(kind.removeprefix(linear_type(kind)))


def offsets_of(sizes: Indices) -> Indices:
    """Where each of several lists starts when they are joined, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)


class Faces(NamedTuple):
    """The faces of polyhedra, in the order of their cells."""

    cells: Indices = _NONE  # (faces,)
    sizes: Indices = _NONE  # (faces,)
    nodes: Indices = _NONE  # (sum of sizes,)


@final
@attrs.frozen(eq=False)
class Cells:
    """Blocks of consecutive cells that share a type and a number of nodes."""

    kinds: tuple[str, ...]  # (blocks,)
    counts: Indices  # (blocks,): cells in each
    widths: Indices  # (blocks,): nodes in each of its cells
    nodes: Indices  # (counts @ widths,)
    faces: Faces = Faces()  # noqa: RUF009

    @classmethod
    def of(cls, blocks: Iterable[tuple[str, Any]], faces: Faces = Faces()) -> Self:  # noqa: B008
        tables = [(kind, np.asarray(table, np.intp)) for kind, table in blocks if len(table)]
        counts, widths = np.array([t.shape for _, t in tables], np.intp).reshape(-1, 2).T
        nodes = np.concatenate([_NONE, *(table.ravel() for _, table in tables)])
        return cls(tuple(kind for kind, _ in tables), counts, widths, nodes, faces)

    @classmethod
    def joined(cls, pieces: Sequence["Cells"], first_nodes: Iterable[int]) -> Self:
        """One piece after another, with the nodes of each numbered from its `first_nodes`."""
        first_cells = offsets_of(np.array([len(piece) for piece in pieces]))
        shifted = [
            (p.counts, p.widths, p.nodes + n, p.faces.cells + c, p.faces.sizes, p.faces.nodes + n)
            for p, n, c in zip(pieces, first_nodes, first_cells[:-1], strict=True)
        ]
        counts, widths, nodes, *faces = map(np.concatenate, zip(*shifted, strict=True))
        kinds = tuple(kind for piece in pieces for kind in piece.kinds)
        return cls(kinds, counts, widths, nodes, Faces(*faces))

    def __len__(self) -> int:
        return int(self.counts.sum())

    @property
    def sizes(self) -> Indices:
        """(cells,): how many nodes each has."""
        return np.repeat(self.widths, self.counts)

    def blocks(self) -> tuple[Block, ...]:
        ends = np.cumsum(self.counts * self.widths)
        layout = zip(self.kinds, ends, self.counts, self.widths, strict=True)
        return tuple(
            (kind, self.nodes[end - count * width : end].reshape(count, width))
            for kind, end, count, width in layout
        )

    def by_type(self) -> Iterator[tuple[str, Indices, Indices]]:
        """For each type and width: the type, its cells' numbers, and their places in `nodes`."""
        groups: dict[tuple[str, int], int] = {}
        pairs = zip(self.kinds, self.widths.tolist(), strict=True)
        labels = np.repeat([groups.setdefault(pair, len(groups)) for pair in pairs], self.counts)
        starts = offsets_of(self.sizes)
        for (kind, width), label in groups.items():
            numbers = np.flatnonzero(labels == label)
            yield kind, numbers, starts[numbers, None] + np.arange(width)

    def match(self, other: "Cells") -> bool:
        """Whether each cell has the same nodes. Formats list them in different orders."""
        if self is other or (
            self.counts.tolist() == other.counts.tolist()
            and self.widths.tolist() == other.widths.tolist()
            and np.array_equal(self.nodes, other.nodes)
        ):
            return True
        return np.array_equal(self.sizes, other.sizes) and all(
            np.array_equal(np.sort(self.nodes[places]), np.sort(other.nodes[places]))
            for _, _, places in self.by_type()
        )
