"""The features that take runs of another kind, or choose their own: each small and large."""

from functools import partial

import numpy as np
from feature_cases import inputs, names, simulate, write_csv
from scipy import sparse
from scipy.sparse.linalg import splu
from timing import command

from surrogate import Dynamics, Exceedance, Galerkin, Match, Minimize, Surrogate, learn, suggest


def jobs(folder, is_large):
    """Pairs of a title and a function to time. A title gives the small size, then the large."""
    count = 10 if is_large else 2
    yield from cheaper_runs(folder, count, *((60, 1000, 100) if is_large else (8, 40, 10)))
    yield from studies(folder, count, *((100, 500) if is_large else (20, 20)))
    yield from galerkin(200 if is_large else 30)
    yield from dynamics(20_000 if is_large else 200)


def columns(x):
    return dict(zip(names(x.shape[1]), x.T, strict=True))


def cheaper_runs(folder, count, fine, coarse, adjoint):
    x, level = inputs(fine + coarse, count), np.repeat([1, 0], [fine, coarse])
    y = np.where(level, simulate(x), 0.9 * simulate(0.95 * x) + x[:, 1] ** 2 / 4)
    write_csv(folder / "levels.csv", columns(x) | {"level": level, "y": y})
    title = "fit, 8 + 40 or 60 + 1,000 runs of two fidelities"
    yield title, partial(Surrogate().fit, x, y, fidelity=level)
    line = "fit levels.csv --outputs y --fidelity level -o model.h5"
    yield "`surrogate fit --fidelity`", partial(command, folder, line)

    x = x[:adjoint]
    slopes = np.column_stack([simulate(x + 1e-20j * step).imag * 1e20 for step in np.eye(count)])
    derivatives = {f"d_y_{name}": each for name, each in columns(slopes).items()}
    write_csv(folder / "adjoint.csv", columns(x) | {"y": simulate(x)} | derivatives)
    title = "fit, 10 or 100 runs with gradients"
    yield title, partial(Surrogate().fit, x, simulate(x), gradients=slopes)
    line = "fit adjoint.csv --outputs y --gradients d_* -o model.h5"
    yield "`surrogate fit --gradients`", partial(command, folder, line)


def solver(x):
    return {"mass": np.sum((x - 0.7) ** 2), "y": simulate(x[None])[0]}


def studies(folder, count, budget, rows):
    bounds = dict.fromkeys(names(count), (0, 1))
    lightest = Minimize("mass", subject_to={"y": (None, 2.5)})
    goals = {"`Minimize`": lightest, "`Exceedance`": Exceedance("y", 3.5)}
    goals["`Match`"] = Match(solver(np.full(count, 0.4)), 0.01)
    yield "learn, 20 or 100 runs", partial(learn, solver, bounds, budget)
    for name, goal in goals.items():
        yield f"learn with {name}", partial(learn, solver, bounds, budget, goal=goal)

    ranges = " ".join(f"--input {name}=0:1" for name in bounds)
    squares = " + ".join(f"({{{name}}} - 0.7)^2" for name in bounds)
    program = (
        f'awk \'BEGIN {{ print "mass =", {squares}; print "y =", 3 * {{x1}} + sin({{x2}}) }}\''
    )
    aim = "--minimize mass --subject-to y<=2.5"
    line = f"learn {ranges} --budget {budget} --outputs mass,y {aim} -o learned.h5"
    yield "`surrogate learn --minimize`", partial(command, folder, line, program)

    x = inputs(rows, count)
    y = {name: np.array([solver(each)[name] for each in x]) for name in ("mass", "y")}
    write_csv(folder / "runs.csv", columns(x) | y)
    yield "suggest 4 runs, after 20 or 500", partial(suggest, x, y, bounds, 4)
    yield "suggest with `Minimize`", partial(suggest, x, y, bounds, 4, lightest)
    line = f"suggest runs.csv {ranges} -n 4 {aim}"
    yield "`surrogate suggest --minimize`", partial(command, folder, line)


def galerkin(side):
    """Finite differences of -κ Δu + v ∂u/∂x = 1 on a square."""
    one, bands = sparse.eye_array(side), partial(sparse.diags_array, shape=(side, side))
    second = bands([-1.0, 2.0, -1.0], offsets=[-1, 0, 1]) * side**2
    terms = [sparse.kronsum(second, second), sparse.kron(one, bands([-1.0, 1.0], offsets=[-1, 0]))]
    terms, load = [terms[0].tocsr(), side * terms[1].tocsr()], np.ones(side**2)

    def assemble(x):
        return x[0] * terms[0] + x[1] * terms[1]

    x, new = 0.05 + inputs(12, 2), [0.2, 0.6]
    fields = [splu(assemble(each).tocsc(), "MMD_AT_PLUS_A").solve(load) for each in x]
    model, mass = Surrogate("ppca").fit(x, fields), sparse.eye_array(side**2, format="csr")
    options = {"load": load, "mass": mass, "dirichlet": []}
    affine = partial(Galerkin, model, (terms, lambda x: x), **options)
    yield "`Galerkin`, 900 or 40,000 unknowns: project", lambda: affine().solve(new)
    plain = partial(Galerkin, model, assemble, **options)
    yield "`Galerkin`: project a plain assembler", lambda: plain().solve(new)
    (reduced := affine()).solve(new)
    yield "`Galerkin`: solve", partial(reduced.solve, new)
    simulating = partial(reduced.simulate, new, np.linspace(0, 1, 201), initial=0)
    simulating()
    yield "`Galerkin`: simulate 200 steps", simulating


def dynamics(width):
    """Six modes of a rod that cools at a rate set by the input, under a load that varies."""
    times, orders, x = np.linspace(0, 1, 101), np.arange(1, 7), 0.5 + inputs(8, 1)
    signals = np.sin(times * (3 + 20 * inputs(8, 1, seed=2)) + 6 * inputs(8, 1, seed=3))
    z, decay = np.zeros((8, len(times), 6)), np.exp(-x * orders**2 * times[1])
    for step in range(1, len(times)):
        z[:, step] = decay * z[:, step - 1] + times[1] * signals[:, step, None] / orders
    states = z @ np.sin(np.outer(orders, np.linspace(0, np.pi, width)))
    model = (fit := partial(Dynamics().fit, x, states, times, signals))()
    yield "`Dynamics`, 8 runs of 101 × 200 or 20,000 values: fit", fit
    yield "`Dynamics`: predict a run", lambda: model.predict(x[:1], times, signals[:1])
