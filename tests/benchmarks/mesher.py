"""A quick mesher of a plate whose length varies: python mesher.py SHAPE writes plate.vtk."""

import sys
from pathlib import Path

ACROSS = 40


def plate(shape):
    """The nodes and the triangles of a rectangle of 1 + shape by 1."""
    along = round(ACROSS * (1 + shape))
    nodes = [
        ((1 + shape) * i / (along - 1), j / (ACROSS - 1), 0.0)
        for i in range(along)
        for j in range(ACROSS)
    ]
    corners = [i * ACROSS + j for i in range(along - 1) for j in range(ACROSS - 1)]
    halves = (0, ACROSS, 1), (1, ACROSS, ACROSS + 1)
    return nodes, [[corner + step for step in half] for corner in corners for half in halves]


if __name__ == "__main__":
    nodes, cells = plate(float(sys.argv[1]))
    lines = ["# vtk DataFile Version 3.0", "plate", "ASCII", "DATASET UNSTRUCTURED_GRID"]
    lines += [f"POINTS {len(nodes)} double", *("{} {} {}".format(*node) for node in nodes)]
    lines += [f"CELLS {len(cells)} {4 * len(cells)}", *("3 {} {} {}".format(*c) for c in cells)]
    lines += [f"CELL_TYPES {len(cells)}", *["5"] * len(cells)]
    Path("plate.vtk").write_text("\n".join(lines) + "\n")
