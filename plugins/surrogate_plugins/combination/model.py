"""The fitted function, and its description."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate import Array, Description, Indices, Model, listed, serial_product
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.indices import closure, indices_of


@final
@attrs.frozen(eq=False)
class Leverage:
    """The posterior variance of the model over that of the noise, from its leading terms."""

    design: Design
    whitener: Array  # (q, q)

    def __call__(self, x: Array) -> Array:
        def of_chunk(rows: Array) -> Array:
            whitened = serial_product(self.whitener, self.design(rows))
            squares: Array = np.einsum("qn,qn->n", whitened, whitened)
            return squares

        return _in_chunks(of_chunk, x, self.design.chunk)


@final
@attrs.frozen(eq=False)
class SparseGrid(Model):
    """A sum of products of one-dimensional functions."""

    family: str
    sizes: tuple[int, ...]  # sizes[l + 1] is the dimension of V(l)
    terms: Indices  # (p, order)
    design: Design
    coefficients: Array  # (p, m)
    shares: Array  # (p,), of the fitted variance
    leverage: Leverage

    def predict(self, x: Array) -> Array:
        return evaluate(self.design, self.coefficients, x)

    def gradient(self, x: Array) -> Array:
        return differentiate(self.design, self.coefficients, x)

    def spread(self, x: Array) -> Array:
        return np.sqrt(1 + self.leverage(x))

    def describe(self, names: Sequence[str]) -> Description:
        owners = indices_of(self.terms, self.sizes)
        counts, shares = Counter(owners), dict.fromkeys(closure(owners), 0.0)
        for owner, share in zip(owners, self.shares.tolist(), strict=True):
            shares[owner] += share
        indices = [
            {
                "levels": {names[column]: level for column, level in index},
                "unknowns": counts[index],
                "share": shares[index],
            }
            for index in sorted(shares, key=lambda index: -shares[index])
        ]
        title = f"Sparse grid of {len(indices)} indices and {len(owners)} unknowns"
        lines = [f"{title}, {self.family} basis", *_roles_of_inputs(indices, names)]
        return {"kind": "combination", "lines": lines, "parts": [], "indices": indices}


def evaluate(design: Design, coefficients: Array, x: Array) -> Array:
    """(n, d) -> (n, m), in the precision of the coefficients."""

    def of_chunk(rows: Array) -> Array:
        return serial_product(coefficients.T, design(rows, coefficients.dtype.type)).T

    sums = _in_chunks(of_chunk, x, design.chunk)
    return np.ascontiguousarray(sums, like=sums)


def differentiate(design: Design, coefficients: Array, x: Array) -> Array:
    """(n, d) -> (n, m, d)."""
    return _in_chunks(lambda rows: design.gradient(rows, coefficients), x, 1024)


def _in_chunks(function: Callable[[Array], Array], x: Array, rows: int) -> Array:
    if len(x) <= rows:
        return function(x)
    return np.concatenate([function(x[start : start + rows]) for start in range(0, len(x), rows)])


def _roles_of_inputs(indices: Sequence[dict[str, Any]], names: Sequence[str]) -> list[str]:
    finest, shares = dict.fromkeys(names, -1), dict[tuple[str, ...], float]()
    for index in indices:
        levels = index["levels"]
        shares[tuple(levels)] = shares.get(tuple(levels), 0) + index["share"]
        finest |= {name: max(level, finest[name]) for name, level in levels.items()}
    interactions = sorted(
        (inputs for inputs in shares if len(inputs) > 1), key=lambda i: -shares[i]
    )
    refined = sorted((name for name in names if finest[name] > 0), key=lambda name: -finest[name])
    lists = {
        "refined": [f"{name} to level {finest[name]}" for name in refined],
        "linear": [name for name in names if finest[name] == 0],
        "unused": [name for name in names if finest[name] < 0],
        "interacting": [
            f"{' × '.join(inputs)} ({_percent(shares[inputs])})" for inputs in interactions
        ],
    }
    return [f"{title}: {listed(items)}" for title, items in lists.items() if items]


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 1e-3 else "under 0.1%"
