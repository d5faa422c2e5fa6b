"""The error indicator: how far an index lowers the functional, given all that was chosen before.

With S the Schur complement of the model in the normal equations and r their residual, term j
lowers the functional by |r_j|² / S_jj. Choosing it is one step of a pivoted Cholesky factorisation.
"""

from typing import final

import attrs
import numpy as np

from surrogate import Array
from surrogate_plugins.combination.indices import Term
from surrogate_plugins.combination.moments import Moments, cholesky

DECISIVE = 0.7  # an index that explains this share of what is left gets in, however few the rows
LARGEST_COEFFICIENT = 10.0  # squared, over the variance of y: keeps out near copies of old terms


@final
@attrs.frozen(eq=False)
class Shortlist:
    """The candidates whose indicator is computed."""

    blocks: list[list[Term]]  # the new terms of each
    chances: Array  # with which each may get in by luck
    freedom: float  # the number of independent outputs


def luck(chance: Array, freedom: Array) -> Array:
    """The gain per unknown, over the noise, that a useless index passes with this chance."""
    from scipy.special import chdtri

    gain: Array = np.maximum(chdtri(freedom, chance) / freedom, 1 + 0.5 / np.sqrt(freedom))
    return gain


def select(
    system: Array, moments: Moments, shortlist: Shortlist, room: int, whole_grids: bool
) -> Array:
    """Choose about `room` of the system's last terms: a ridge for each, infinite if left out."""
    from scipy.linalg.blas import dtrsm

    counts = np.array([len(block) for block in shortlist.blocks], dtype=np.intp)
    ridges = np.full(counts.sum(), np.inf)
    if room <= 0 or not len(ridges):
        return ridges
    old = len(system) - len(ridges)
    coupled = np.hstack([system[:old, old:], moments.right[:old]])
    whitened = dtrsm(1.0, cholesky(system[:old, :old]), coupled, lower=True)
    coupling, explained = whitened[:, : len(ridges)], whitened[:, len(ridges) :]
    schur = system[old:, old:] - coupling.T @ coupling
    right = moments.right[old:] - coupling.T @ explained
    total = max(float(moments.squares.sum()), moments.floor)
    left = total - float(np.vdot(explained, explained))

    pivots, starts = schur.diagonal().copy(), np.cumsum(counts) - counts
    least = 1e-11 * system.diagonal()[old:] + 1e-100
    hurdles, waiting = luck(shortlist.chances, shortlist.freedom * counts), 1.0 / counts
    factor, chosen = np.empty((room + counts.max(), len(ridges))), 0
    while chosen < room and left > 100 * moments.floor:
        spare = max(moments.rows - old - chosen, 1.0)
        noise = left / spare
        tame = least + noise * moments.rows / (LARGEST_COEFFICIENT * total)
        gains = np.einsum("jm,jm->j", right, right) / (np.abs(pivots) + tame)
        merits = np.add.reduceat(gains, starts) * waiting / np.minimum(hurdles, DECISIVE * spare)
        best = int(merits.argmax())
        if merits[best] <= noise:
            break
        waiting[best] = 0
        for term in range(starts[best], starts[best] + counts[best]):
            pivot = abs(pivots[term]) + least[term]
            gain = float(right[term] @ right[term]) / pivot
            if whole_grids:
                ridges[term] = 0
            elif gain > DECISIVE * noise:  # the ridge of highest evidence (Tipping and Faul, 2003)
                after = max(left - gain, moments.floor) / max(spare - 1, 1.0)
                ridges[term] = pivot * after / max(gain - after, 0.1 * after)
            else:
                continue
            root = np.sqrt(pivot + ridges[term])
            factor[chosen] = (schur[term] - factor[:chosen, term] @ factor[:chosen]) / root
            step = right[term] / root
            right -= factor[chosen, :, None] * step
            pivots -= factor[chosen] ** 2
            left, chosen = left - float(step @ step), chosen + 1
    return ridges
