"""The program of learned equations of motion: a start, a time step, and the outputs of a state.

A *state* is that of the equations, and then a flag. It is 1 while the state's rate still includes
the signals' direct part, which a given velocity does until a step tells how fast they change.
"""

import math
from functools import partial
from itertools import pairwise

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.export import agreement
from surrogate.export.graph import Function
from surrogate.export.interpreter import evaluate
from surrogate.export.program import Motion, Program, guarded, outside, traced
from surrogate.export.variables import Variable, input_variables, stated_error
from surrogate.reduction.dynamics.equations import roll_out
from surrogate.reduction.dynamics.fitted import FittedDynamics

COMPARED_STEPS, COMPARED_RUNS = 20, 8


def of_dynamics(model: FittedDynamics) -> Program:
    d, p, m = len(model.inputs.names), len(model.signal_mean), len(model.centre)
    size = model.equations.order * model.equations.rank + 1
    start = guarded(traced(partial(_start, model), d, p, m, m, 2), model.inputs)
    step = traced(partial(_step, model), d, size, p, p, 1)
    decode = traced(lambda state: model.decode(state[:, : model.equations.rank]), size)
    functions = {"start": start, "step": step, "decode": decode, "outside": outside(model.inputs)}
    reach = model.signal_reach * model.signal_scale
    ranges = zip(
        (model.signal_mean - reach).tolist(), (model.signal_mean + reach).tolist(), strict=True
    )
    signals = tuple(Variable(f"u{n}" if p > 1 else "u", range=r) for n, r in enumerate(ranges, 1))
    shortest, longest = map(float, model.step_range)
    return Program(
        f"Equations of motion, learned from {model.runs:,} runs.",
        input_variables(model.inputs),
        (Variable("y", model.shape, error=stated_error(model.rmse[:, None])),),
        functions,
        partial(_deviation, model, start, step, decode),
        Motion(signals, model.needs, (shortest, longest), model.start_time or 0.0, model.duration),
    )


def _start(
    model: FittedDynamics, table: Array, u: Array, initial: Array, velocity: Array, given: Array
) -> Array:
    """`given` says whether `initial` counts, and whether `velocity` does."""
    state = model.start(model.inputs.encode(table), (u - model.signal_mean) / model.signal_scale)
    rank = model.equations.rank
    projected = (initial - model.centre) / model.scale @ model.modes.T
    z = np.where(given[0, 0], projected, state[:, :rank])
    if model.equations.order == 1:
        return np.hstack([z, [[0]]])
    rate = velocity * model.time_unit / model.scale @ model.modes.T
    return np.hstack([z, np.where(given[0, 1], rate, state[:, rank:]), given[:, 1:] != 0])


def _step(
    model: FittedDynamics, table: Array, state: Array, before: Array, after: Array, h: Array
) -> Array:
    operators, rank = model.equations.at(model.inputs.encode(table)), model.equations.rank
    before, after = ((u - model.signal_mean) / model.signal_scale for u in (before, after))
    h, state, flag = h / model.time_unit, state[:, :-1].copy(), state[:, -1:]
    if model.equations.order == 2:
        state[:, rank:] -= flag * (after - before) / h @ operators.feedthrough[0].T
    parts = model.equations.substeps
    signals = [before, *(before + n / parts * (after - before) for n in range(1, parts)), after]
    for pair in pairwise(signals):
        state = operators.step(state, *pair, h / parts)
    return np.hstack([state, [[0]]])


def _deviation(model: FittedDynamics, start: Function, step: Function, decode: Function) -> float:
    """Over the first steps of a few runs in the box, with a slow sine in each signal."""
    table = agreement.probes(model.inputs, step)[::2][:COMPARED_RUNS]
    n, m, h = len(table), len(model.centre), model.step_range[1]
    wave = np.sin(np.linspace(0, math.pi / 2, COMPARED_STEPS + 1))[:, None]
    u = model.signal_mean + wave * model.signal_reach * model.signal_scale / 2
    nothing = (np.zeros((n, size)) for size in (m, m, 2))
    states = [evaluate(start, table, np.tile(u[0], (n, 1)), *nothing)]
    for pair in pairwise(u):
        signals = (np.tile(each, (n, 1)) for each in pair)
        states.append(evaluate(step, table, states[-1], *signals, np.full((n, 1), h)))
    x = model.inputs.encode(table)
    scaled = np.tile((u - model.signal_mean) / model.signal_scale, (n, 1, 1))
    steps = np.full((n, COMPARED_STEPS), h / model.time_unit)
    on_chords = attrs.evolve(model.equations, smooth_signals=False)  # a step knows no later signal
    z = np.array(roll_out(on_chords, x, model.start(x, scaled[:, 0]), list(scaled), list(steps)))
    found = evaluate(decode, np.hstack(states).reshape(n * len(u), -1))
    return agreement.deviation(found, model.decode(z).reshape(-1, m), [slice(None)])
