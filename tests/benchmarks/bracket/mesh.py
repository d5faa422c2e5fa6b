"""python mesh.py HOLE THICKNESS FILLET writes mesh.inp: an angle bracket in C3D10, by Gmsh."""

import sys
from pathlib import Path

import gmsh
import numpy as np

hole, thickness, fillet = map(float, sys.argv[1:])
LENGTH, WIDTH, HEIGHT, WALL = 80, 30, 40, 8

gmsh.initialize()
gmsh.option.setNumber("General.Terminal", 0)
shapes = gmsh.model.occ
arm = shapes.addBox(0, 0, 0, LENGTH, WIDTH, thickness)
wall = shapes.addBox(0, 0, 0, WALL, WIDTH, HEIGHT)
corner = shapes.addBox(WALL, 0, thickness, fillet, WIDTH, fillet)
body, _ = shapes.fuse([(3, arm)], [(3, wall), (3, corner)])
groove = shapes.addCylinder(WALL + fillet, 0, thickness + fillet, 0, WIDTH, 0, fillet)
shapes.cut(body, [(3, groove), (3, shapes.addCylinder(35, WIDTH / 2, 0, 0, 0, HEIGHT, hole))])
shapes.synchronize()
gmsh.option.setNumber("Mesh.MeshSizeMax", 2.1)
gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 16)
gmsh.model.mesh.generate(3)
gmsh.model.mesh.setOrder(2)

tags, coordinates, _ = gmsh.model.mesh.getNodes()
nodes = coordinates.reshape(-1, 3)
elements = gmsh.model.mesh.getElementsByType(11)[1].reshape(-1, 10)[:, [*range(8), 9, 8]]
lines = [
    "*NODE",
    *(f"{n},{x:.7f},{y:.7f},{z:.7f}" for n, (x, y, z) in zip(tags, nodes, strict=True)),
]
lines += ["*ELEMENT,TYPE=C3D10,ELSET=PART"]
lines += [",".join(map(str, [n, *own])) for n, own in enumerate(elements, 1)]
for name, x in ("BACK", 0), ("END", LENGTH):
    lines += [f"*NSET,NSET={name}", *map(str, tags[np.isclose(nodes[:, 0], x, atol=1e-6)])]
Path("mesh.inp").write_text("\n".join(lines) + "\n")
