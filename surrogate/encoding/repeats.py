"""Finding the rows that must be held out together."""

import numpy as np

from surrogate.core.arrays import Array, Indices

CLOSE, NEAR = 1e-3, 3e-2  # of the typical spacing of the rows
NEIGHBOURS = 3


def label_runs(x: Array, given: Indices | None) -> Indices:
    """Number the runs in order of appearance.

    Rows belong to one run if the user says so, or if their inputs are equal or all but equal:
    predicting a row from its own copy would say nothing about new inputs.
    """
    varying = max(int(x[:1000].any(axis=0).sum()), 1)
    spacing = len(x) ** (-1 / varying)
    pairs, gaps = _neighbours(x, NEAR * spacing, 0.3 if varying > 1 else 0.01)
    if pairs.size:
        # Near rows count as copies in a small cluster, but not in a chain, like a fine sweep.
        clusters = _components(pairs, len(x))
        firsts = np.unique(clusters, return_index=True)[1][clusters[pairs]]
        chains = clusters[pairs[np.abs(x[pairs] - x[firsts]).max(axis=2) > 2 * NEAR * spacing]]
        pairs = pairs[:, (gaps <= CLOSE / NEAR) | ~np.isin(clusters[pairs[0]], chains)]
    if given is not None:
        order = np.argsort(given)
        same = given[order[1:]] == given[order[:-1]]
        pairs = np.hstack([pairs, [order[:-1][same], order[1:][same]]])
    return _components(pairs, len(x)) if pairs.size else np.arange(len(x))


def _components(pairs: Indices, count: int) -> Indices:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    labels: Indices = connected_components(links, directed=False)[1].astype(np.intp)
    return labels


def _neighbours(x: Array, tolerance: float, at_zero: float) -> tuple[Indices, Array]:
    """(2, k): pairs of rows within the tolerance; and (k,): their distances, in units of it.

    Close rows are neighbours along any line, so sorting on one finds them. The tolerance falls
    to `at_zero` of itself near zero, where an input that spans decades has many rows that differ.
    """
    lines = np.random.default_rng(0).standard_normal((x.shape[1], 2))
    along, across = (x @ (lines / np.abs(lines).sum(axis=0))).T
    order = np.argsort(along)
    across, found = across[order], []
    for lag in range(1, NEIGHBOURS + 1):
        near = np.flatnonzero(np.abs(across[lag:] - across[:-lag]) <= tolerance)
        near = near[np.abs(x[order[near], 0] - x[order[near + lag], 0]) <= 2 * tolerance]
        found.append(order[np.array([near, near + lag])])
    pairs = np.hstack(found)
    first, second = x[pairs]
    gaps = (np.abs(first - second) / (tolerance * (np.abs(first) + at_zero))).max(axis=1)
    return pairs[:, gaps <= 1], gaps[gaps <= 1]
