"""Finding the rows that must be held out together."""

import numpy as np

from surrogate.arrays import Array, Indices

CLOSENESS = 1e-3  # of the typical spacing of the rows
NEIGHBOURS = 3


def label_runs(x: Array, given: Indices | None) -> Indices:
    """Number the runs in order of appearance.

    Rows belong to one run if the user says so, or if their inputs are equal or all but equal:
    predicting a row from its own copy would say nothing about new inputs.
    """
    pairs = _close_pairs(x)
    if given is not None:
        order = np.argsort(given)
        same = given[order[1:]] == given[order[:-1]]
        pairs = np.hstack([pairs, [order[:-1][same], order[1:][same]]])
    if not pairs.size:
        return np.arange(len(x))
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(x), len(x)))
    labels: Indices = connected_components(links, directed=False)[1].astype(np.intp)
    return labels


def _close_pairs(x: Array) -> Indices:
    """(2, pairs). Close rows are neighbours along any line, so sorting on one finds them."""
    rows, width = x.shape
    varying = max(int(x[:1000].any(axis=0).sum()), 1)
    tolerance = CLOSENESS * rows ** (-1 / varying)
    lines = np.random.default_rng(0).standard_normal((width, 2))
    along, across = (x @ (lines / np.abs(lines).sum(axis=0))).T
    order = np.argsort(along)
    across = across[order]
    found = []
    for lag in range(1, NEIGHBOURS + 1):
        near = np.flatnonzero(np.abs(across[lag:] - across[:-lag]) <= tolerance)
        first, second = order[near], order[near + lag]
        # Tighter near zero, where an input that spans decades has many rows that differ.
        close = np.abs(x[first] - x[second]) <= tolerance * (np.abs(x[first]) + 0.01)
        found.append(np.array([first, second])[:, close.all(axis=1)])
    return np.hstack(found)
