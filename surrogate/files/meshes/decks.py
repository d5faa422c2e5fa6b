"""The nodes and elements in a deck of CalculiX or Abaqus. meshio lacks many of their types."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surrogate.files.meshes.cells import Cells, node_count
from surrogate.files.meshes.frames import Frame, MeshError, Series

_TYPES = {  # by a pattern for the start of the name, up to its count of nodes
    r"[DF]?C?3D(\d+)": {
        4: "tetra", 5: "pyramid", 6: "wedge", 8: "hexahedron", 10: "tetra10", 15: "wedge15",
        20: "hexahedron20",
    },
    r"(?:D?S|M3D|CPS|CPE|D?CAX|DC2D)(\d+)": {3: "triangle", 4: "quad", 6: "triangle6", 8: "quad8"},
    r"T[23]D(\d)": {2: "line", 3: "line3"},
    r"B[23](\d)": {1: "line", 2: "line3"},
}  # fmt: skip
_ORDERS = {"line3": [0, 2, 1], "wedge": [0, 2, 1, 3, 5, 4]}  # to meshio's order of nodes


def read_deck(path: Path) -> Series:
    """As in the solver's results, nodes that no element uses are left out. So are springs."""
    nodes: dict[int, list[float]] = {}
    blocks = []
    for keyword, options, rows in _cards(path):
        if keyword == "NODE":
            nodes |= {int(row[0]): [float(x or 0) for x in (*row, "", "")[1:4]] for row in rows}
        elif keyword == "ELEMENT" and (kind := _cell_type(options.get("TYPE", "").upper())):
            numbers = np.array([cell for row in rows for cell in row if cell], dtype=np.intp)
            own = numbers.reshape(-1, 1 + node_count(kind))[:, 1:]
            blocks.append((kind, own[:, _ORDERS.get(kind, slice(None))]))
        elif keyword == "INSTANCE":
            raise MeshError("it is an assembly of parts. Write it without them, or as a .vtu file")
    if not blocks:
        raise MeshError("it has no *ELEMENT card with beams, shells or solids")
    used = np.unique(np.concatenate([own for _, own in blocks], axis=None))
    if lacking := set(used.tolist()) - nodes.keys():
        raise MeshError(f"its elements use node {min(lacking)}, which it lacks")
    points = np.array([nodes[number] for number in used.tolist()])
    cells = Cells.of((kind, np.searchsorted(used, own)) for kind, own in blocks)
    return Series((), lambda step: Frame(points, cells, {}))


def _cell_type(element: str) -> str | None:
    for pattern, kinds in _TYPES.items():
        if match := re.match(pattern, element):
            return kinds.get(int(match[1]))
    return None


def _cards(path: Path) -> Iterator[tuple[str, dict[str, str], list[list[str]]]]:
    """Each keyword, with its options and its rows of data."""
    for card in re.split(r"^\*", "\n".join(_lines(path)), flags=re.MULTILINE)[1:]:
        heading, *rows = card.splitlines()
        yield *_heading(heading), [row.split(",") for row in rows]


def _heading(line: str) -> tuple[str, dict[str, str]]:
    keyword, *options = line.split(",")
    pairs = (option.partition("=") for option in options)
    return keyword.upper(), {name.upper(): value for name, _, value in pairs}


def _lines(path: Path) -> Iterator[str]:
    """Without comments and blanks, and with those of the included files."""
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        line = "".join(line.split())
        if line.upper().startswith("*INCLUDE,"):
            yield from _lines(path.parent / _heading(line)[1]["INPUT"].strip('"'))
        elif line.strip(",") and not line.startswith("**"):
            yield line
