"""python mesh.py RADIUS [SIZE] writes mesh.inp: a 120 x 30 mm plate with a hole, in S6 shells.

SIZE is the length in mm of the elements at the hole. They grow away from it.
loads.inp gets the forces on the free end.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

LENGTH, HALF_WIDTH, CENTRE = 120.0, 15.0, np.array([40.0, 0.0])
GROWTH, COARSEST = 0.2, 5.0  # of the elements' size: with distance, and in all

radius, finest = float(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0.8


def distance(points):
    return np.linalg.norm(points - CENTRE, axis=-1) - radius


def size(points):
    return np.minimum(finest + GROWTH * distance(points), COARSEST * finest)


def side(start, end):
    """Corners along a straight edge, without its end."""
    fine = np.linspace(start, end, 1000)
    elements = np.cumsum(np.linalg.norm(fine[1] - fine[0]) / size(fine))
    wanted = np.linspace(elements[0], elements[-1], round(elements[-1]), endpoint=False)
    return np.column_stack([np.interp(wanted, elements, axis) for axis in fine.T])


def rings():
    """Corners on circles about the hole, from its rim outwards."""
    at, number = radius, 0
    while at < LENGTH:
        step = size(CENTRE + np.array([at, 0]))
        if step == COARSEST * finest:  # the far mesh is the same for every radius
            number = round(at / (0.87 * step))
            at = 0.87 * step * number
        count = 4 * round(np.pi / 2 * at / step)
        angles = 2 * np.pi * (np.arange(count) + number % 2 / 2) / count
        yield CENTRE + at * np.column_stack([np.cos(angles), np.sin(angles)])
        at, number = at + 0.87 * step, number + 1


box = np.array([[0, -1], [1, -1], [1, 1], [0, 1]]) * [LENGTH, HALF_WIDTH]
outline = np.vstack([side(a, b) for a, b in zip(box, np.roll(box, -1, axis=0), strict=True)])
inner = np.vstack(list(rings()))
margin = np.minimum(inner - box[0], box[2] - inner).min(axis=1)
corners = np.vstack([outline, inner[margin > 0.55 * size(inner)]])
triangles = Delaunay(corners).simplices
triangles = triangles[distance(corners[triangles].mean(axis=1)) > 0]

ends = np.sort(np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=-1)).reshape(-1, 2)
edges, middles = np.unique(ends, axis=0, return_inverse=True)
halfway = corners[edges].mean(axis=1)
on_rim = (distance(corners[edges]) < 1e-9).all(axis=1)
outward = halfway[on_rim] - CENTRE
halfway[on_rim] = CENTRE + radius * outward / np.linalg.norm(outward, axis=1, keepdims=True)
nodes = np.vstack([corners, halfway])
elements = np.hstack([triangles, len(corners) + middles.reshape(-1, 3)]) + 1

lines = ["*NODE", *(f"{n},{x:.8f},{y:.8f},0" for n, (x, y) in enumerate(nodes, 1))]
lines += ["*ELEMENT,TYPE=S6,ELSET=PLATE"]
lines += [",".join(map(str, [n, *own])) for n, own in enumerate(elements, 1)]
lines += ["*NSET,NSET=ROOT", *map(str, np.flatnonzero(nodes[:, 0] == 0) + 1)]
Path("mesh.inp").write_text("\n".join(lines) + "\n")

# Unit forces, spread evenly over the free end by Simpson's rule. The deck's amplitudes scale them.
free = np.flatnonzero((corners[edges, 0] == LENGTH).all(axis=1))
lengths, shares = np.ptp(corners[edges[free], 1], axis=1), np.zeros(len(nodes))
np.add.at(shares, np.c_[edges[free], len(corners) + free], np.outer(lengths, [1, 1, 4]))
lines = []
for axis, amplitude in enumerate(["FX", "FY"], 1):
    lines += [f"*CLOAD,AMPLITUDE={amplitude}"]
    lines += [f"{n + 1},{axis},{shares[n] / shares.sum():.10f}" for n in np.flatnonzero(shares)]
Path("loads.inp").write_text("\n".join(lines) + "\n")
