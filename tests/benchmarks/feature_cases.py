"""Studies of several sizes, as arrays and as the files that the commands read."""

from pathlib import Path

import meshio
import numpy as np
from mesher import plate

NEW, SENSORS = 100, 20


def waves(x, outputs=1):
    """A smooth function of up to five inputs: a number or a field."""
    phase = 3 * x[:, 0] + np.sin(2 * x[:, :5] @ np.cos(np.arange(min(x.shape[1], 5))))
    terms = np.sin(np.outer(phase, np.arange(1, 9) / 4)) / np.arange(1, 9)
    if outputs == 1:
        return terms.sum(axis=1)
    return terms @ np.sin(np.outer(np.arange(1, 9), np.linspace(0, 3, outputs)))


def simulate(x, outputs=1):
    """The same on a slope, so that a limit on it bounds the first input."""
    return waves(x, outputs) + (3 * x[:, 0] if outputs == 1 else x[:, :1])


def hot_spot(x, nodes):
    """A narrow peak that moves with the inputs."""
    centre = (1 + x[0]) * (0.3 + 0.4 * x[1]), 0.3 + 0.4 * x[2]
    squares = np.sum((nodes[:, :2] - centre) ** 2, axis=1)
    return (1 + x[0] + x[1] / 2) / (1 + squares / 0.02)


def inputs(rows, count, seed=1):
    return np.random.default_rng(seed).random((rows, count))


def names(count):
    return [f"x{number + 1}" for number in range(count)]


def levels(runs):
    """A limit that half of the runs keep, and one that all do."""
    return np.quantile([np.max(y) for y in runs], [0.5, 1])


def write_csv(path, columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, delimiter=",", header=",".join(columns), comments="")


class Arrays:
    """Runs with the same outputs, in npz files."""

    runs, tests, rows = "runs.npz", "new.npz", "new.npz -o out.npz"
    mesh, meshing, points, sensors = "", (), None, None

    def __init__(self, folder, rows, count, outputs):
        self.title = f"{rows:,} × {count} × {outputs:,}"
        self.folder, self.is_field = Path(folder), outputs > 1
        x = inputs(rows + NEW, count)
        (self.x, self.new), (self.y, self.true) = (
            np.split(each, [rows]) for each in (x, simulate(x, outputs))
        )
        np.savez(self.folder / "runs.npz", X=self.x, Y=self.y)
        np.savez(self.folder / "new.npz", X=self.new, Y=self.true)
        self.limit, self.highest = levels(self.y)
        self.observed = np.full(outputs, np.nan)
        sensed = np.arange(0, outputs, -(-outputs // SENSORS))
        self.observed[sensed] = self.true[0].ravel()[sensed]
        np.savez(self.folder / "measured.npz", Y=self.observed[None])
        self.measured = "measured.npz"

    def fit(self, model):
        return model.fit(self.x, self.y)


class Meshes:
    """Runs that each have a mesh of their own, in vtu files, and so are fitted point by point."""

    runs, tests = "runs.csv --snapshots run_*.vtu", "new.csv --snapshots new_*.vtu"
    rows, mesh = "new.csv --mesh new_1.vtu -o out.npz", "--mesh new_1.vtu"
    measured, is_field = "measured.csv", True

    def __init__(self, folder, rows):
        self.title, self.folder = f"{rows} × 3 × own meshes", Path(folder)
        self.x, self.new = inputs(rows, 3), inputs(NEW, 3, seed=2)
        self.new[:, 0] = 0.5  # so that one mesh serves all
        self.nodes, self.y = zip(*self._solve(self.x, "runs", "run"), strict=True)
        self.points, true = self._solve(self.new[:10], "new", "new")[0]
        self.limit, self.highest = levels(self.y)
        sensed = np.linspace(0, len(true) - 1, SENSORS).astype(int)
        self.sensors, self.observed = self.points[sensed], true[sensed]
        columns = dict(zip("xyz", self.sensors.T, strict=True)) | {"T": self.observed}
        write_csv(self.folder / self.measured, columns)

    def fit(self, model):
        return model.fit(self.x, {"T": list(self.y)}, points=list(self.nodes))

    def _solve(self, rows, table, stem):
        write_csv(self.folder / f"{table}.csv", dict(zip(names(3), rows.T, strict=True)))
        runs = []
        for number, x in enumerate(rows, 1):
            nodes, cells = map(np.array, plate(x[0]))
            runs.append((nodes, y := hot_spot(x, nodes)))
            mesh = meshio.Mesh(nodes, [("triangle", cells)], {"T": y})
            mesh.write(self.folder / f"{stem}_{number}.vtu")
        return runs
