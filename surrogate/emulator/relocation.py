"""The same model on other points: exactly where it is pointwise, and otherwise by interpolation."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, distinct
from surrogate.core.fitted import Description
from surrogate.core.tracing import is_traced
from surrogate.emulator.derived import Derived
from surrogate.emulator.deriving import Statistics, statistics_of
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.part import Evaluated, Part, stand_in_decoder
from surrogate.emulator.pointwise import Pointwise
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.interpolation import nearest, stencils
from surrogate.encoding.modes import ALL
from surrogate.encoding.outputs import OutputLayout, Quantity
from surrogate.encoding.placement import Placement, Points, by_name
from surrogate.encoding.value_maps import Angle

GUIDING_POINTS = 4096  # of the fit, from which new points take their stated errors


def relocated(emulator: Emulator, points: Any) -> Emulator:
    """The same model at other points, which take the place of the old in its outputs."""
    if not emulator.placements:
        raise ValueError("Got points, but the model was fitted without any. Give fit points too.")
    if emulator.base is not None:
        return _with_derived(emulator, points)
    layout, moves = _moves(emulator, points)
    if layout.size == emulator.outputs.size and all(
        isinstance(old, Quantity) or new.points is old.points for old, new in moves
    ):
        return emulator
    parts: list[Part] = []
    stencil: list[tuple[Indices, Indices, Array]] = []
    for old, new in moves:
        if isinstance(old, Quantity):
            stencil.append((new.columns, old.columns[:, None], np.ones((len(old.columns), 1))))
            continue
        own = [p for p in emulator.submodels if isinstance(p, Pointwise) and old.holds(p.columns)]
        parts += [_moved(part, old, new) for part in own]
        done = [component for part in own for component in part.model.components]
        if len(left := np.setdiff1d(np.arange(old.grid[0] * old.grid[2]), done)):
            stencil += _stencils(emulator, old, new, left)
    if stencil:
        parts += _interpolated(emulator, stencil, layout.size)
    placements = tuple(_placements(emulator, moves))
    return attrs.evolve(emulator, outputs=layout, submodels=tuple(parts), placements=placements)


def selected(emulator: Emulator, output: str | int) -> Emulator:
    """The same model with one output alone, in its own shape."""
    layout = emulator.outputs
    columns = layout.columns_of(output)
    shape = next((each.shape for each in layout.quantities if each.name == output), ())
    new = np.arange(len(columns))
    alone = OutputLayout(shape, layout.is_complex, None, (Quantity(str(output), shape, new),))
    derived = [attrs.evolve(each, columns=new) for each in emulator.derived if each.name == output]
    copying = [(new, columns[:, None], np.ones((len(new), 1)))]
    parts = tuple(derived or _interpolated(emulator, copying, len(new)))
    if not parts:
        raise ValueError(f"{output} is missing in every run, so it has no model.")
    return attrs.evolve(emulator, outputs=alone, submodels=parts, placements=(), base=None)


def _with_derived(emulator: Emulator, points: Any) -> Emulator:
    """A derived field follows its source, and takes the stated errors of the nearest old points."""
    base, old_parts = emulator.underived, {each.name: each for each in emulator.derived}
    if isinstance(points, Mapping):
        points = {emulator.field_of(name): own for name, own in points.items()}
    if (moved := relocated(base, points)) is base:
        return emulator
    before, after = ({p.name: p.points for p in each.placements} for each in (base, moved))

    def statistics(part: Derived) -> Statistics:
        known, field = statistics_of(old_parts[part.name]), part.formula.field or ""
        sources: Any = np.arange(len(known["mean"]))
        if field in after and after[field] is not before[field]:
            sources = sources.reshape(len(before[field]), -1)[_closest(before[field], after[field])]
        elif len(sources) != len(part.columns):  # a function whose shape follows the points
            sources = np.zeros(len(part.columns), np.intp)
        return known | {key: known[key][sources.ravel()] for key in ("mean", "std", "rmse")}

    return moved.derive(emulator.definitions, statistics)


def _closest(old: Points, new: Points) -> Indices:
    """For each of the new points, an old one that is near."""
    guides = np.arange(0, len(old), len(old) // GUIDING_POINTS + 1)
    closest: Indices = guides[nearest(old[guides], new[np.arange(len(new))])]
    return closest


def _moves(emulator: Emulator, points: Any) -> tuple[OutputLayout, list[tuple[Any, Any]]]:
    """The new layout, and each placement or other quantity with what becomes of it."""
    layout, placed = emulator.outputs, {each.name: each for each in emulator.placements}
    given = by_name(points, list(placed))
    if lacking := [name for name in placed if name not in given and not placed[name].is_common]:
        raise ValueError(
            f"Each run of {lacking[0]} had points of its own, so say where to predict it, as in "
            "model.predict(X, points=nodes)."
        )
    moving = [placed[name] for name in given]
    others = [q for q in layout.quantities if not any(p.holds(q.columns) for p in moving)]
    blocks: list[Placement | Quantity] = [*moving, *others]
    moves, start = [], 0
    for old in sorted(blocks, key=lambda block: block.columns[0]):
        new: Placement | Quantity
        if isinstance(old, Placement):
            new = old.moved(given[old.name], start)
        else:
            new = attrs.evolve(old, columns=start + np.arange(len(old.columns)))
        moves.append((old, new))
        start += len(new.columns)
    quantities = tuple(Quantity(new.name, new.shape, new.columns) for _, new in moves)
    is_whole = len(moves) == 1 and not layout.from_dict
    shape = quantities[0].shape if is_whole else (start // (1 + layout.is_complex),)
    return OutputLayout(shape, layout.is_complex, None, quantities, layout.from_dict), moves


def _placements(emulator: Emulator, moves: list[tuple[Any, Any]]) -> Iterator[Placement]:
    """Those that were moved, and the others in their new columns."""
    for old, new in moves:
        if isinstance(new, Placement):
            yield new
        else:
            same = (
                each for each in emulator.placements if np.array_equal(each.columns, old.columns)
            )
            yield from (attrs.evolve(each, columns=new.columns) for each in same)


def _moved(part: Pointwise, old: Placement, new: Placement) -> Pointwise:
    points, components = np.arange(len(new.points)), part.model.components
    columns = np.sort(new.column(points[:, None], components), axis=None)
    if new.points is old.points:
        return attrs.evolve(part, columns=new.column(*old.locate(part.columns)), placement=new)
    known = distinct(old.locate(part.columns)[0])
    known = known[:: len(known) // GUIDING_POINTS + 1]
    point, component = new.locate(columns)
    sources = old.column(known[nearest(old.points[known], new.points[points])][point], component)
    own = np.searchsorted(part.columns, sources).clip(max=len(part.columns) - 1)
    limits = np.outer([-np.inf, np.inf], np.ones(len(own)))  # the point model has its own
    return attrs.evolve(part, columns=columns, placement=new, **_statistics(part, own, limits))


def _statistics(part: Part, own: Indices, limits: Array) -> dict[str, Any]:
    """The fields of a part whose outputs are like these of its `own`. It has no basis."""
    mean, std = part.mean[own], part.std[own]
    validation = attrs.evolve(part.validation, rmse=part.validation.rmse[own])
    decoder = stand_in_decoder(mean, std, limits)
    return {"mean": mean, "std": std, "decoder": decoder, "validation": validation}


def _stencils(
    emulator: Emulator, old: Placement, new: Placement, components: Indices
) -> Iterator[tuple[Indices, Indices, Array]]:
    """For each component: its new columns, and for each the old ones with their weights."""
    points = np.arange(len(new.points))
    sources, weights = stencils(old, new.points[points])
    angles = [p.columns for p in emulator.submodels if isinstance(p.decoder.value_map, Angle)]
    heaviest = 1.0 * (np.arange(weights.shape[1]) == weights.argmax(axis=1)[:, None])
    for component in components[:, None]:
        columns = old.column(sources, component)
        wraps = any(np.isin(columns, each).any() for each in angles)  # a mean would cross the cut
        yield new.column(points, component), columns, heaviest if wraps else weights


def _interpolated(emulator: Emulator, stencil: list[Any], size: int) -> Iterator[Part]:
    """A part for each submodel, of the outputs that draw most on it."""
    from scipy import sparse

    rows = np.concatenate([np.repeat(new, old.shape[1]) for new, old, _ in stencil])
    columns, weights = (np.concatenate([each[k] for each in stencil], axis=None) for k in (1, 2))
    matrix = sparse.csr_array((weights, (rows, columns)), (size, emulator.outputs.size))
    matrix.eliminate_zeros()
    heaviest = np.full(size, -1)
    for new, old, shares in stencil:
        heaviest[new] = old[np.arange(len(old)), shares.argmax(axis=1)]
    for part in emulator.submodels:
        if len(new := np.flatnonzero(np.isin(heaviest, part.columns))):
            own, mixing = np.searchsorted(part.columns, heaviest[new]), matrix[new]
            drawn = (p for p in emulator.submodels if np.isin(mixing.indices, p.columns).any())
            source, limits = (
                attrs.evolve(emulator, submodels=tuple(drawn), base=None),
                part.decoder.limits,
            )
            ends = [-np.inf, np.inf] if limits is None else [limits[0].min(), limits[1].max()]
            statistics = _statistics(part, own, np.outer(ends, np.ones(len(own))))
            yield Interpolated(
                part.name, new, part.inputs, source=source, mixing=mixing, **statistics
            )


@final
@attrs.frozen(eq=False)
class Interpolated(Part):
    """Weighted sums of another emulator's outputs."""

    source: Emulator
    mixing: Any  # sparse (m, the source's m)

    @property
    def cost(self) -> int:
        return max(1, *(part.cost for part in self.source.submodels))

    def at(self, table: Array, n_jobs: int | None = -1) -> "Interpolation":
        return Interpolation(self, table, self.source.at(table, n_jobs))

    def held_out(self) -> "Interpolation":
        predictions = self.source.held_out().predictions
        return Interpolation(self, predictions.table, predictions)

    def predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        if not is_traced(table):
            return self.at(table, n_jobs).values()
        starts, ends = self.mixing.indptr[:-1, None], self.mixing.indptr[1:, None]
        places = starts + np.arange((ends - starts).max())
        weights = np.where(places < ends, self.mixing.data.take(places, mode="clip"), 0)
        known = self.source.flat_predict(table)[:, self.mixing.indices[places.clip(max=ends - 1)]]
        return self.decoder.clip(np.sum(known * weights, axis=2))

    def gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        return self.mixed(lambda own: self.source.flat_gradient(table, n_jobs)[..., own], ALL)

    def describe(self) -> Description:
        return self.source.describe()

    def check(self) -> None:
        self.source.check()

    def mixed(self, read: Callable[[Indices], Array], columns: Any) -> Array:
        """(..., k), from `read(the source's columns)`."""
        mixing = self.mixing[np.arange(len(self.columns))[columns]]
        known = read(needed := distinct(mixing.indices))
        y: Array = known.reshape(-1, len(needed)) @ mixing[:, needed].T
        return y.reshape(*known.shape[:-1], mixing.shape[0])


@final
@attrs.frozen(eq=False)
class Interpolation(Evaluated):
    submodel: Interpolated
    table: Array
    source: Predictions

    def values(self, columns: Any = ALL) -> Array:
        return self._read(self.source.values, columns)

    def true(self, columns: Any = ALL) -> Array:
        return self._read(lambda own: self.source.gather(lambda e, c: e.true(c), own), columns)

    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        bounds = self._read(lambda own: np.array(self.source.interval(coverage, own)), columns)
        return bounds.min(axis=0), bounds.max(axis=0)

    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        return self._read(lambda own: self.source.sample(count, seed, own, coverage), columns)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.submodel, self.table[rows], self.source.take(rows))

    def _read(self, read: Callable[[Indices], Array], columns: Any) -> Array:
        return self.submodel.decoder.clip(self.submodel.mixed(read, columns), columns)
