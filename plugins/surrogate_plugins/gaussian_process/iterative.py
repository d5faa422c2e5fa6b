"""K⁻¹ y by conjugate gradients, for the gradients of many inputs. K is never formed.

A product with K takes O(n² d). Along the principal axes of the metric, the derivatives in different
directions are only loosely correlated. So the preconditioner is block diagonal there: one block for
the values with the leading axes, and one of n × n for each other axis.
"""

from collections.abc import Callable

import numpy as np

from surrogate import Array, cholesky, eigenpairs
from surrogate_plugins.gaussian_process import triangular
from surrogate_plugins.gaussian_process.observations import Observations, Term

LEADING_BLOCK = 2000  # observations
MOST_ITERATIONS, TOLERANCE = 150, 1e-5


def solve(seen: Observations) -> Array:
    """(N, m). An early stop smooths like further noise, and held-out runs see its effect."""
    from scipy.sparse.linalg import LinearOperator, cg

    terms, shape = seen.terms(), (len(seen), len(seen))

    def times(vector: Array) -> Array:
        table = seen.table(vector[:, None])[0]
        product = np.sum([term.times(table) for term in terms], axis=0)
        tilt = seen.kernel.trend * (table[:, 0] @ seen.u + table[:, 1:].sum(axis=0))
        product[:, 0] += seen.u @ tilt + table[:, 0].sum()
        product[:, 1:] += tilt
        noisy: Array = product[seen.known] + seen.noise * vector
        return noisy

    matrix, inverse = (
        LinearOperator(shape, f, dtype=float) for f in (times, _preconditioner(seen))
    )
    limits = {"rtol": TOLERANCE, "maxiter": MOST_ITERATIONS}
    return np.column_stack([cg(matrix, y, M=inverse, **limits)[0] for y in seen.y.T])


def _preconditioner(seen: Observations) -> Callable[[Array], Array]:
    axes = _principal_axes(seen)
    turned, width = seen.along(axes), len(axes) + 1
    count = int(np.clip(LEADING_BLOCK // len(seen.u), 1, width))
    leading = seen.along(axes[:, : count - 1])
    root = triangular.invert(cholesky(leading.lower_triangle()))
    terms, inverses = turned.terms(), np.zeros((width - count, len(seen.u), len(seen.u)))
    for slot, inverse in enumerate(inverses, count):
        if (rows := turned.known[:, slot]).any():
            part = triangular.invert(cholesky(_block(turned, terms, slot)))
            inverse[np.ix_(rows, rows)] = part.T @ part

    def precondition(vector: Array) -> Array:
        table = seen.table(vector[:, None])[0]
        table[:, 1:] = table[:, 1:] @ axes
        table[:, :count][leading.known] = root @ table[:, :count][leading.known] @ root
        table[:, count:] = (inverses @ table.T[count:, :, None].copy())[..., 0].T
        table[:, 1:] = table[:, 1:] @ axes.T
        solved: Array = table[seen.known]
        return solved

    return precondition


def _principal_axes(seen: Observations) -> Array:
    """(d, d), the shortest length first. They mix only inputs that are known for the same rows."""
    metric, groups = (
        seen.kernel.metrics[0],
        np.unique(seen.known[:, 1:], axis=1, return_inverse=True)[1],
    )
    axes, rates = np.zeros_like(metric), np.zeros(len(metric))
    for own in (groups.ravel() == group for group in np.unique(groups)):
        rates[own], axes[np.ix_(own, own)] = eigenpairs(metric[np.ix_(own, own)])
    return axes[:, np.argsort(-rates, kind="stable")]


def _block(seen: Observations, terms: list[Term], slot: int) -> Array:
    """The covariance among the derivatives of one slot."""
    rows, axis = seen.known[:, slot], slot - 1
    block: Array = seen.kernel.trend + np.diag(seen.noise[seen.slots == slot])
    for term in terms:
        q = np.subtract.outer(term.pulled[:, axis], term.pulled[:, axis])
        own = 2 * term.k[1] * term.metric[axis, axis] + 4 * term.k[2] * q**2
        block -= own[np.ix_(rows, rows)]
    return block
