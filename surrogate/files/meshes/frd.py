"""CalculiX's results, `.frd`, as text or binary.

pyvista-frd-reader parses the values. It takes a mode's frequency for a time, and keeps only one of
the steps that share a time. So it is given the mesh and one step at a time.
"""

import re
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import require
from surrogate.files.meshes.frames import Frame, Label, Loader, MeshError, Series, warn_of_gaps
from surrogate.files.meshes.grids import frame_of

_HEADING = re.compile(
    rb"  100CL.{5}(?P<time>.{12})(?P<nodes>[ \d]{12}).{20}(?P<kind>[ \d]{2})(?P<step>[ \d]{5}).*\n"
    rb" -4  (?P<name>\S+)"
)
_NODE = re.compile(rb"^ -1(.{10})", re.MULTILINE)
_MODAL = (2, 4)  # the kinds of analysis that are frequency and buckling
_MODE_LINE = 80  # bytes before a heading, in which a complex mode says that it is one
_END, _BLOCK_END, _ELEMENTS = b" 9999", b"\n -3", b"\n    3C"
_NODE_NUMBERS = Label("point", "original_node_ids")


class _Block(NamedTuple):
    """One array at one step."""

    name: str
    time: float
    nodes: int
    is_modal: bool
    step: int
    content: bytes


def read_frd(path: Path) -> Series:
    """The increments are the time steps. Mode shapes hold at all of them, as DISP_mode1, ..."""
    content = path.read_bytes().rstrip()
    headings = list(_HEADING.finditer(content))
    if not headings and _ELEMENTS in content and content.endswith(_BLOCK_END):
        content += b"\n" + _END  # *NO ANALYSIS stops after the mesh
    if not content.endswith(_END):
        raise MeshError("it is cut short, as when the solver stops on an error")
    edges = [*(heading.start() for heading in headings), len(content) - len(_END)]
    blocks = [
        _block(heading, content[start:stop])
        for heading, (start, stop) in zip(headings, pairwise(edges), strict=True)
    ]
    parse = cache(partial(_parse, content[: edges[0]]))
    steps = [tuple(own) for _, own in groupby(blocks, lambda block: block.step)]
    increments = [step for step in steps if not step[0].is_modal]
    modes = [step for step in steps if step[0].is_modal and step[0].time]  # not the base state

    def values(step: tuple[_Block, ...], block: _Block) -> NDArray[Any]:
        return _with_gaps(parse(step), block)

    shapes: dict[Label, Loader] = {
        Label("point", f"{block.name}_mode{number}"): partial(values, step, block)
        for number, step in enumerate(modes, 1)
        for block in step
    }

    def frame(place: int) -> Frame:
        step = increments[place] if increments else ()
        own: dict[Label, Loader] = {
            Label("point", block.name): partial(values, step, block) for block in step
        }
        return attrs.evolve(parse(step), arrays=own | shapes)

    return Series(tuple(step[0].time for step in increments), frame)


def _block(heading: re.Match[bytes], content: bytes) -> _Block:
    time, nodes, kind, step, name = heading.groups()
    before = heading.string[max(heading.start() - _MODE_LINE, 0) : heading.start()]
    is_modal = int(kind) in _MODAL or b"1PMODE" in before
    return _Block(name.decode(), float(time), int(nodes), is_modal, int(step), content)


def _parse(mesh: bytes, step: tuple[_Block, ...]) -> Frame:
    with TemporaryDirectory() as folder:
        path = Path(folder, "step.frd")
        path.write_bytes(b"".join([mesh, *(block.content for block in step), _END, b"\n"]))
        grid = require("pyvista_frd", "meshes").read(path)
    return frame_of(grid if step else grid.remove_unused_points())  # the solver's own, for MPCs


def _with_gaps(frame: Frame, block: _Block) -> NDArray[Any]:
    """The parser gives 0 at the nodes that a block leaves out."""
    values = frame.values(label := Label("point", block.name))
    if block.nodes >= len(values):
        return values
    is_given = np.isin(frame.values(_NODE_NUMBERS), list(map(int, _NODE.findall(block.content))))
    if is_given.sum() != block.nodes:
        raise MeshError(f"'{block.name}' is binary, and on a set of nodes. Write it as text")
    warn_of_gaps(label)
    return np.where(is_given, values.T, np.nan).T
