"""How a model's outputs divide into named fields, and the mesh that they live on."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.files.meshes.mesh import Mesh, as_plain_data, from_plain_data
from surrogate.files.table import Column

if TYPE_CHECKING:
    from surrogate.emulator import Emulator


@final
@attrs.frozen
class Field:
    """One named output: a number, a curve, or values on a mesh."""

    name: str
    shape: tuple[int, ...]  # in one run
    start: int  # its first place in a row of outputs that is flattened in C order
    is_complex: bool = False

    @property
    def part(self) -> slice:
        return slice(self.start, self.start + prod(self.shape))

    def of(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """(n, ...) of all outputs -> (n, *shape)."""
        values = outputs.reshape(len(outputs), -1)[:, self.part].reshape(-1, *self.shape)
        return values if self.is_complex else values.real


def lay_out(columns: Mapping[str, Column]) -> tuple[Field, ...]:
    """Fields side by side, in the order given."""
    starts = accumulate((prod(column.shape[1:]) for column in columns.values()), initial=0)
    return tuple(
        Field(name, tuple(column.shape[1:]), start, column.dtype.kind == "c")
        for (name, column), start in zip(columns.items(), starts, strict=False)
    )


def attachments(fields: Sequence[Field], mesh: Mesh | None) -> dict[str, Any]:
    """What to save with a model, for `output_fields` and `saved_mesh` to find."""
    data: dict[str, Any] = {"fields": tuple(attrs.asdict(f, recurse=False) for f in fields)}
    return data if mesh is None else data | {"mesh": as_plain_data(mesh)}


def output_fields(emulator: "Emulator") -> tuple[Field, ...]:
    """The fields of any model. One that was fitted on a bare array has a single one, y or Y."""
    outputs = emulator.outputs
    if "fields" in emulator.attachments:
        return tuple(Field(**data) for data in emulator.attachments["fields"])
    if outputs.names and len(outputs.names) == np.prod(outputs.shape):
        return tuple(Field(n, (), i, outputs.is_complex) for i, n in enumerate(outputs.names))
    return (Field("Y" if outputs.shape else "y", outputs.shape, 0, outputs.is_complex),)


def saved_mesh(emulator: "Emulator") -> Mesh | None:
    """The mesh of a model that was fitted on snapshots."""
    return from_plain_data(emulator.attachments["mesh"]) if "mesh" in emulator.attachments else None
