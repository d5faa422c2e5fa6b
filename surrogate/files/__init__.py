"""Runs as people keep them: tables, arrays and meshes."""

from surrogate.files.fields import Field, output_fields, saved_mesh
from surrogate.files.formats import read_table
from surrogate.files.meshes import Mesh, Snapshots, read_mesh, read_snapshots
from surrogate.files.table import Table

__all__ = [
    "Field", "Mesh", "Snapshots", "Table", "output_fields", "read_mesh", "read_snapshots",
    "read_table", "saved_mesh",
]  # fmt: skip
