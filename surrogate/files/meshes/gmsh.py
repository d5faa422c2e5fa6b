"""Gmsh's .msh files of versions 2 and 4, as text or binary.

Values are listed by the tags of nodes or elements, in any order, with a section for each time
step and partition. meshio drops the tags and the steps, and VTK has no reader.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import require
from surrogate.files.meshes.cells import Cells, node_count
from surrogate.files.meshes.frames import (
    Frame,
    Label,
    MeshError,
    Series,
    overlaid,
    refusal,
    warn_of_gaps,
)

_HEADING = re.compile(rb"\s*\$(\w+)[ \t]*\r?\n")
_LOCATIONS = {"NodeData": "point", "ElementData": "cell", "ElementNodeData": "cell"}
_HEXAHEDRON = [*range(8), 8, 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15]
_WEDGE = [*range(6), 6, 9, 7, 12, 14, 13, 8, 10, 11]
_ORDERS = {  # from Gmsh's order of nodes to VTK's
    "tetra10": [*range(8), 9, 8],
    "hexahedron20": _HEXAHEDRON,
    "hexahedron27": [*_HEXAHEDRON, 22, 23, 21, 24, 20, 25, 26],
    "wedge15": _WEDGE,
    "wedge18": [*_WEDGE, 15, 17, 16],
    "pyramid13": [*range(5), 5, 8, 10, 6, 7, 9, 11, 12],
}


@final
class _Numbers:
    """A section's numbers in turn. Their C types matter only if it is binary."""

    def __init__(self, body: bytes, is_binary: bool) -> None:
        self._body, self._is_binary, self._place = body, is_binary, 0
        self._parsed = np.empty(0) if is_binary else np.fromstring(body, sep=" ")

    def take(self, kind: str, count: int) -> NDArray[Any]:
        start = self._place
        if self._is_binary:
            self._place += count * np.dtype(kind).itemsize
            values = np.frombuffer(self._body, kind, count, start)
        else:
            self._place += count
            values = self._parsed[start : self._place].reshape(count)
        return values if kind == "f8" else values.astype(np.intp, copy=False)

    def tagged(self, count: int, width: int) -> tuple[Indices, Array]:
        """Rows of an integer and `width` reals."""
        if not self._is_binary:
            table = self.take("f8", count * (1 + width)).reshape(count, 1 + width)
            return table[:, 0].astype(np.intp), table[:, 1:]
        row = np.dtype([("tag", "i4"), ("values", "f8", (width,))])
        rows = np.frombuffer(self._body, row, count, self._place)
        self._place += rows.nbytes
        return rows["tag"].astype(np.intp), rows["values"]


class _Format(NamedTuple):
    version: float
    is_binary: bool
    size: str  # an integer as wide as size_t


class _Data(NamedTuple):
    """A section of values."""

    section: str
    name: str
    time: float
    step: int
    width: int
    rows: int
    body: bytes


def read_gmsh(path: Path, requests: Sequence[str] | None) -> Series:
    sections: dict[str, bytes] = {}
    views: dict[Label, dict[int, list[_Data]]] = {}
    for name, body in _sections(path.read_bytes()):
        if name in _LOCATIONS:
            data = _data(name, body)
            steps = views.setdefault(Label(_LOCATIONS[name], data.name), {})
            steps.setdefault(data.step, []).append(data)
        elif sections.setdefault(name, body) != body and name in ("Nodes", "Elements"):
            raise MeshError("it holds several meshes")
    if not sections.keys() >= {"MeshFormat", "Nodes", "Elements"}:
        raise MeshError("it lacks Gmsh's $Nodes or $Elements. Save the mesh with the data")
    version, mode, size = sections["MeshFormat"].split()[:3]
    form = _Format(float(version), mode == b"1", f"i{int(size)}")
    node_tags, points = _nodes(sections["Nodes"], form)
    blocks = list(_elements(sections["Elements"], form))
    tagged = Cells.of((kind, nodes[:, _ORDERS.get(kind, slice(None))]) for kind, _, nodes in blocks)
    cells = attrs.evolve(tagged, nodes=_places(node_tags, tagged.nodes))
    tags = {"point": node_tags, "cell": np.concatenate([own for _, own, _ in blocks])}

    def series(label: Label, steps: list[list[_Data]]) -> Series:
        def frame(step: int) -> Frame:
            if steps[step][0].section == "ElementNodeData":
                load = refusal(f"'{label.name}' is $ElementNodeData. Save it as $NodeData")
                return Frame(points, cells, {label: load})
            own = partial(_values, label, steps[step], tags[label.location], form)
            return Frame(points, cells, {label: own})

        return Series(tuple(parts[0].time for parts in steps), frame)

    if requests is None:
        unread = dict.fromkeys(views, refusal("it was opened without its fields"))
        return Series((), lambda step: Frame(points, cells, unread))
    ordered = {label: [steps[step] for step in sorted(steps)] for label, steps in views.items()}
    return overlaid([([label], series(label, steps)) for label, steps in ordered.items()], requests)


