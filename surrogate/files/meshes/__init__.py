"""Fields on a finite-element or finite-volume mesh.

`formats` picks a reader for a file. Each reader gives a `Series` of time steps, and each step is a
`Frame` of nodes, cells and arrays. `snapshots` stacks the chosen steps and fields of many runs.
"""

from surrogate.files.meshes.formats import is_mesh
from surrogate.files.meshes.mesh import POINTS, Mesh, Snapshots
from surrogate.files.meshes.search import find_snapshots
from surrogate.files.meshes.snapshots import read_mesh, read_run, read_snapshots
from surrogate.files.meshes.writing import MESH_SUFFIXES, write_mesh
from surrogate.files.meshes.xdmf import companion

__all__ = [
    "MESH_SUFFIXES", "POINTS", "Mesh", "Snapshots", "companion", "find_snapshots", "is_mesh",
    "read_mesh", "read_run", "read_snapshots", "write_mesh",
]  # fmt: skip
