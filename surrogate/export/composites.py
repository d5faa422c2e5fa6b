"""More of NumPy, written in the vocabulary. An entry here reaches every back end."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

UNROLLED = 8  # longer reductions, other than sums, are halved
SERIES_BELOW, SERIES_TERMS = 0.01, 8  # which leave less than rounding


def reduce(
    ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Any:
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [1 if number in axes else size for number, size in enumerate(a.shape)]
    a = np.moveaxis(a, axes, range(len(axes)))
    a = a.reshape(math.prod(a.shape[: len(axes)]), *a.shape[len(axes) :])
    if not len(a):
        total = np.full(a.shape[1:], ufunc.identity if initial is None else initial, like=a)
    elif ufunc is np.add and len(a) > 1:
        total = np.moveaxis(a, 0, -1) @ np.ones(len(a))
    else:
        while (half := len(a) // 2) > UNROLLED // 2:
            a = np.concatenate([ufunc(a[:half], a[half : 2 * half]), a[2 * half :]])
        total = functools.reduce(ufunc, a).copy()
    if initial is not None and len(a):
        total = ufunc(total, initial)
    return total.reshape(kept) if keepdims else total


def whole_power(a: Any, exponent: Any) -> Any:
    """As a product, which is far quicker than pow."""
    return math.prod([a] * int(exponent), start=np.ones_like(a))


def _near_zero(a: Any, ratio: Callable[[int], float], otherwise: Any) -> Any:
    """By a power series that starts with a, and whose term k + 1 is term k times a ratio(k)."""
    series = 1.0
    for k in range(SERIES_TERMS - 1, 0, -1):
        series = 1 + ratio(k) * a * series
    return np.where(abs(a) < SERIES_BELOW, a * series, otherwise)


def _arcsinh(a: Any) -> Any:
    return np.where(a < 0, -1, 1) * np.log1p(abs(a) + a * a / (1 + np.hypot(1, a)))


def _mean(a: Any, axis: Any = None, **options: Any) -> Any:
    total = np.sum(a, axis, **options)
    return total / (a.size // total.size)


def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (ord != 2 or not isinstance(axis, int)):
        raise TypeError("only the Euclidean norm is in the vocabulary")
    return np.sqrt(np.sum(a * a, axis, keepdims=keepdims))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        a = a if limit is None else bound(a, limit)
    return a.copy()


def _expit(a: Any) -> Any:
    """With all its digits in the lower tail, whose logarithm may be taken."""
    tail = np.exp(-abs(a))
    return np.where(a < 0, tail, 1) / (1 + tail)


def _var(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.mean((a - np.mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)


def _argmax(a: Any, axis: int) -> Any:
    a = np.moveaxis(a, axis, -1)
    is_greatest = a == a.max(axis=-1, keepdims=True)
    return np.where(is_greatest, np.arange(a.shape[-1]), a.shape[-1]).min(axis=-1)


def _diff(a: Any, *, axis: int = -1) -> Any:
    return a.take(range(1, a.shape[axis]), axis) - a.take(range(a.shape[axis] - 1), axis)


def _pad(a: Any, widths: Any, mode: Any = "constant") -> Any:
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise TypeError("np.pad is in the vocabulary for the modes that repeat elements")
    return a.take(np.pad(np.arange(a.size).reshape(a.shape), widths, mode))


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        raise TypeError("np.dot of stacked matrices is not in the vocabulary")
    return a @ b


def _tensordot(a: Any, b: Any, axes: int = 2) -> Any:
    inner = math.prod(b.shape[:axes])
    flat = a.reshape(-1, inner) @ b.reshape(inner, math.prod(b.shape[axes:]))
    return flat.reshape(a.shape[: a.ndim - axes] + b.shape[axes:])


def _solve(a: Any, b: Any) -> Any:
    """By Householder's reflections, which need no pivots (Golub and Van Loan, section 5.2)."""
    if a.ndim != 2 or b.ndim > 2:
        raise TypeError("np.linalg.solve is in the vocabulary for one matrix at a time")
    known, rows = b.reshape(len(b), -1), []  # apart from a, so that solves with one a share work
    while len(a):
        v = a[:, 0].copy()
        diagonal = np.where(v[0] < 0, 1, -1) * np.linalg.norm(v)
        v[0] -= diagonal
        w = v / (diagonal * v[0])
        a, known = (each + np.outer(w, v @ each) for each in (a[:, 1:], known))
        rows.append((a[0] / diagonal, known[0] / diagonal))
        a, known = a[1:], known[1:]
    x = rows.pop()[1][None]
    for row, value in reversed(rows):
        x = np.vstack([value - row @ x, x])
    return x.reshape(b.shape)


def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Any:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow or "." in given or any(len(set(term)) < len(term) for term in terms):
        raise TypeError("np.einsum needs '->', and no '...' or diagonals")
    letters = [*wanted, *sorted(set("".join(terms)) - set(wanted))]
    factors = [
        np.transpose(operand, np.argsort([letters.index(letter) for letter in term]))[
            tuple(slice(None) if letter in term else None for letter in letters)
        ]
        for term, operand in zip(terms, operands, strict=True)
    ]
    return np.sum(functools.reduce(np.multiply, factors), tuple(range(len(wanted), len(letters))))


UFUNCS: dict[str, Callable[..., Any]] = {
    "positive": np.copy,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "sign": lambda a: (a > 0) - (a < 0),
    "ceil": lambda a: -np.floor(-a),
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "tan": lambda a: np.sin(a) / np.cos(a),
    "log10": lambda a: np.log(a) / np.log(10),
    "log1p": lambda a: _near_zero(a, lambda k: -k / (k + 1), np.log(1 + a)),
    "expm1": lambda a: _near_zero(a, lambda k: 1 / (k + 1), np.exp(a) - 1),
    "arcsinh": _arcsinh,
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "expit": _expit,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "not_equal": lambda a, b: np.equal(a, b) == 0,
    "isnan": lambda a: a != a,
    "isfinite": lambda a: abs(a) < np.inf,
    "logical_not": lambda a: a == 0,
    "invert": lambda a: a == 0,
    "bitwise_and": np.minimum,
    "bitwise_or": np.maximum,
    "vecdot": lambda a, b, axis=-1: np.sum(a * b, axis),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": functools.partial(reduce, np.add),
    "prod": functools.partial(reduce, np.multiply),
    "max": functools.partial(reduce, np.maximum),
    "min": functools.partial(reduce, np.minimum),
    "any": lambda a, *axis, **options: np.sum(abs(a), *axis, **options) != 0,
    "all": lambda a, *axis, **options: np.sum(a == 0, *axis, **options) == 0,
    "mean": _mean,
    "norm": _norm,
    "clip": _clip,
    "argmax": _argmax,
    "argmin": lambda a, axis: _argmax(-a, axis),
    "diff": _diff,
    "pad": _pad,
    "dot": _dot,
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "einsum": _einsum,
    "tensordot": _tensordot,
    "solve": _solve,
    "var": _var,
    "std": lambda *given, **options: np.sqrt(np.var(*given, **options)),
    "ptp": lambda *given, **options: np.max(*given, **options) - np.min(*given, **options),
}
