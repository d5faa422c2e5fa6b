"""Moments, quantiles, Sobol indices and chances of some outputs, as tables for `propagate`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.core.wording import aligned
from surrogate.emulator import Emulator
from surrogate.uncertainty.propagation import Propagation
from surrogate.uncertainty.sobol import Sobol

LEADING_INPUTS = 10


@final
@attrs.frozen(eq=False)
class Shown:
    """An output, with the name and the flat column of each of its real values."""

    name: str
    titles: Sequence[str]
    columns: Indices


@final
@attrs.frozen(eq=False)
class Digest:
    emulator: Emulator
    outputs: Sequence[Shown]
    propagation: Propagation
    sobol: Sobol | None  # None for given samples, which need not be independent
    levels: Sequence[float]

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """Each (m,)."""
        own = self.propagation
        quantiles = zip(self.levels, own.quantiles(self.levels), strict=True)
        found = {"Mean": own.mean, "Deviation": own.spread}
        found |= {f"{100 * level:g}%": values for level, values in quantiles}
        flat = {title: self.flat(values) for title, values in found.items()}
        return flat | {"Model's error": self.emulator.rmse}

    def flat(self, row: Any) -> Array:
        """(m,), from the shape of a row of y."""
        return np.array(self.emulator.outputs.flatten(np.asarray(row)[None])[0])

    def columns(self) -> dict[str, Any]:
        """A table with a row for each value."""
        places = np.concatenate([each.columns for each in self.outputs])
        titles = [title for each in self.outputs for title in each.titles]
        table = {"Output": np.array(titles, object)}
        table |= {title: values[places] for title, values in self.statistics.items()}
        for kind, indices in zip(("first", "total"), self._indices, strict=False):
            for name, values in zip(self.emulator.inputs.names, indices[places].T, strict=True):
                table[f"{kind}_{name}"] = values
        return table

    def moment_lines(self) -> list[str]:
        """A field is shown by its value with the largest mean in size."""
        grid = [["Output", *self.statistics]]
        for output in self.outputs:
            for title, column in leading(output, np.abs(self.statistics["Mean"])):
                grid.append([title, *(f"{v[column]:.6g}" for v in self.statistics.values())])
        return aligned(grid)

    def sobol_lines(self) -> list[str]:
        """Over all the values of a field, each weighted by its variance."""
        grid = [["Output", "Input", "Alone", "With interactions", "Bounds on that"]]
        for output in self.outputs:
            variances = np.nan_to_num(self.statistics["Deviation"][output.columns]) ** 2
            if not variances.any():
                continue
            first, total, low, high = (
                np.average(np.nan_to_num(each[output.columns]), 0, variances)
                for each in self._indices
            )
            for rank, k in enumerate(np.argsort(-total)[: min(np.sum(total > 0), LEADING_INPUTS)]):
                names = "" if rank else output.name, self.emulator.inputs.names[k]
                bounds = f"{low[k]:.1%} to {high[k]:.1%}"
                grid.append([*names, f"{first[k]:.1%}", f"{total[k]:.1%}", bounds])
        return aligned(grid)

    @cached_property
    def _indices(self) -> list[Array]:
        """First-order and total indices, and the bounds of the latter, each (m, d)."""
        if (sobol := self.sobol) is None:
            return []
        found = sobol.first_by_output, sobol.total_by_output, *sobol.total_interval_by_output
        depth = 1 + self.emulator.outputs.is_complex
        return [each.reshape(-1, len(sobol.names)).repeat(depth, axis=0) for each in found]


def leading(output: Shown, sizes: Array) -> Iterator[tuple[str, int]]:
    """Titles and flat columns: of each of a few values, or of the one with the greatest size."""
    if len(output.columns) <= SEPARATE_OUTPUTS:
        yield from zip(output.titles, output.columns.tolist(), strict=True)
    else:
        place = int(np.nan_to_num(sizes[output.columns], nan=-1).argmax())
        yield f"{output.name}, greatest at {output.titles[place]}", int(output.columns[place])
