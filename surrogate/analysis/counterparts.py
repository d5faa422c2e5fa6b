"""Which values of a model on one run's own points stand for those of the model itself."""

from collections.abc import Sequence

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.emulator import Emulator
from surrogate.encoding.interpolation import nearest
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.placement import Placement

SHAPES = 24  # that a point must lie in


def nearest_columns(emulator: Emulator, there: Emulator) -> Indices:
    """(m,): for each flat column, that of the same component at the nearest point `there`."""
    columns = np.zeros(emulator.outputs.size, np.intp)
    for quantity in emulator.outputs.quantities:
        if len((own := counterpart(emulator, there, quantity)).columns) == len(quantity.columns):
            columns[quantity.columns] = own.columns
    for name, old in emulator.all_placements.items():
        if (new := there.all_placements[name]).points is not old.points:
            near = nearest(*(each.points[np.arange(len(each.points))] for each in (new, old)))
            points, components = old.locate(old.columns)
            columns[old.columns] = new.column(near[points], components)
    return columns


def counterpart(emulator: Emulator, there: Emulator, quantity: Quantity) -> Quantity:
    """The quantity `there`, where the components of a field may have been joined to one."""
    for each in there.outputs.quantities:
        if each.name == quantity.name:
            return each
    old = next(each for each in emulator.placements if each.holds(quantity.columns))
    new, components = there.all_placements[old.name], np.unique(old.locate(quantity.columns)[1])
    columns = np.sort(new.column(np.arange(len(new.points))[:, None], components), axis=None)
    return Quantity(quantity.name, (len(columns) // (1 + there.outputs.is_complex),), columns)


def in_every_shape(placement: Placement, runs: Sequence[Emulator], quantity: Quantity) -> Quantity:
    """The part of a field that lies on the meshes of all the runs, and in none of their holes.

    A point is on a mesh if its nearest node is no farther than that node's own neighbours.
    """
    from scipy.spatial import KDTree

    width = placement.points.factors[-1].shape[1]
    positions = placement.points[placement.locate(quantity.columns)[0]][:, -width:]
    inside = np.ones(len(positions), bool)
    meshes = (each.all_placements[placement.name].points.factors[-1] for each in runs)
    for nodes in [own for own in meshes if own is not placement.points.factors[-1]][:SHAPES]:
        tree = KDTree(np.unique(nodes[:, -width:], axis=0))
        distances, near = tree.query(positions)
        inside &= distances <= tree.query(tree.data[near], [min(2 * width + 1, tree.n)])[0][:, 0]
    size = int(inside.sum()) * quantity.size // len(inside)  # a complex value has two columns
    return Quantity(quantity.name, (size,), quantity.columns[inside])
