"""The program of learned equations of motion: a start, a time step, and the outputs of a state.

A *state* is that of the equations, and then a flag. It is 1 while the state's rate still includes
the signals' direct part, which a given velocity does until a step tells how fast they change.

Signals that are smooth have a *curvature* in each step, u'' / 2, from the four nearest samples.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from surrogate.core.arrays import Array, Mask
from surrogate.export import agreement
from surrogate.export.graph import Function
from surrogate.export.interpreter import evaluate
from surrogate.export.program import Motion, Program, guarded, only_where, outside, traced
from surrogate.export.variables import Variable, input_variables, stated_error
from surrogate.reduction.dynamics.equations import roll_out
from surrogate.reduction.dynamics.fitted import UNCHANGED, FittedDynamics
from surrogate.reduction.dynamics.signals import bends

COMPARED_STEPS, COMPARED_RUNS = 20, 8


def of_dynamics(model: FittedDynamics) -> Program:
    d, p, m = len(model.inputs.names), len(model.signal_mean), len(model.centre)
    size = model.equations.order * model.equations.rank + 1
    start = guarded(traced(partial(_start, model), d, p, m, m, 2), model.inputs)
    step = traced(partial(_step, model), d, size, p, p, p, 1)
    if (is_varied := model.signal_reach > 0).sum() < p:  # the effect of the others is unknown

        def is_known(u: Array) -> Mask:
            return is_varied | (abs(u - model.signal_mean) <= UNCHANGED * model.signal_scale)

        start, step = only_where(start, is_known, 1), only_where(step, is_known, 3)
    decode = traced(lambda state: model.decode(state[:, : model.equations.rank]), size)
    functions = {"start": start, "step": step, "decode": decode, "outside": outside(model.inputs)}
    if model.equations.smooth_signals:
        functions["curvature"] = traced(_curvature, 4 * p, 3)
    reach = model.signal_reach * model.signal_scale
    ranges = zip(
        (model.signal_mean - reach).tolist(), (model.signal_mean + reach).tolist(), strict=True
    )
    signals = tuple(Variable(f"u{n}" if p > 1 else "u", range=r) for n, r in enumerate(ranges, 1))
    shortest, longest = map(float, model.step_range)
    times, centre = (model.start_time or 0.0, model.duration), tuple(model.centre.tolist())
    return Program(
        f"Equations of motion, learned from {model.runs:,} runs.",
        input_variables(model.inputs),
        (Variable("y", model.shape, error=stated_error(model.rmse[:, None])),),
        functions,
        partial(_deviation, model, functions),
        Motion(signals, model.needs, (shortest, longest), *times, centre),
    )


def _start(
    model: FittedDynamics, table: Array, u: Array, initial: Array, velocity: Array, given: Array
) -> Array:
    """`given` says whether `initial` counts, and whether `velocity` does."""
    state = model.start(model.inputs.encode(table), (u - model.signal_mean) / model.signal_scale)
    rank = model.equations.rank
    projection = (model.modes / model.scale).T  # so that no scaled copy of a field is stored
    z = np.where(given[0, 0], initial @ projection - model.centre @ projection, state[:, :rank])
    if model.equations.order == 1:
        return np.hstack([z, [[0]]])
    rate = velocity @ projection * model.time_unit
    return np.hstack([z, np.where(given[0, 1], rate, state[:, rank:]), given[:, 1:] != 0])


def _step(
    model: FittedDynamics,
    table: Array,
    state: Array,
    before: Array,
    after: Array,
    curvature: Array,
    h: Array,
) -> Array:
    equations, parts = model.equations, model.equations.substeps
    operators, shares = equations.at(model.inputs.encode(table)), np.arange(parts + 1) / parts
    u = before + np.outer(shares, after - before)
    if equations.smooth_signals:
        u += np.outer(shares * (shares - 1), h**2 * curvature)
    u = (u - model.signal_mean) / model.signal_scale
    h, state, flag = h / model.time_unit, state[:, :-1].copy(), state[:, -1:]
    if equations.order == 2:
        state[:, equations.rank :] -= flag * (u[-1] - u[0]) / h @ operators.feedthrough[0].T
    for pair in pairwise(u[:, None]):
        state = operators.step(state, *pair, h / parts)
    return np.hstack([state, [[0]]])


def _curvature(samples: Array, h: Array) -> Array:
    """From four samples and the steps between them. A shorter run has a step of 0, and chords."""
    middle = bends(np.diff(samples.reshape(4, -1), axis=0), h.T)[1] / h[0, 1] ** 2
    return np.where(h.min() > 0, middle, 0)


def _deviation(model: FittedDynamics, functions: dict[str, Function]) -> float:
    """Over the first steps of a few runs in the box, with a slow sine in each signal."""
    table = agreement.probes(model.inputs, functions["step"])[::2][:COMPARED_RUNS]
    n, m, h = len(table), len(model.centre), model.step_range[1]

    def call(name: str, *own: Array, shared: Sequence[ArrayLike] = ()) -> Array:
        return evaluate(functions[name], *own, *(np.tile(np.ravel(a), (n, 1)) for a in shared))

    wave = np.sin(np.linspace(0, math.pi / 2, COMPARED_STEPS + 1))[:, None]
    u = model.signal_mean + wave * model.signal_reach * model.signal_scale / 2
    states, curvature = [call("start", table, shared=[u[0], *np.zeros((2, m)), [0, 0]])], 0 * u[0]
    for k, first in enumerate(np.clip(np.arange(COMPARED_STEPS) - 1, 0, len(u) - 4)):
        if "curvature" in functions:
            curvature = call("curvature", shared=[u[first : first + 4], [h] * 3])[0]
        states.append(call("step", table, states[-1], shared=[u[k], u[k + 1], curvature, h]))
    x = model.inputs.encode(table)
    scaled = np.tile((u - model.signal_mean) / model.signal_scale, (n, 1, 1))
    steps = np.full((n, COMPARED_STEPS), h / model.time_unit)
    z = roll_out(model.equations, x, model.start(x, scaled[:, 0]), list(scaled), list(steps))
    found = call("decode", np.hstack(states).reshape(n * len(u), -1))
    return agreement.deviation(found, model.decode(np.array(z)).reshape(-1, m), [slice(None)])
