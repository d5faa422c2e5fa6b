"""Runs that the user has already, matched with the bounds and the solver's outputs by name."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Indices
from surrogate.core.wording import listed
from surrogate.encoding.columns import as_array, as_frame, column_names, is_frame, keys_of
from surrogate.files.cells import key
from surrogate.learning.bounds import Bounds
from surrogate.learning.run import Fields, Run, places
from surrogate.learning.runs import Runs, absent, flat_shape


def given_runs(runs: Any, bounds: Bounds) -> list[Run]:
    """The user's `(X, Y)`, or the `Runs` of an earlier call. They are yet to be `matched`."""
    if runs is None:
        return []
    if isinstance(runs, Runs):
        if not len(runs):
            return []
        X = np.array([run.x for run in runs])
        named = runs.input_names and dict(zip(runs.input_names, X.T, strict=True))
        X = given_inputs(named or X, bounds)
        return [attrs.evolve(run, number=None, x=x) for run, x in zip(runs, X, strict=True)]
    if not isinstance(runs, tuple | list) or len(runs) != 2:
        raise ValueError(f"Got a {type(runs).__name__} for runs. Give the pair (X, Y).")
    X, (Y, fields) = given_inputs(runs[0], bounds), _outputs(runs[1])
    if Y.shape[:1] != X.shape[:1]:
        raise ValueError(f"The given X has {len(X)} rows, but Y has shape {Y.shape}.")
    return [Run(None, x, np.asarray(y), fields=fields) for x, y in zip(X, Y, strict=True)]


def given_inputs(X: Any, bounds: Bounds) -> NDArray[Any]:
    """(n, d), in the order of the bounds, and with labels for categories."""
    names = bounds.names
    X = as_frame(X, names or ())
    if names and (columns := column_names(X)):
        if missing := [name for name in names if name not in columns]:
            raise ValueError(f"The given runs lack the input {missing[0]!r}. They have {columns}.")
        X = {name: X[name] for name in names}
    cells = (
        np.array([np.asarray(X[k]) for k in keys_of(X)], object).T
        if is_frame(X)
        else np.array(X, object)
    )
    if cells.ndim == len(bounds) == 1:
        cells = cells[:, None]
    if cells.shape[1:] != (len(bounds),) or not np.isfinite(table := bounds.table(cells.T)).all():
        raise ValueError(
            f"The given runs' X has shape {cells.shape}, or holds NaN. Give a row of "
            f"{len(bounds)} values for each run, in the order of the bounds."
        )
    return bounds.labelled(table)


def _outputs(Y: Any) -> tuple[Any, Fields]:
    names = column_names(Y)
    if not (names and isinstance(Y, Mapping)):
        return np.asarray(as_array(Y, "Y")), dict.fromkeys(names or (), ())
    parts = {name: np.asarray(as_array(Y[name], f"Y[{name!r}]")) for name in names}
    arrays = [np.atleast_1d(part) for part in parts.values()]
    if len(lengths := set(map(len, arrays))) > 1:
        raise ValueError(f"The columns of Y have {sorted(lengths)} rows. Give all as many.")
    flat = [array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays]
    fields = {name: part.shape[1:] for name, part in parts.items()}
    return arrays[0] if len(arrays) == 1 else np.hstack(flat), fields


def matched(given: Sequence[Run], own: Runs) -> list[Run]:
    """The given runs with just the outputs of the solver's `own`, in their order.

    An output goes by its name, in any case, or by columns like U_1, U_2, ... Where either side
    has no names, the values keep their places. Sizes that differ stay so, for `Runs.of` to judge.
    """
    fields = own.fields
    example = next((run for run in given if run.y is not None), None)
    if not fields or example is None or example.y is None:
        return list(given)
    order: Indices = np.arange(sum(map(math.prod, fields.values())))
    if example.fields:
        optional = {name for run in own.succeeded for name in absent([run], fields)}
        order, fields = _select(example.fields, fields, optional)
    elif example.y.size != len(order):
        return list(given)
    return [
        run
        if run.y is None
        else attrs.evolve(run, y=run.y.ravel()[order].reshape(flat_shape(fields)), fields=fields)
        for run in given
    ]


def _select(offered: Fields, wanted: Fields, optional: set[str]) -> tuple[Indices, Fields]:
    """Where the values of the wanted outputs stand among those offered, and their shapes."""
    parts = places(offered)
    spellings = {key(name): name for name in offered} | {name: name for name in offered}
    order: list[int] = []
    shapes: Fields = {}
    for name, shape in wanted.items():
        if title := spellings.get(name, spellings.get(key(name))):
            found = list(parts[title])
        else:
            found = [
                place for column in numbered(offered, name).values() for place in parts[column]
            ]
        if not found and name in optional:  # the solver lacks it at times too
            continue
        if not found:
            raise ValueError(
                f"The given runs lack the solver's output '{name}'. They have {listed(offered)}. "
                "Name them as the solver does, with columns like U_1, U_2, ... for an array U."
            )
        order += found
        shapes[name] = shape if len(found) == math.prod(shape) else (len(found),)
    return np.array(order, dtype=np.intp), shapes


def numbered(titles: Iterable[str], name: str) -> dict[tuple[int, ...], str]:
    """Those like U_1_2, by their indices and in their order."""
    pattern = re.compile(re.escape(key(name)) + r"_(\d+(?:_\d+)*)")
    found = ((match[1], title) for title in titles if (match := pattern.fullmatch(key(title))))
    return dict(sorted((tuple(map(int, text.split("_"))), title) for text, title in found))
