"""From the user's runs to a `FittedDynamics`: scale, compress, choose, and state the error."""

from itertools import chain
from typing import Any

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.dynamics.basis import decompose
from surrogate.reduction.dynamics.fitted import NOTABLE, FittedDynamics
from surrogate.reduction.dynamics.form import Form
from surrogate.reduction.dynamics.inference import Run
from surrogate.reduction.dynamics.selection import Search
from surrogate.reduction.dynamics.trials import FEWEST_RUNS, Fold, fit_start, make_folds, misfit

UNEVEN = 1.5  # steps that differ by this factor show how the equations depend on the step
TIED = 1e-4  # of the spread: what rounding in a file may leave
EDGE_ERROR = 5.0  # times the median


@attrs.frozen(eq=False)
class Study:
    """The user's runs, checked."""

    inputs: InputCodec
    table: Array
    shape: tuple[int, ...]
    states: list[Array]
    times: list[Array]
    signals: list[Array]
    signal_names: tuple[str, ...]


def fit_dynamics(study: Study, fixed: dict[str, Any], seed: int) -> FittedDynamics:
    """`fixed` holds those of rank, order and quadratic that are not to be chosen."""
    inputs, times = study.inputs, study.times
    centre, scale, modes, coordinates = decompose(study.states, np.random.default_rng(seed))
    signal_mean, signal_scale, signal_reach = _signal_scales(np.vstack(study.signals))
    gaps = np.concatenate([np.diff(t) for t in times])
    rises = np.vstack([np.diff(z, axis=0) for z in coordinates])
    if np.abs(rises).max() < 1e-12:
        raise ValueError("No run changes in time. Fit a Surrogate to one state of each.")
    time_unit = float(np.linalg.norm(gaps) / np.linalg.norm(rises))
    runs = [
        Run(x, z, (u - signal_mean) / signal_scale, np.diff(t) / time_unit)
        for x, z, u, t in zip(
            inputs.encode(study.table), coordinates, study.signals, times, strict=True
        )
    ]
    is_numeric = np.array([labels is None for labels in inputs.categories], dtype=bool)
    ends = (np.array([inputs.low, inputs.high]) * is_numeric).T[inputs.origin]
    if "rank" in fixed:
        fixed = fixed | {"rank": min(fixed["rank"], len(modes))}
    search = Search(runs, make_folds(runs, is_numeric[inputs.origin]), ends, fixed)
    form, equations = search.best()
    needs, followed = _held_out(search, form)
    shortest, longest = float(gaps.min()), float(gaps.max())
    return FittedDynamics(
        inputs=inputs,
        shape=study.shape,
        centre=centre,
        scale=scale,
        modes=modes[: form.rank].copy(),
        signal_mean=signal_mean,
        signal_scale=signal_scale,
        time_unit=time_unit,
        step_range=(0.0 if longest > UNEVEN * shortest else shortest, longest),
        equations=equations,
        start=fit_start(equations, runs),
        start_time=float(times[0][0]) if len({t[0] for t in times}) == 1 else None,
        needs=needs,
        reach=np.abs(np.vstack(coordinates)[:, : form.rank]).max(axis=0),
        signal_reach=signal_reach,
        signal_names=study.signal_names,
        signal_ties=_ties(np.vstack([run.signals for run in runs])),
        input_ties=_ties(search.x),
        duration=float(max(t[-1] - t[0] for t in times)),
        runs=len(runs),
        held_out_runs=len(runs) >= FEWEST_RUNS,
        rmse=_rmse(search, followed, study.states, centre, modes * scale),
        spread=float(np.sqrt(np.mean(scale**2 * _variances(coordinates, modes)))),
    )


def _signal_scales(signals: Array) -> tuple[Array, Array, Array]:
    mean, spread = signals.mean(axis=0), signals.std(axis=0)
    varies = spread > 1e-12 * np.abs(mean)
    scale = np.where(varies, spread, np.where(mean == 0, 1, np.abs(mean)))
    return mean, scale, varies * np.abs(signals - mean).max(axis=0) / scale


def _ties(rows: Array) -> Array:
    """(k, 1 + columns): the combinations of 1 and the columns that vanish in all rows."""
    affine = np.insert(rows, 0, 1, axis=1)
    squares, axes = np.linalg.eigh(affine.T @ affine / len(rows))
    return np.ascontiguousarray(axes[:, squares < TIED**2].T)


def _variances(coordinates: list[Array], modes: Array) -> Array:
    z = np.vstack(coordinates)
    variances: Array = np.mean(z**2, axis=0) @ modes**2 - (z.mean(axis=0) @ modes) ** 2
    return variances


def _held_out(search: Search, form: Form) -> tuple[tuple[str, ...], list[list[Array]]]:
    """What a prediction must be told of its start, and each fold's roll-outs, told just that."""
    names = ("initial", "velocity")[: form.order]
    polynomials, folds = search.polynomials(form), search.folds
    equations = [fold.infer(form, polynomials) for fold in folds]
    held_out = [run for fold in folds for run in fold.held_out]
    tolerable = max(2 * np.mean([search.fold_error(form, f) for f in folds]), NOTABLE / 2)
    is_in_time = len(search.runs) < FEWEST_RUNS
    for told in range(form.order * is_in_time, form.order + 1):
        followed = [f.follow(e, form, told) for f, e in zip(folds, equations, strict=True)]
        error = misfit([z for each in followed for z in each], held_out, search.limit)
        if error <= tolerable:
            break
    if is_in_time:
        starts = np.array([run.z[0] for run in search.runs])
        told = int(np.linalg.norm(starts - starts[0]) > NOTABLE)
    return names[:told], followed


def _rmse(
    search: Search, followed: list[list[Array]], states: list[Array], centre: Array, modes: Array
) -> Array:
    """Of each output, over all times of the held-out runs."""
    squares, count = np.zeros(len(centre)), 0
    shares = iter(_shares(search.folds, followed))
    for fold, each in zip(search.folds, followed, strict=True):
        own_modes = fold.rotation.T[: each[0].shape[1]] @ modes
        for (number, first), z in zip(fold.places, each, strict=True):
            errors = z @ own_modes
            errors += centre
            errors -= states[number][first : first + len(z)]
            squares += next(shares) ** 2 * np.einsum("tm,tm->m", errors, errors)
            count += len(z)
    return np.sqrt(squares / count)


def _shares(folds: list[Fold], followed: list[list[Array]]) -> Array:
    """How much of each held-out run's error counts.

    A run just beyond the others is extrapolated, often with a hundred times their error, although
    the final equations interpolate there. So its error is capped.
    """
    runs = [run for fold in folds for run in fold.held_out]
    pairs = zip(chain.from_iterable(followed), runs, strict=True)
    errors = np.array([misfit([z], [run], np.inf) for z, run in pairs])
    sizes = np.array([np.linalg.norm(run.z) / np.sqrt(len(run.z)) for run in runs]) + 1e-300
    caps = EDGE_ERROR * np.median(errors) * np.maximum(sizes / np.median(sizes), 1)
    at_edge = np.concatenate([fold.at_edge() for fold in folds])
    return np.where(at_edge, np.minimum(caps / errors, 1), 1)