def _sections(content: bytes) -> Iterator[tuple[str, bytes]]:
    place = 0
    while heading := _HEADING.match(content, place):
        name, closing = heading[1].decode(), b"$End" + heading[1]
        if (end := content.find(closing, heading.end())) < 0:
            raise MeshError(f"it is cut short in ${name}")
        yield name, content[heading.end() : end]
        place = end + len(closing)
    if content[place:].strip():
        raise MeshError(f"no section of a Gmsh file starts at byte {place}")


def _nodes(body: bytes, form: _Format) -> tuple[Indices, Array]:
    """Their tags and positions."""
    if form.version < 4:
        count, body = body.split(b"\n", 1)
        tags, points = _Numbers(body, form.is_binary).tagged(int(count), 3)
        return tags, points.copy()
    numbers, blocks = _Numbers(body, form.is_binary), []
    for _ in range(numbers.take(form.size, 2 if form.version == 4 else 4)[0]):
        (first, second, is_parametric), (size,) = numbers.take("i4", 3), numbers.take(form.size, 1)
        if form.version == 4:
            blocks.append(numbers.tagged(size, 3 + is_parametric * second))
        else:
            tags, width = numbers.take(form.size, size), 3 + is_parametric * first
            blocks.append((tags, numbers.take("f8", size * width).reshape(size, width)))
    return np.concatenate([t for t, _ in blocks]), np.vstack([p[:, :3] for _, p in blocks])


def _elements(body: bytes, form: _Format) -> Iterator[tuple[str, Indices, Indices]]:
    """Blocks of a type, the elements' tags, and the tags of their nodes."""
    kinds = require("meshio", "meshes").gmsh.gmsh_to_meshio_type
    if form.version >= 4:
        numbers = _Numbers(body, form.is_binary)
        for _ in range(numbers.take(form.size, 2 if form.version == 4 else 4)[0]):
            kind, (size,) = kinds[numbers.take("i4", 3)[2]], numbers.take(form.size, 1)
            width = 1 + node_count(kind)
            table = numbers.take("i4" if form.version == 4 else form.size, size * width)
            yield kind, table[::width], table.reshape(size, width)[:, 1:]
        return
    count, body = body.split(b"\n", 1)
    entries = (
        np.frombuffer(body, "i4", len(body) // 4)
        if form.is_binary
        else np.fromstring(body, np.intp, sep=" ")
    )
    place, left = 0, int(count)
    while left > 0:
        if form.is_binary:  # type, count, number of labels; then for each: tag, labels, nodes
            code, size, labels = entries[place : place + 3].tolist()
            place += 3 * (size > 1)
            tag, heading = (0, None) if size > 1 else (3, slice(0, 3))
            first_node = tag + 1 + labels
        else:  # tag, type, number of labels, labels, nodes
            code, labels = entries[place + 1 : place + 3].tolist()
            tag, heading, first_node = 0, slice(1, 3), 3 + labels
        width = first_node + node_count(kinds[code])
        if heading:
            size = _count_alike(entries[place:], width, heading)
        table = entries[place : place + size * width].reshape(size, width)
        yield kinds[code], table[:, tag], table[:, first_node:]
        place, left = place + table.size, left - size


def _count_alike(entries: Indices, width: int, heading: slice) -> int:
    """How many rows of `width` entries, from the first on, have the same heading."""
    rows = entries[: len(entries) // width * width].reshape(-1, width)[:, heading]
    count = 1
    while count < len(rows):  # doubling keeps it linear, even if the types alternate
        if (differs := (rows[count : 2 * count] != rows[0]).any(axis=1)).any():
            return count + int(differs.argmax())
        count *= 2
    return max(len(rows), 1)


def _data(section: str, body: bytes) -> _Data:
    """The heading has three lists, each after its length: strings, reals and integers."""
    lists, place = [], 0

    def line() -> bytes:
        nonlocal place
        start, place = place, body.index(b"\n", place) + 1
        return body[start:place].strip()

    for _ in range(3):
        lists.append([line() for _ in range(int(line()))])
    (name, *_), reals, integers = lists
    step, width, count = map(int, integers[:3])
    time = float(reals[0]) if reals else step
    return _Data(section, name.decode().strip('"'), time, step, width, count, body[place:])


def _values(label: Label, parts: list[_Data], tags: Indices, form: _Format) -> Array:
    values, is_given = np.full((len(tags), parts[0].width), np.nan), np.zeros(len(tags), bool)
    for part in parts:
        own, given = _Numbers(part.body, form.is_binary).tagged(part.rows, part.width)
        places = _places(tags, own)
        values[places], is_given[places] = given, True
    if not is_given.all():
        warn_of_gaps(label)
    return values


def _places(tags: Indices, sought: Indices) -> Indices:
    """Where in `tags` each of `sought` is."""
    table = np.full(tags.max() + 2, -1)
    table[tags] = np.arange(len(tags))
    places = table.take(sought, mode="clip")
    if places.min(initial=0) < 0:
        raise MeshError(f"it refers to the tag {sought[places.argmin()]}, which it lacks")
    return places
