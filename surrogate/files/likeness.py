"""Whether a mesh has the shape that some inputs describe, judged by the meshes of the runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.emulator import Emulator
from surrogate.files.meshes.mesh import Mesh, in_space

MISSES = 3.0  # the tolerance, in the largest leave-one-out errors of the trend
SHARE_OF_RANGE = 0.05  # it is at least this, since a finer mesh follows a curve more closely
ROUNDING = 1e-3  # of a moment's scale


def shape_attachment(emulator: Emulator, meshes: Sequence[Mesh]) -> dict[str, Any]:
    """The trend of the meshes' moments with the inputs. `meshes` has one for each row of the fit.

    It is a sum of parabolas, or of lines, whichever has two runs for each coefficient.
    """
    held = emulator.held_out()
    features = _features(emulator, held.predictions.table)
    if len(features) < 2 * features.shape[1]:
        features = features[:, : features.shape[1] // 2 + 1]
    if len(features) < 2 * features.shape[1]:
        return {}
    moments = np.array([_moments(meshes[row]) for row in held.numbers])
    inverse = np.linalg.pinv(features)
    weights, leverages = inverse @ moments, np.vecdot(features, inverse.T)
    misses = np.abs(features @ weights - moments) / np.maximum(1 - leverages, 1e-12)[:, None]
    scales = np.repeat([moments[:, 0].max(), moments[:, 4:].max()], [1, 6])
    floor = SHARE_OF_RANGE * np.ptp(moments, axis=0) + ROUNDING * scales
    return {"shapes": {"weights": weights, "tolerances": MISSES * misses.max(axis=0) + floor}}


def suits(emulator: Emulator, mesh: Mesh, table: Array) -> Mask:
    """(n,): False for the inputs whose shape is surely another."""
    if (trend := emulator.attachments.get("shapes")) is None or not mesh.cells:
        return np.ones(len(table), bool)
    expected = _features(emulator, table)[:, : len(trend["weights"])] @ trend["weights"]
    return np.asarray((np.abs(expected - _moments(mesh)) <= trend["tolerances"]).all(axis=1))


def _features(emulator: Emulator, table: Array) -> Array:
    x = emulator.inputs.encode(table) - 0.5
    return np.column_stack([np.ones(len(x)), x, x**2])


def _moments(mesh: Mesh) -> Array:
    """(7,): its length, area or volume; its centroid; and its radii of gyration along the axes."""
    nodes, sizes = in_space(mesh.points), mesh.measures["point"] + 1e-300
    centroid = np.average(nodes, 0, sizes)
    return np.hstack([sizes.sum(), centroid, np.average((nodes - centroid) ** 2, 0, sizes) ** 0.5])
