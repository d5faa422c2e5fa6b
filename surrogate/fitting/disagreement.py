"""Finding gradients that are off from the values by a factor, such as a sign or a unit.

Between neighbouring runs, the trapezoidal rule gives Δy = Σₖ cₖ (gₖ + g'ₖ) Δxₖ / 2 with every
cₖ = 1, exactly for a quadratic. Stepwise regression finds the inputs, or the runs, whose factor c
is clearly another. Coarse sampling can feign that, so they are only suspects.
"""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.errors import RowsWarning, SurrogateWarning
from surrogate.core.wording import listed
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix

MOST_RUNS, FEW_RUNS, NEIGHBOURS, COLUMNS = 400, 8, 3, 8
STEEP = 3.0  # times an input's upper quartile: near such a derivative the rule fails
ZERO = 1e-12  # stands in for an input's derivatives of 0, which no factor could correct
EVIDENCE = 7.0  # twice the log likelihood that a factor must gain, beyond 2 log(candidates)
INPUT_FACTORS, RUN_FACTORS = (0.6, 1.6), (0.125, 8.0)  # those between pass for curvature
# Suspects are cleared if the squared held-out error with them as given, over that with them
# corrected, is below these: for inputs with a factor that curvature cannot feign, and for others.
GROSS_CLEARANCE, CLEARANCE = 0.6, 1.3
MILD_FACTORS = 0.25, 4.0


@final
@attrs.frozen(eq=False)
class Suspects:
    """Gradients of one quantity that the values seem to contradict."""

    factors: Array  # broadcast over (n, m, d): they would correct them, or are NaN; else 1
    notice: Warning
    clearance: float

    def left_out(self, gradients: Array) -> Array:
        return np.where(np.any(self.factors != 1, axis=1, keepdims=True), np.nan, gradients)


