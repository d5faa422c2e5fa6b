"""The solver of `surrogate demo`: a cooled turbine blade."""

from typing import ClassVar, final

import numpy as np
from scipy.spatial import Delaunay
from scipy.stats import qmc

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import require

CHORD = 60  # mm
TURN = 1.3  # radians, from the leading edge to the trailing one
CHANNELS, RADII = np.array([0.13, 0.31, 0.5, 0.67]), np.array([0.05, 0.065, 0.056, 0.038])  # chords


@final
class CooledBlade:
    """Steady conduction in the section of a turbine blade, solved with scikit-fem.

    Hot gas heats the surface by convection, most of all at the leading edge, and air in four
    channels cools it. The inputs are those of `BOUNDS`, and the mesh is in millimetres.
    """

    BOUNDS: ClassVar = {
        "T_gas": (1100, 1400, "°C"),
        "T_air": (400, 600, "°C"),
        "h_gas": (800, 2000, "W/m²K"),
        "h_front": (1500, 6000, "W/m²K"),  # in the first two channels
        "h_rear": (1500, 6000, "W/m²K"),
        "conductivity": (15, 30, "W/mK"),
    }

    def __init__(self) -> None:
        fem, forms = require("skfem", "demo"), require("skfem.models", "demo")
        flat = fem.MeshTri(*_blade_section())
        bent = CHORD * 1j * np.exp(-1j * TURN * (flat.p[0] + 1j * flat.p[1] - 0.4)) / TURN
        self.mesh = fem.MeshTri(np.array([bent.real, bent.imag]), flat.t)
        element, facets = fem.ElementTriP1(), flat.boundary_facets()
        middles = [1, 1j] @ flat.p[:, flat.facets[:, facets]].mean(axis=1)
        in_channel = np.abs(middles[:, None] - CHANNELS) < 1.1 * RADII
        front, rear = in_channel[:, :2].any(axis=1), in_channel[:, 2:].any(axis=1)
        gas = ~front & ~rear
        stagnation = 0.6 + np.exp(-middles.real[gas, None] / 0.1)
        film = fem.BilinearForm(lambda u, v, w: 1e-3 * w.factor * u * v)  # mm to m
        self._films = [
            film.assemble(fem.FacetBasis(self.mesh, element, facets=facets[wall]), factor=factor)
            for wall, factor in ((gas, stagnation), (front, 1.0), (rear, 1.0))
        ]
        self._conduction = forms.laplace.assemble(fem.Basis(self.mesh, element))
        self._solve = fem.solve

    @property
    def units(self) -> dict[str, str]:
        inputs = {name: unit for name, (*_, unit) in self.BOUNDS.items()}
        return inputs | {"T": "°C", "cooling": "kW/m"}

    def designs(self, runs: int, tests: int, seed: int) -> tuple[Array, Array]:
        """The inputs of a Latin hypercube, and of random test runs."""
        low, high, _ = zip(*self.BOUNDS.values(), strict=True)
        rng = np.random.default_rng(seed)
        hypercube = qmc.LatinHypercube(len(low), rng=rng).random(runs)
        return qmc.scale(hypercube, low, high), rng.uniform(low, high, (tests, len(low)))

    def solve(self, x: Array) -> Array:
        """One run: the temperature of each node, and last the heat that the air takes."""
        gas, air, *coefficients, conductivity = x
        hot, front, rear = (h * film for h, film in zip(coefficients, self._films, strict=True))
        matrix = conductivity * self._conduction + hot + front + rear
        T = air + self._solve(matrix, hot @ np.full(hot.shape[0], gas - air))
        return np.append(T, np.sum((front + rear) @ (T - air)) / 1000)


def _blade_section(step: float = 0.005) -> tuple[Array, Indices]:
    """Nodes (2, n) and triangles (3, k) before the blade is bent: convex, and of chord 1."""

    def half_thickness(x: Array) -> Array:
        half: Array = 0.3 * np.sqrt(x) * (1 - x)
        return half

    x = np.sin(np.linspace(0, np.pi / 2, round(1.5 / step))) ** 2
    upper = x + 1j * half_thickness(x)
    walls = [
        centre + radius * np.exp(2j * np.pi * np.linspace(0, 1, round(7 * radius / step))[1:])
        for centre, radius in zip(CHANNELS, RADII, strict=True)
    ]
    grid = np.add.outer(np.arange(step, 1, step), 1j * np.arange(-0.2, 0.2, step)).ravel()
    grid = grid[np.abs(grid.imag) < half_thickness(grid.real) - step / 2]
    grid = grid[np.all(np.abs(grid[:, None] - CHANNELS) > RADII + step / 2, axis=1)]
    nodes = np.concatenate([upper, upper[1:-1].conj(), *walls, grid])
    points = np.array([nodes.real, nodes.imag])
    triangles = Delaunay(points.T).simplices
    is_metal = np.all(np.abs(nodes[triangles].mean(axis=1)[:, None] - CHANNELS) > RADII, axis=1)
    return points, triangles[is_metal].T.copy()
