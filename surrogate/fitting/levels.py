"""Runs of lower fidelity, as `Samples.coarser` in the coordinates of the finest."""

from collections.abc import Sequence
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.core.samples import Samples
from surrogate.core.wording import counted
from surrogate.encoding.completion import complete
from surrogate.encoding.gradients import learned_gradients
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.levels import FEWEST_RUNS
from surrogate.encoding.modes import ModalCodec, with_light_rows
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.encoding.value_maps import Angle, Logarithm, ValueMap, log_magnitude
from surrogate.fitting.survey import Survey

BASIS_RUNS = 300  # of a level, that add to the modes


@final
@attrs.frozen(eq=False)
class Level:
    """The runs of one coarser level."""

    rows: Rows
    values: Array  # (n, m): NaN where a run is missing, marked or set aside
    gradients: Array | None = None  # (n, m, d), of learned values by the rows' own x

    @classmethod
    def surveyed(
        cls, rows: Rows, snapshots: SnapshotMatrix, layout: OutputLayout, notices: list[Warning]
    ) -> Self:
        values, regular = snapshots.read(), np.zeros((len(rows), snapshots.width), dtype=bool)
        given = tuple(q for q in layout.quantities if np.isfinite(values[:, q.columns]).any())
        if given:
            layout = attrs.evolve(layout, quantities=given)
            for target in Survey(snapshots, rows, layout, None, True, True, notices).targets():
                regular[np.ix_(~target.failed, target.snapshots.columns)] = True
        regular &= np.isfinite(values)
        if (count := int(np.any(regular, axis=1).sum())) < FEWEST_RUNS:
            text = f"Left out a coarser level with {counted(count, 'usable run')}"
            notices.append(SurrogateWarning(f"{text}: it takes {FEWEST_RUNS}."))
        return cls(rows.in_memory(), np.where(regular, values, np.nan))

    def learned(self, columns: Indices, value_map: ValueMap | None) -> Self | None:
        """The runs that have those outputs, under the map and with their gaps filled."""
        known = np.isfinite(self.values[:, columns])
        if (present := np.any(known, axis=1)).sum() < FEWEST_RUNS:
            return None
        rows, places = self.rows.subset(present)
        t = np.where(known.any(axis=0), self.values[np.ix_(places, columns)], 0)
        gradients = learned_gradients(rows, columns, t.copy, value_map)
        if isinstance(value_map, Logarithm):
            t = log_magnitude(t)
        elif isinstance(value_map, Angle):
            t = value_map.unwrap(rows.x, t)
        return type(self)(rows.winsorized(), complete(t) if np.isnan(t).any() else t, gradients)


def spanning(rows: Rows, levels: Sequence[Level]) -> Rows:
    """With the levels' range for any input that these rows hold constant."""
    own, boxes = rows.source.inputs, [level.rows.source.inputs for level in levels]
    widest = widest_box([own, *boxes])
    low, high = np.where(own.gain > 0, [own.low, own.high], [widest.low, widest.high])
    return rows.boxed(attrs.evolve(own, low=low, high=high))


def widest_box(boxes: Sequence[InputCodec]) -> InputCodec:
    low, high = np.min([box.low for box in boxes], 0), np.max([box.high for box in boxes], 0)
    return attrs.evolve(boxes[0], low=low, high=high)


def shared_codec(
    snapshots: SnapshotMatrix, weights: Array, levels: Sequence[Level], groups: Indices, matrix: Any
) -> tuple[ModalCodec, Array]:
    """As `ModalCodec.fit`, with further modes for the shapes that only coarser runs show."""
    if snapshots.width == 1 or not levels:
        return ModalCodec.fit(snapshots, weights, groups, matrix)
    y = snapshots.read()
    mean, varies, parts = np.average(y, 0, weights), np.ptp(y, axis=0) > 0, []
    for level in levels:
        shapes = (level.values - level.values.mean(axis=0))[:BASIS_RUNS] * varies
        own, other = (np.bincount(groups, each.var(axis=0)) for each in (y, shapes))
        parts.append(mean + shapes * np.sqrt(own / (other + 1e-300 * own + 1e-300))[groups])
    codec, z = ModalCodec.fit(*with_light_rows(y, weights, np.vstack(parts)), groups, matrix)
    return codec, z[: len(y)]


def with_coarser(
    samples: Samples, levels: Sequence[Level], inputs: InputCodec, codec: ModalCodec
) -> Samples:
    """Each level is moved to the mean of the finest, since the modes need not hold its own."""
    if not levels:
        return samples
    level, mean = levels[0], levels[0].values.mean(axis=0)
    z = codec.encode(level.values - mean + codec.mean)
    coarser = level.rows.boxed(inputs).samples(z, np.asarray, len(mean))
    coarser = coarser.evolve(layout=samples.layout)
    if level.gradients is not None:
        stretch = inputs.span / level.rows.source.inputs.span
        coarser = coarser.evolve(gradients=codec.encode_gradients(level.gradients) * stretch)
    coarser = with_coarser(_with_zero(coarser, mean, codec), levels[1:], inputs, codec)
    if samples.layout.zero is None:
        samples = _with_zero(samples, codec.mean, codec)
    return samples.evolve(coarser=coarser)


def _with_zero(samples: Samples, mean: Array, codec: ModalCodec) -> Samples:
    zero = codec.encode((codec.mean - mean)[None]).item() if len(mean) == 1 else None
    return samples.evolve(layout=attrs.evolve(samples.layout, zero=zero))
