"""Adding derived outputs behind the fitted ones, with their errors on the held-out runs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.emulator.definitions import Definition, formulas_of, guessed_point_axes, reader
from surrogate.emulator.derived import Derived
from surrogate.emulator.formulas import Fitted, Formula
from surrogate.emulator.part import Part, stand_in_decoder
from surrogate.encoding.outputs import OutputLayout, Quantity, flat_columns
from surrogate.encoding.placement import Placement
from surrogate.runtime import blocks
from surrogate.validation.comparison import beats

Statistics: TypeAlias = dict[str, Any]
"""A derived output's flat `mean`, `std` and `rmse`, and whether it is `learned`."""

COMPARED_COLUMNS = 256  # of a source, whose held-out error is compared with its stated one
CLEARLY_LEARNED = 0.5  # an error, as a share of the spread


def fitted_formulas(
    layout: OutputLayout, placements: Sequence[Placement], sizes: Array, array_name: str | None
) -> dict[str, Formula]:
    """What a definition can name: columns, quantities, fields at points, and a bare array."""
    depth, formulas = 1 + layout.is_complex, dict[str, Formula]()

    def add(name: str, shape: tuple[int, ...], columns: Indices) -> None:
        axes, field = guessed_point_axes(shape), name
        for each in placements:
            if np.array_equal(each.columns, columns):
                shape, start, field = each.shape, len(each.before), each.name
                axes = tuple(range(start, start + len(each.points.shape)))
        is_complex = layout.is_complex and bool(np.any(sizes[columns[1::2]] > 0))
        formulas[name] = Fitted(shape, axes, field, columns[::depth] // depth, is_complex)

    for number, name in enumerate(layout.names or ()):
        add(name, (), flat_columns(np.array([number]), layout.is_complex))
    for quantity in layout.quantities:
        add(quantity.name, quantity.shape, quantity.columns)
    if array_name or (len(layout.quantities) > 1 and not (layout.names or layout.from_dict)):
        add(array_name or "Y", layout.shape, np.arange(layout.size))
    return formulas


def derived_parts(
    definitions: Mapping[str, Definition],
    fitted: Any,
    statistics: Callable[[Derived], Statistics],
) -> list[Derived]:
    """For a `fitted` emulator, in the flat columns that follow its own."""
    layout, parts, start = fitted.outputs, [], fitted.outputs.size
    sizes, depth = np.hypot(fitted.mean, fitted.std), 1 + layout.is_complex
    known = fitted_formulas(layout, fitted.placements, sizes, fitted.attachments.get("array"))
    example = reader(layout.restore(fitted.mean.copy()).reshape(1, -1))
    for name, formula in formulas_of(definitions, known, example).items():
        needed = depth * formula.needs(formula.places)
        sources = tuple(each for each in fitted.submodels if np.isin(each.columns, needed).any())
        if not sources:
            raise ValueError(f"Cannot derive {name}: what it takes is missing in every run.")
        own = (p for p in fitted.placements if not p.is_common and np.isin(p.columns, needed).any())
        lacks_mesh = None if formula.field else next((each.name for each in own), None)
        columns = start + np.arange(depth * math.prod(formula.shape))
        zeros, start = np.zeros(len(columns)), start + len(columns)
        weakest = min(sources, key=lambda each: each.validation.calibration.runs)
        validation = attrs.evolve(weakest.validation, examples=_shared_examples(sources))
        part = Derived(
            name, columns, weakest.inputs, weakest.decoder, zeros, zeros, validation,
            definitions[name], formula, sources, layout.is_complex, lacks_mesh,
        )  # fmt: skip
        parts.append(_with_statistics(part, **statistics(part)))
    return parts


def extended_layout(layout: OutputLayout, parts: Sequence[Derived]) -> OutputLayout:
    """Flat, with the derived outputs last."""
    added = tuple(Quantity(each.name, each.formula.shape, each.columns) for each in parts)
    are_columns = layout.names and not any(each.shape for each in added)
    names = (*(layout.names or ()), *(each.name for each in added)) if are_columns else None
    count = math.prod(layout.shape) + sum(each.size for each in added)
    return OutputLayout((count,), layout.is_complex, names, layout.quantities + added, not names)


def statistics_of(part: Part) -> Statistics:
    validation = part.validation
    errors = {"rmse": validation.rmse, "learned": bool(validation.learned)}
    return {"mean": part.mean, "std": part.std} | errors


def measured(part: Derived) -> Statistics:
    """On the held-out runs."""
    fair = part.held_out().take(np.arange(part.validation.examples.random))
    ranges = blocks.ranges(len(part.columns), blocks.BLOCK_VALUES // max(len(fair.table), 1))
    return compared(part, (np.array([fair.true(own), fair.values(own)]) for own in ranges))


def compared(part: Derived, pairs: Iterable[Array]) -> Statistics:
    """From true and held-out values, (2, n, k), for each block of its columns.

    The error is scaled by its sources' stated error over their held-out one.
    """
    moments, losses = [], []
    for true, predicted in map(np.ma.masked_invalid, pairs):
        squares = np.ma.array([predicted - true, true - true.mean(axis=0)]) ** 2
        moments.append(np.ma.vstack([true.mean(axis=0), squares.mean(axis=1) ** 0.5]))
        losses.append(np.ma.filled(squares.sum(axis=2), 0))
    mean, rmse, std = np.ma.hstack(moments).filled(np.nan)
    own, plain = np.sqrt(np.sum(losses, axis=0))
    learned = not np.any(std > 0) or beats(own, plain, np.ones(len(own)))
    rmse *= max(_stated_over_seen(each, part) for each in part.sources)
    if all(each.validation.learned for each in part.sources):  # a few runs prove little alone
        learned = learned or bool(np.nansum(rmse**2) < CLEARLY_LEARNED**2 * np.nansum(std**2))
    return {"mean": mean, "std": std, "rmse": rmse, "learned": learned}


def _stated_over_seen(source: Part, part: Derived) -> float:
    """In the values that the formula takes."""
    needed = flat_columns(part.formula.needs(part.formula.places), part.is_complex)
    own = np.flatnonzero(np.isin(source.columns, needed))
    own = np.sort(np.random.default_rng(0).permutation(own)[:COMPARED_COLUMNS])
    fair = source.held_out().take(np.arange(source.validation.examples.random))
    seen = np.sum((fair.values(own) - fair.true(own)) ** 2) / max(len(fair.table), 1)
    return math.sqrt(np.sum(source.validation.rmse[own] ** 2) / seen) if seen > 0 else 1.0


def _shared_examples(sources: Sequence[Part]) -> Any:
    """The runs that each of the sources has kept."""
    examples = sources[0].validation.examples
    shared = reduce(np.intersect1d, (each.validation.examples.numbers for each in sources))
    rows = np.flatnonzero(np.isin(examples.numbers, shared))
    return examples.take(rows, int(np.sum(rows < examples.random)))


def _with_statistics(part: Derived, mean: Array, std: Array, rmse: Array, learned: bool) -> Derived:
    if not mean.shape == std.shape == rmse.shape == part.columns.shape:
        raise ValueError(f"its arrays disagree on the size of {part.name}")
    relative = math.sqrt(np.nansum(rmse**2) / (np.nansum(std**2) or math.inf))
    validation = attrs.evolve(part.validation, rmse=rmse, relative=relative, learned=learned)
    decoder = stand_in_decoder(mean, std)
    return attrs.evolve(part, mean=mean, std=std, decoder=decoder, validation=validation)
