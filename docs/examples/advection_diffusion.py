"""Reduced-order models of a plume: a turning wind and a moving source in a square room.

    -κ Δu + (cos α, sin α) · ∇u = exp(-|p - (s, 1/2)|² / w²) / w²,    u = 20 on the walls

The inputs are the wind's direction α, the source's place s and the diffusivity κ. The script
compares the full solve with POD-Galerkin on one basis and on local bases, and with prediction.
"""

import argparse
import time

import numpy as np
import skfem
from scipy.interpolate import BarycentricInterpolator
from scipy.stats import qmc
from skfem.models import laplace, mass

from surrogate import Galerkin, Surrogate, create

LOW, HIGH = (0, 0.3, 0.03), (2 * np.pi, 0.7, 0.06)
WALL, WIDTH = 20.0, 0.1
RANK = 4


class Room:
    """The finite-element problem, with its operator and its load in affine form."""

    def __init__(self, nodes):
        ticks = np.linspace(0, 1, nodes)
        self.mesh = skfem.MeshTri.init_tensor(ticks, ticks)
        basis = skfem.Basis(self.mesh, skfem.ElementTriP1())
        self.mass, self.stiffness = mass.assemble(basis), laplace.assemble(basis)
        drift = skfem.BilinearForm(lambda u, v, w: u.grad[w.axis] * v)
        self.operators = [self.stiffness, *(drift.assemble(basis, axis=axis) for axis in (0, 1))]
        self.walls = self.mesh.boundary_nodes()

        # A moving source is not affine in s. Its interpolant between Chebyshev places is.
        places = 0.5 + 0.2 * np.cos(np.linspace(0, np.pi, 20))
        self.loads = [self.load(place) for place in places]
        self._lagrange = BarycentricInterpolator(places, np.eye(len(places)), rng=0)

    def load(self, place):
        across, up = self.mesh.p
        return self.mass @ np.exp(-((across - place) ** 2 + (up - 0.5) ** 2) / WIDTH**2) / WIDTH**2

    def theta(self, x):
        return x[2], np.cos(x[0]), np.sin(x[0])

    def phi(self, x):
        return self._lagrange(x[1])

    def solve(self, x):
        matrix = sum(c * term for c, term in zip(self.theta(x), self.operators, strict=True))
        walls = np.full(matrix.shape[0], WALL)
        system = skfem.condense(matrix, self.load(x[1]), x=walls, D=self.walls)
        return skfem.solve(*system, solver=skfem.solver_direct_scipy(permc_spec="MMD_AT_PLUS_A"))

    def reduce(self, model):
        operator, load = (self.operators, self.theta), (self.loads, self.phi)
        return Galerkin(model, operator, load, dirichlet=self.walls, norm=self.stiffness)

    def norms(self, fields):
        return np.sqrt(np.sum(fields * (self.mass @ fields.T).T, axis=1))


def timed(function, rows):
    """The results for the rows, taken one at a time, and the median time of one."""
    results, seconds = [], []
    for row in rows:
        start = time.perf_counter()
        results.append(function(row))
        seconds.append(time.perf_counter() - start)
    return np.array(results), np.median(seconds)


def compare(room, X, Y, X_test, Y_test, full_time):
    def fit(refiner):
        return Surrogate(refiner, inner_product=room.mass).fit(X, Y)

    def error(fields):
        misses, spreads = room.norms(fields - Y_test), room.norms(Y_test - Y.mean(axis=0))
        return f"{np.linalg.norm(misses) / np.linalg.norm(spreads):.2%}"

    def row(method, projection, fields, seconds):
        speed = f"{1e3 * seconds:.3g} ms | {full_time / seconds:.0f}"
        print(f"| {method} | {projection} | {error(fields)} | {speed} |")

    print(f"{Y.shape[1] - len(room.walls):,} unknowns, {len(X)} runs, {len(X_test)} test runs\n")
    print("| Method | Projection error | Error | Time | Speed-up |\n|---|---|---|---|---|")
    row("Full solve", "", Y_test, full_time)
    patch = create("ppca", rank=RANK, coordinates=None)
    fields = {}
    for name, refiner in ("Global", patch), ("Local", create("tree", local_model=patch)):
        model = fit(refiner)
        reduced = room.reduce(model)
        solutions = [reduced.solve(x) for x in X_test]  # projects each leaf that it meets
        fields[name], seconds = timed(lambda x, reduced=reduced: reduced.solve(x).field, X_test)
        projection = error(model.project(X_test, Y_test))
        row(f"{name} Galerkin, rank {RANK}", projection, fields[name], seconds)
    direct = fit("auto")
    row("Direct prediction", "", *timed(lambda x: direct.predict(x[None])[0], X_test))

    # The wind is skew-symmetric, so the error's energy norm is at most the indicator over κ.
    misses = fields["Local"] - Y_test
    energies = np.sqrt(np.sum(misses * (room.stiffness @ misses.T).T, axis=1))
    excess = np.array([solution.indicator for solution in solutions]) / X_test[:, 2] / energies
    print(f"\nThe test runs met {len({solution.leaf for solution in solutions})} local bases.")
    print(f"Their error bound is {excess.min():.2f} to {excess.max():.2f} times the true error.")
    return fields


def draw(room, true, fields, path):
    from matplotlib.figure import Figure

    run = np.argsort(room.norms(fields["Local"] - true))[len(true) // 2]
    panels = {"Full solve": true[run] - WALL}
    panels |= {f"{name} Galerkin: error": each[run] - true[run] for name, each in fields.items()}
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    limit = np.abs(true[run] - WALL).max()
    for ax, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        image = ax.tripcolor(*room.mesh.p, room.mesh.t.T, values, **colours)
        ax.set(title=title, aspect="equal", xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1))
    figure.colorbar(image, label="u − 20")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a coarse mesh and few runs")
    parser.add_argument("--picture", metavar="PNG", help="draw the test run of median error")
    options = parser.parse_args()
    nodes, runs, tests = (21, 80, 20) if options.quick else (145, 400, 100)

    room = Room(nodes)
    X = qmc.scale(qmc.Halton(3, rng=0).random(runs), LOW, HIGH)
    X_test = np.random.default_rng(1).uniform(LOW, HIGH, (tests, 3))
    Y = np.array([room.solve(x) for x in X])
    Y_test, full_time = timed(room.solve, X_test)
    fields = compare(room, X, Y, X_test, Y_test, full_time)
    if options.picture:
        draw(room, Y_test, fields, options.picture)
