"""OpenFOAM's forces and probes, which put brackets around vectors and around their names."""

import re
from itertools import islice

from surrogate.files.grid import HEAD_ROWS

_VALUE = re.compile(r"\(([^()]*)\)|([^\s()]+)")  # a number, or the components of a tensor
_RUN = re.compile(r"\s*[-+.\d][-+.\deE]*\s[-+.\deEnaif\s()]*")
_TITLE = re.compile(r"(\w*)\(([^()]*)\)|([^\s()]+)")
_PROBES = re.compile(r"#\s*(?:Probe|Time)((?:\s+\d+)+)\s*")
_COMPONENTS = {3: "x y z", 6: "xx xy xz yy yz zz", 9: "xx xy xz yx yy yz zx zy zz"}


def flattened(lines: list[str]) -> list[str]:
    """The lines with a column and a title for each component. Other files stay as they are."""
    head = islice((i for i, line in enumerate(lines) if not line.startswith("#")), HEAD_ROWS)
    if (start := next((i for i in head if _RUN.fullmatch(lines[i])), None)) is None:
        return lines
    sizes = [len((tensor or number).split()) for tensor, number in _VALUE.findall(lines[start])]
    if max(sizes) == 1 and not lines[0].startswith("# Probe"):
        return lines
    runs = [line.replace("(", " ").replace(")", " ") for line in lines[start:]]
    return [*(_header(line, sizes) for line in lines[:start]), *runs]


def _header(line: str, sizes: list[int]) -> str:
    """`Time forces(pressure viscous)` becomes `Time forces_pressure_x forces_pressure_y ...`."""
    if probes := _PROBES.fullmatch(line):
        names = ["Time", *(f"probe{number}" for number in probes[1].split())]
    elif re.match(r"#\s*Time\s+\S", line):
        names = [
            f"{group}_{name}" if group else name
            for group, members, alone in _TITLE.findall(line[1:].replace(",", " "))
            for name in (members or alone).split()
        ]
    else:
        return line
    if len(names) == len(sizes):
        names = [
            f"{name}_{part}" if size > 1 else name
            for name, size in zip(names, sizes, strict=True)
            for part in _COMPONENTS.get(size, "").split() or map(str, range(1, size + 1))
        ]
    return "# " + " ".join(names)
