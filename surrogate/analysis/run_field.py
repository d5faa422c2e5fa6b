"""One quantity in one run: the solver's values, the model's, and where they sit."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, final

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.counterparts import counterpart
from surrogate.analysis.quantities import column_name, restore
from surrogate.core.arrays import Array
from surrogate.emulator import Emulator
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.placement import Placement
from surrogate.encoding.snapshots import as_range
from surrogate.files.fields import saved_mesh
from surrogate.files.meshes import POINTS, Mesh
from surrogate.files.shapes import moved


class Miss(NamedTuple):
    """The value that a run's prediction is furthest from."""

    name: str  # such as S[12, 0]; with a position, only the component: S[0]
    true: float
    predicted: float
    position: Array | None  # its time, if it has one, and its coordinates
    peak: float  # the largest true size in that run

    @property
    def error(self) -> float:
        return abs(self.predicted - self.true)


@final
@attrs.frozen(eq=False)
class RunField:
    """`true` and `predicted` hold a value for each of the quantity's flat columns."""

    emulator: Emulator  # on the run's points
    quantity: Quantity
    number: int
    inputs: Array
    true: Array
    predicted: Array
    mesh: Any  # in the run's shape, or None

    @classmethod
    def of(cls, run: Comparison, model: Emulator, quantity: Quantity, mesh: Any) -> Self:
        """From the comparison of one `run`, for a quantity of the `model`."""
        own, layout = counterpart(model, run.emulator, quantity), run.emulator.outputs
        true, predicted = run.values(as_range(own.columns))
        if _nodes_move(mesh):
            nodes = next(each for each in layout.quantities if each.name == POINTS)
            last = restore(run.emulator, nodes, run.true(nodes.columns)[0])
            mesh = attrs.evolve(mesh, points=last.reshape(-1, *nodes.shape[-2:])[-1])
        return cls(
            run.emulator, own, int(run.numbers[0]), run.table[0], true[0], predicted[0], mesh
        )

    @property
    def placement(self) -> Placement | None:
        return placement_of(self.emulator, self.quantity)

    def largest_miss(self) -> Miss:
        own = int(np.nanargmax(np.abs(self.predicted - self.true)))
        column, position = self.quantity.columns[[own]], None
        name = column_name(self.emulator, self.quantity, column[0])
        place = own // (1 + self.emulator.outputs.is_complex)
        index = dict(enumerate(np.unravel_index(place, self.quantity.shape or (1,))))
        nodes = np.asarray(getattr(self.mesh, "points", ()))
        if placement := self.placement:
            (point,), _ = placement.locate(column)
            position, start = placement.points[np.array([point])][0], len(placement.before)
            if _nodes_move(self.mesh) and len(placement.points.factors[-1]) == len(nodes):
                position[-nodes.shape[1] :] = nodes[point % len(nodes)]
            axes = range(start, start + len(placement.points.shape))
        elif len(nodes) in self.quantity.shape:
            axes = range(start := self.quantity.shape.index(len(nodes)), start + 1)
            position = nodes[index[start]]
        if position is not None and name.endswith("]"):
            components = ", ".join(str(k) for axis, k in index.items() if axis not in axes)
            name = name.rpartition("[")[0] + f"[{components}]" * bool(components)
        peak = float(np.nanmax(np.abs(self.true)))
        return Miss(name, float(self.true[own]), float(self.predicted[own]), position, peak)


def _nodes_move(mesh: Any) -> bool:
    return POINTS in getattr(mesh, "locations", ())


def placement_of(emulator: Emulator, quantity: Quantity) -> Placement | None:
    return next((p for p in emulator.all_placements.values() if p.holds(quantity.columns)), None)


def on_kept_mesh(emulator: Emulator, row: int, mesh: Mesh, true: Mapping[str, Array]) -> Comparison:
    """A held-out run on its whole mesh. Each node has the error of the nearest validated one."""
    there = moved(emulator, mesh)
    base, held = there.underived, there.underived.held_out().of_run(row)
    given = held.true()
    errors = held.predictions.values() - given
    for quantity in (each for each in base.outputs.quantities if each.name in true):
        unpadded = true[quantity.name][tuple(map(slice, quantity.shape))]
        given[0, quantity.columns] = unpadded.ravel()
    pair = there.completed(given), there.completed(given + errors)
    return Comparison(there, held.numbers, 1, held.predictions, *pair, mesh=saved_mesh(there))
