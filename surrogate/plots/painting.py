"""Drawing the values of a field: as contours on a mesh, as dots, as a curve or as an image."""

from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.analysis.quantities import restore
from surrogate.analysis.run_field import placement_of
from surrogate.core.arrays import Array
from surrogate.core.errors import require
from surrogate.emulator import Emulator
from surrogate.encoding.outputs import Quantity
from surrogate.files.meshes import Mesh
from surrogate.plots.raster import Raster
from surrogate.plots.style import BLUE, INK, ORANGE, Axes, plain, say
from surrogate.plots.surface import Surface

COMPONENTS = (2, 3, 4, 6, 9)  # a last axis of this length holds a vector or a tensor
MOST_DOTS = 20_000
BANDS = 12
LONGEST_TITLE = 28  # that leaves room for a note on its line
SIGNED = "RdBu_r"


@final
@attrs.frozen(eq=False)
class Canvas:
    """Where the values of a quantity sit."""

    emulator: Emulator
    quantity: Quantity
    surface: Surface | None
    in_cells: bool = False

    @classmethod
    def of(cls, emulator: Emulator, quantity: Quantity, mesh: Any, facing: Any = None) -> Self:
        """A solid is seen from the side where the flat values `facing` are largest."""
        count = len(_reduce(restore(emulator, quantity, np.zeros(len(quantity.columns))), 1)[0])
        placement = placement_of(emulator, quantity)
        nodes = placement.points.factors[-1] if placement else np.empty((0, 0))
        if mesh is None and len(nodes) == count and nodes.shape[1] > 1:
            mesh = Mesh(nodes[:, -3:], (), {})
        if mesh is None:
            return cls(emulator, quantity, None)
        location = getattr(mesh, "locations", {}).get(emulator.field_of(quantity.name))
        in_cells, hottest = location == "cell" or count != len(mesh.points), None
        if facing is not None:
            sizes = np.abs(_reduce(restore(emulator, quantity, facing), 1)[0])
            hottest = int(np.nan_to_num(sizes).argmax())
        surface = Surface.of(mesh, hottest, in_cells)
        fits = count == len(surface.centres if in_cells else surface.points)
        return cls(emulator, quantity, surface if fits else None, in_cells)

    @property
    def aspect(self) -> float:
        """Height over width."""
        assert self.surface is not None
        width, height = np.ptp(self.surface.points[:, :2], axis=0)
        return float(height / width) if width else 1.0

    def reduce(self, flat: Array) -> tuple[NDArray[Any], list[str]]:
        """Real values with few enough axes, and what was done to get them."""
        return _reduce(restore(self.emulator, self.quantity, flat), 1 if self.surface else 2)

    def draw(
        self,
        ax: Axes,
        flat: Array,
        title: str,
        cmap: str = "viridis",
        *,
        unit: str = "",
        in_decades: bool = False,
        span: Any = None,
    ) -> Axes:
        """The colours cover the values, or those of the `span`."""
        values, notes = self.reduce(flat)
        gap = "\n" if len(title) > LONGEST_TITLE else " "
        ax.set_title(title + f"{gap}({', '.join(notes)})" * bool(notes), fontsize="medium")
        if np.isnan(values).all():
            return say(ax, "No values")
        if values.ndim == 1 and not self.surface:
            self.curve(ax, values, color=ORANGE if cmap == "Oranges" else BLUE)
            ax.set(ylabel=plain(unit), yscale="log" if in_decades else "linear")
            return ax
        span = values if span is None else span
        low, high = float(np.nanmin(span)), float(np.nanmax(span))
        if cmap == SIGNED:
            high = max(high, -low)
            cmap, low = ("Reds", 0) if "magnitude" in notes else (cmap, -high)
        scale = _scale(cmap, low, high, in_decades)
        if self.surface:
            self._paint(ax, values, scale)
        else:
            ax.imshow(values, scale.cmap, scale.norm, aspect="auto", origin="lower")
            ax.set(xlabel="last axis", ylabel="axis before it")
        ticks = None if in_decades else require("matplotlib.ticker", "plots").MaxNLocator(5)
        bar = ax.figure.colorbar(
            scale, ax=ax, shrink=0.9, aspect=12, ticks=ticks, label=plain(unit)
        )
        bar.ax.set_frame_on(False)
        bar.ax.minorticks_off()
        bar.ax.tick_params(color=INK, labelsize="small")
        return ax

    def curve(self, ax: Axes, values: Array, **style: Any) -> None:
        """Along its times or frequencies, if it has any."""
        placement, label = placement_of(self.emulator, self.quantity), "place in"
        along: Any = np.arange(len(values))
        if placement and placement.points.dimension == 1 and len(placement.points) == len(values):
            along, label = placement.points.factors[0][:, 0], "position along"
        order = np.argsort(along)
        ax.plot(along[order], values[order], linewidth=1.2, rasterized=len(order) > 2000, **style)
        axis = label != "place in" and self.emulator.attachments.get("axis")
        ax.set_xlabel(plain(axis) if axis else f"{label} {plain(self.quantity.name)}")

    def ring(self, ax: Axes, number: int) -> None:
        """Around a node or a cell."""
        assert self.surface is not None
        across, up = (self.surface.centres if self.in_cells else self.surface.points)[number, :2]
        for colour, width in ("white", 2.6), (INK, 1.1):  # to be seen on any colour
            ax.scatter(across, up, 110, facecolor="none", edgecolor=colour, lw=width, clip_on=False)

    @cached_property
    def _raster(self) -> tuple[Raster, Array]:
        assert self.surface is not None
        raster = Raster.of(self.surface)
        return raster, raster.light()

    def _paint(self, ax: Axes, values: Array, scale: Any) -> None:
        surface = self.surface
        assert surface is not None
        ax.set_axis_off()
        if len(surface.triangles):
            raster, light = self._raster
            if not np.isnan(pixels := raster.image(values, self.in_cells)).all():
                rgba = scale.to_rgba(pixels, bytes=True)
                rgba[..., :3] = rgba[..., :3] * light[..., None]
                ax.imshow(rgba, interpolation="none", extent=raster.extent, origin="lower")
                return
        step = -(-len(values) // MOST_DOTS)  # beams, or a cloud of points
        places = (surface.centres if self.in_cells else surface.points)[::step]
        order = np.argsort(places[:, 2], kind="stable")
        ax.set_aspect("equal", "datalim")
        across, up = places[order, :2].T
        colours = {"cmap": scale.cmap, "norm": scale.norm}
        ax.scatter(across, up, 12, values[::step][order], rasterized=True, lw=0, **colours)


def _scale(name: str, low: float, high: float, in_decades: bool) -> Any:
    """An odd number of bands gives a difference of about 0 a white one."""
    cm, colors = require("matplotlib.cm", "plots"), require("matplotlib.colors", "plots")
    cmap = require("matplotlib", "plots").colormaps[name].resampled(BANDS + (name == SIGNED))
    if low == high:  # as the colour bar would, after the image was coloured
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    return cm.ScalarMappable((colors.LogNorm if in_decades else colors.Normalize)(low, high), cmap)


def _reduce(values: NDArray[Any], most_axes: int) -> tuple[NDArray[Any], list[str]]:
    values, notes = np.atleast_1d(np.squeeze(values)), []
    if values.ndim > 1 and values.shape[-1] in COMPONENTS:
        values, notes = np.linalg.norm(values, axis=-1), ["magnitude"]
    elif np.iscomplexobj(values):
        values, notes = np.abs(values), ["magnitude"]
    if values.ndim > most_axes:
        values = values[(-1,) * (values.ndim - most_axes)]
        notes.append("last step")
    return values, notes
