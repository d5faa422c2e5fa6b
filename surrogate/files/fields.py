"""How a model's outputs divide into named fields, and the mesh that they live on."""

from collections.abc import Mapping
from math import prod
from typing import TYPE_CHECKING, Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.files.meshes.mesh import Mesh, as_plain_data, from_plain_data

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


def declaration(outputs: Mapping[str, Any]) -> tuple[Any, str | None]:
    """Named arrays (n, ...) as the `y` and the `groups` of a `Surrogate`.

    A dict would be predicted flat, so a lone array goes bare, and its name labels all of it.
    """
    (name, first), *others = outputs.items()
    return (dict(outputs), None) if others else (first, name)


def mesh_attachment(mesh: Mesh | None) -> dict[str, Any]:
    """What to save with a model, for `saved_mesh` to find."""
    return {} if mesh is None else {"mesh": as_plain_data(mesh)}


def run_meshes_attachment(meshes: Mapping[int, Mesh]) -> dict[str, Any]:
    """What to save with a model, for `saved_run_meshes` to find."""
    return {"run_meshes": {str(row): as_plain_data(mesh) for row, mesh in meshes.items()}}


def saved_run_meshes(emulator: "Emulator") -> dict[int, Mesh]:
    """If each run had its own, those of a typical and the worst held-out run, by row of the fit."""
    saved = emulator.attachments.get("run_meshes", {})
    return {int(row): from_plain_data(mesh) for row, mesh in saved.items()}


def output_fields(emulator: "Emulator") -> tuple[Field, ...]:
    """The fields of any model. One that was fitted on a bare array has a single one, y or Y."""
    outputs = emulator.outputs
    if emulator.base is not None:
        added = outputs.quantities[len(emulator.base.outputs.quantities) :]
        depth, sizes = 1 + outputs.is_complex, np.hypot(emulator.mean, emulator.std)
        return output_fields(emulator.base) + tuple(
            Field(
                q.name,
                q.shape,
                int(q.columns[0]) // depth,
                depth > 1 and any(sizes[q.columns[1::2]] > 0),
            )
            for q in added
        )
    found: list[tuple[str, tuple[int, ...], int]]
    if outputs.names:
        found = [(name, (), start) for start, name in enumerate(outputs.names)]
    elif outputs.from_dict or len(outputs.quantities) == 1:
        depth = 1 + outputs.is_complex
        found = [(q.name, q.shape, int(q.columns[0]) // depth) for q in outputs.quantities]
    else:
        found = [("Y", outputs.shape, 0)]
    if len(found) == 1:
        name = emulator.attachments.get("array", found[0][0])
        return (Field(name, () if outputs.names else outputs.shape, 0, outputs.is_complex),)
    fields = tuple(Field(*each) for each in found)
    if not outputs.is_complex:
        return fields
    imaginary = np.hypot(emulator.mean, emulator.std)[1::2] > 0  # none, in a real one among them
    return tuple(attrs.evolve(f, is_complex=bool(imaginary[f.part].any())) for f in fields)


def saved_mesh(emulator: "Emulator") -> Mesh | None:
    """The mesh of a model that was fitted on snapshots. If they differ, it is the first run's."""
    return from_plain_data(emulator.attachments["mesh"]) if "mesh" in emulator.attachments else None
