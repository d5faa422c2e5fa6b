"""A surface as pixels, each of which knows the triangle that it shows and its place in it."""

from collections.abc import Iterator
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.plots.surface import Surface

PIXELS = 760, 420  # the most across and up
CANDIDATES = 1 << 19  # pairs of a triangle and a pixel, at once
SHARP = np.cos(np.radians(40))
SHADOW, OUTLINE = 0.3, 0.55


@final
@attrs.frozen(eq=False)
class Raster:
    """Values are interpolated before they are coloured, so that bands of colour are contours."""

    surface: Surface
    shown: Indices  # (height, width): the nearest triangle, or −1
    weights: Array  # (height, width, 3): of its corners
    extent: tuple[float, float, float, float]  # left, right, bottom, top

    @classmethod
    def of(cls, surface: Surface) -> Self:
        size = float(np.max(np.ptp(surface.points[:, :2], axis=0) / PIXELS)) or 1.0
        low = surface.points[:, :2].min(axis=0) - size
        width, height = np.ceil((surface.points[:, :2].max(axis=0) - low) / size + 1).astype(int)
        corners = surface.points[surface.triangles]
        shown, weights = np.full(height * width, -1), np.zeros((height * width, 3))
        depths = np.full(height * width, -np.inf)
        for triangles, pixels, shares in _covered((corners[..., :2] - low) / size - 0.5, width):
            depth = np.vecdot(shares, corners[triangles, :, 2])
            np.maximum.at(depths, pixels, depth)
            front = depth == depths[pixels]
            shown[pixels[front]], weights[pixels[front]] = triangles[front], shares[front]
        extent = low[0], low[0] + width * size, low[1], low[1] + height * size
        return cls(surface, shown.reshape(height, width), weights.reshape(height, width, 3), extent)

    def image(self, values: Array, in_cells: bool) -> Array:
        """NaN beside the mesh, and around a missing value."""
        if in_cells:
            pixels = values[self.surface.owners[self.shown]]
        else:
            pixels = np.einsum(
                "hwc,hwc->hw", self.weights, values[self.surface.triangles][self.shown]
            )
        return np.where(self.shown < 0, np.nan, pixels)

    def light(self) -> Array:
        """(height, width): a factor for the colours, which darkens outlines and turned faces."""
        first, second, third = self.surface.points[self.surface.triangles].swapaxes(0, 1)
        normals = np.cross(second - first, third - first)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        normals = np.vstack([normals, np.zeros(3)]).T[:, self.shown]
        light: Array = 1 - SHADOW * (1 - np.abs(normals[2]))
        for axis, shift in (1, 1), (1, -1), (2, 1), (2, -1):
            cosines = np.einsum("chw,chw->hw", normals, np.roll(normals, shift, axis))
            light[np.abs(cosines) < SHARP] = 1 - OUTLINE
        return light


def _covered(corners: Array, width: int) -> Iterator[tuple[Indices, Indices, Array]]:
    """For corners in pixels, (k, 3, 2): triangles, pixels in them, and barycentric coordinates."""
    low = np.ceil(corners.min(axis=1)).astype(np.intp)
    boxes = np.floor(corners.max(axis=1)).astype(np.intp) - low + 1
    sides = (corners[:, 1:] - corners[:, :1]).swapaxes(1, 2)
    counts = boxes.prod(axis=1) * (np.abs(np.linalg.det(sides)) > 1e-9)
    seen = np.flatnonzero(counts)
    for some in np.split(seen, np.flatnonzero(np.diff(np.cumsum(counts[seen]) // CANDIDATES)) + 1):
        own = np.repeat(np.arange(len(some)), counts[some])
        places = np.arange(len(own)) - (np.cumsum(counts[some]) - counts[some])[own]
        triangles = some[own]
        pixels = low[triangles] + np.column_stack(np.divmod(places, boxes[triangles, 1]))
        offsets = pixels - corners[triangles, 0]
        shares = np.einsum("kij,kj->ki", np.linalg.inv(sides[some])[own], offsets)
        shares = np.column_stack([1 - shares.sum(axis=1), shares])
        inside = shares.min(axis=1, initial=1) > -1e-9
        yield triangles[inside], pixels[inside] @ [1, width], shares[inside]