def find_suspects(
    quantities: Sequence[Quantity],
    rows: Rows,
    values: SnapshotMatrix,
    gradients: Array,
    at: Indices,
) -> Iterator[Suspects]:
    """In the `values` and their `gradients`, (n, m, d), which are the flat columns `at`."""
    known: Mask = ~np.isnan(gradients[:, 0])
    is_flat = np.any(known, axis=1) & ~np.any(np.abs(gradients) > 0, axis=(1, 2))
    if is_flat.any():  # as an adjoint solver that has failed may leave them
        text = f"The gradients of {listed(q.name for q in quantities)} disagree with its values"
        text += " in {rows}, where they are all 0, and were left out. Write NaN for missing ones."
        notice = RowsWarning(text, rows.numbers[is_flat].tolist())
        yield Suspects(np.where(is_flat, np.nan, 1)[:, None, None], notice, CLEARANCE)
    have = np.any(known, axis=1) & ~is_flat
    runs = np.argsort(~have, kind="stable")[: np.clip(have.sum(), FEW_RUNS, MOST_RUNS)]
    if len(runs) < 3 or not have.any():
        return
    inputs, y = rows.source.inputs, values.take(values.rows[runs]).read()
    for quantity in quantities:
        is_own = np.isin(at, quantity.columns)
        if not len(own := np.flatnonzero(is_own & (np.ptp(y, axis=0) > 0))):
            continue
        ranked = own[np.argsort(-y[:, own].std(axis=0), kind="stable")]
        own = ranked[: max(len(own) // 2, COLUMNS) : len(own) // (2 * COLUMNS) + 1]
        slopes = np.where(have[runs, None, None], gradients[np.ix_(runs, own)], np.nan)
        by_input, by_run = _factors(rows.x[runs], y[:, own], slopes)
        lead = f"The gradients of {quantity.name}"
        if (wrong := _outside(by_input, INPUT_FACTORS) & known.any(axis=0)).any():
            text = _account([inputs.names[k] for k in inputs.origin[wrong]], by_input[wrong])
            factors = np.where(is_own[:, None] & wrong, by_input, 1)[None]
            factors[..., wrong & _stand_for_zero(by_input)] = np.nan
            clearance = GROSS_CLEARANCE if _outside(factors, MILD_FACTORS).any() else CLEARANCE
            yield Suspects(factors, SurrogateWarning(f"{lead} {text}"), clearance)
        if (wrong := _outside(by_run, RUN_FACTORS) & have[runs]).any():
            cause = "sign" if (by_run[wrong] < 0).all() else "sign or their size"
            text = f"{lead} disagree with its values in {{rows}}, by their {cause}, "
            notice = RowsWarning(text + "and were left out.", rows.numbers[runs[wrong]].tolist())
            factors = np.ones((len(rows), len(at), 1))
            factors[np.ix_(runs[wrong], is_own)] = by_run[wrong, None, None]
            yield Suspects(factors, notice, CLEARANCE)


def _stand_for_zero(factors: Array) -> Mask:
    return np.abs(factors) > 1e-3 / ZERO


def _outside(factors: Array, limits: tuple[float, float]) -> Mask:
    return (factors < limits[0]) | (factors > limits[1])


def _account(names: Sequence[str], factors: Array) -> str:
    alike: dict[str, list[str]] = {}
    for name, factor, is_zero in zip(names, factors, _stand_for_zero(factors), strict=True):
        size = f"about {float(f'{max(abs(factor), 1 / (abs(factor) + 1e-300)):.2g}'):g} times too"
        faults = ["of the wrong sign"] if factor < 0 else []
        if not INPUT_FACTORS[0] <= abs(factor) <= INPUT_FACTORS[1]:
            faults.append(f"{size} {'small' if abs(factor) > 1 else 'large'}")
        faults = ["to be 0 by mistake"] if is_zero else faults
        alike.setdefault(" and ".join(faults), []).append(name)
    causes = "; ".join(f"by {listed(own)} they seem {fault}" for fault, own in alike.items())
    return (
        f"disagree with its values: {causes}. Those were left out. Check their sign, their units "
        "and the order of the inputs."
    )


def _factors(x: Array, y: Array, gradients: Array) -> tuple[Array, Array]:
    """What the gradients must be multiplied by: for each input, (d,), and for each run, (n,)."""
    first, second = _neighbours(x)
    known, steps = ~np.isnan(gradients), (x[second] - x[first])[:, None]
    means = np.nansum(gradients, axis=0) / np.maximum(known.sum(axis=0), 1)
    gradients = np.where(known, gradients, means)
    gradients = np.where(np.any(gradients, axis=(0, 1)), gradients, ZERO * y.std())
    sizes = np.linalg.norm(gradients, axis=1)
    excess = np.max(
        sizes / (STEEP * np.quantile(sizes, 0.75, axis=0) + 1e-6 * sizes.max() + 1e-300), axis=1
    )
    damping = 1 / np.maximum(np.maximum(excess[first], excess[second]), 1)[:, None, None] ** 2
    unknown = steps[:, 0, ~known.any(axis=(0, 1))]  # such an input gets a slope of its own
    basis, lengths, _ = np.linalg.svd(unknown, full_matrices=False)
    basis = basis[:, lengths > 1e-9]
    count = len(x) - 1 - basis.shape[1]

    def regress(gradients: Array, by_input: bool) -> tuple[float, Array]:
        halves = gradients[[first, second]] * steps / 2  # (2, pairs, outputs, d)
        if by_input:
            terms = np.dstack([halves.sum(axis=0), halves.sum(axis=(0, 3))])
        else:
            ends = np.array([first, second])[:, :, None, None] == np.arange(len(x))
            terms = np.sum(ends * halves.sum(axis=3, keepdims=True), axis=0)
        table = np.dstack([terms, y[second] - y[first] - halves.sum(axis=(0, 3))])
        table -= np.tensordot(basis, np.tensordot(basis.T, table, 1), 1)
        table *= damping if by_input else 1
        table = table.reshape(-1, table.shape[2])
        floor = 1e-12 * np.sum((y[second] - y[first]) ** 2) + 1e-300
        gain, changes = _stepwise(table[:, :-1], table[:, -1], count, floor)
        return gain, 1 + (changes[:-1] + changes[-1] if by_input else changes)

    (input_gain, by_input), (run_gain, by_run) = (regress(gradients, by) for by in (True, False))
    if input_gain >= run_gain:  # each kind of fault is looked for without the other
        return by_input, regress(gradients * by_input, False)[1]
    return regress(gradients * by_run[:, None, None], True)[1], by_run


def _neighbours(x: Array) -> Indices:
    """(2, pairs): each run with its nearest ones."""
    products = x @ x.T
    squares = products.diagonal() - 2 * products
    np.fill_diagonal(squares, np.inf)
    nearest = np.argsort(squares, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(x) - 1)]
    pairs = np.column_stack([np.arange(len(x)).repeat(nearest.shape[1]), nearest.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0).T


def _stepwise(terms: Array, misfit: Array, count: int, floor: float) -> tuple[float, Array]:
    """The evidence for the few `terms` that explain the `misfit`, and the coefficients of all.

    It goes forward past steps that gain little, since one of several faults explains little. The
    rows hold `count` independent values.
    """
    toll = EVIDENCE + 2 * np.log(terms.shape[1])
    left, rest, chosen, squares = terms.copy(), misfit.copy(), [], [misfit @ misfit + floor]
    least = 1e-12 * np.vecdot(terms.T, terms.T) + 1e-300
    for _ in range(min(terms.shape[1], 2 * count // 3)):
        norms = np.vecdot(left.T, left.T)
        best = int(np.argmax((rest @ left) ** 2 / (norms + least) * (norms > least)))
        axis = left[:, best] / np.sqrt(norms[best] + least[best])
        rest -= axis * (axis @ rest)
        left -= np.outer(axis, axis @ left)
        chosen.append(best)
        squares.append(rest @ rest + floor)
    sizes = np.arange(len(squares))
    evidence = (count - sizes) * np.log(squares[0] / np.array(squares)) - toll * sizes
    chosen, coefficients = chosen[: evidence.argmax()], np.zeros(terms.shape[1])
    while chosen:  # and backward, until each of them is significant
        inverse = np.linalg.pinv(terms[:, chosen] / np.sqrt(least[chosen]))
        solution = inverse @ misfit / np.sqrt(least[chosen])
        variance = (np.sum((misfit - terms[:, chosen] @ solution) ** 2) + floor) / count
        scores = (inverse @ misfit) ** 2 / (variance * np.vecdot(inverse, inverse) + 1e-300)
        if scores.min() > toll:
            coefficients[chosen] = solution
            break
        del chosen[scores.argmin()]
    return float(evidence.max()), coefficients
