"""The interface of a goal, and what it may know of a study."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.encoding.clouds import SizedPoints
from surrogate.encoding.interpolation import stencil
from surrogate.files.cells import key
from surrogate.learning import sampling
from surrogate.learning.bounds import Bounds
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs

if TYPE_CHECKING:
    from surrogate.estimators.plain import PlainSurrogate
    from surrogate.estimators.regressor import Surrogate
    from surrogate.learning.outcomes import Outcomes


class Goal(ABC):
    """Chooses the runs of `learn` and `suggest`. Only `propose` must be written."""

    refiner: ClassVar[str] = "auto"  # stands in for "auto" where the solver gives one number

    @abstractmethod
    def propose(self, evidence: "Evidence", count: int) -> Iterable[NDArray[Any]]:
        """The inputs of up to `count` runs, (d,) each, the most useful first.

        Those that were run, are pending or fail the condition are dropped. Runs that fill the
        space make up for any that are lacking.
        """

    def start_size(self, freedom: int) -> int:
        """How many runs come before the first `propose`, if so many inputs vary."""
        return 2 * freedom + 2

    def start(self, bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
        """(count, d): points in the unit cube for those runs. A larger count must continue them."""
        return sampling.scatter(bounds, count, rng)

    def best(self, evidence: "Evidence") -> Run | Runs | None:
        """The model's `best_`. Also asked after the first run, so that mistakes show early."""
        return None


@final
@attrs.frozen(eq=False, slots=False)
class Evidence:
    """A study so far, as a `Goal` sees it.

    Attributes:
        bounds: The inputs. `bounds.to_unit(X)` measures distances between designs.
        runs: Those that have ended.
        pending: (k, d): the inputs of those that are under way.
        rng: Seeded by the study and the number of its runs.
        axis: As given to `learn`.
    """

    bounds: Bounds
    runs: Runs
    pending: NDArray[Any]
    rng: np.random.Generator
    axis: str | None
    _settings: "PlainSurrogate" = attrs.field(repr=False)
    _derived: Mapping[str, Any] = attrs.field(repr=False)
    _fit: Callable[[], "Surrogate"] = attrs.field(repr=False)

    def fit(self) -> "Surrogate":
        """The model that the study would return now."""
        return self._fit().derive(**self._derived) if self._derived else self._fit()

    def candidates(self, count: int) -> NDArray[Any]:
        """(count, d): evenly spread inputs that meet the condition."""
        return self.bounds.inputs(sampling.scatter(self.bounds, count, self.rng))

    def values(self, output: str | int) -> Array:
        """(n, k): an output, derived or not, or an input, in each run. NaN where a run lacks it.

        One that has points of its own in each run is repeated to a common length.
        """
        output = self.spelled(output)
        if output in self._derived or output in self.ragged:
            rows = [np.ravel(outputs[str(output)]) for outputs in self._outputs]
            values = np.array([np.resize(row, max(map(len, rows))) for row in rows])
        elif output in self._numeric_inputs and output not in self.runs.fields:
            column = self.bounds.titles.index(str(output))
            values = self.runs.X[:, [column]].astype(float)
        else:
            values = self._outcomes.values[:, self.columns_of(output)]
        return self._of_all_runs(values)

    def values_at(self, output: str, positions: Array) -> Array:
        """(n, k): a curve or a field at positions, (p, dimension). NaN off a run's own points."""
        points, rows = (self.runs.points or {})[output], []
        points = points.points if isinstance(points, SizedPoints) else points
        for number, run in enumerate(self.runs.succeeded):
            if not number or output in self.ragged:
                own = points[number] if output in self.ragged else points
                if isinstance(own, tuple):
                    raise ValueError(f"{output!r} has several time steps. Choose one by --step.")
                known = np.reshape(own, (len(own), -1))[:, : positions.shape[1]]
                near, weights, is_off = stencil(known[np.isfinite(known).all(axis=1)], positions)
                weights[is_off] = np.nan
            rows.append(np.einsum("pv,pv...->p...", weights, run.outputs[output][near]).ravel())
        return self._of_all_runs(np.array(rows))

    def rows(self) -> Array:
        """(n, m): the solver's outputs as the model lays them flat."""
        return self._of_all_runs(self._outcomes.values)

    def columns_of(self, output: str | int) -> Indices:
        """An output's places in those rows."""
        return self._outcomes.layout.columns_of(self.spelled(output))

    def spelled(self, output: str | int) -> str | int:
        """The output or input as the study spells it, if only one matches in any letter case."""
        if not isinstance(output, str):
            return output
        layout = self._outcomes.layout
        fitted = *(each.name for each in layout.quantities), *(layout.names or ())
        names = {*fitted, *self.runs.fields, *self._derived, *self._numeric_inputs}
        found = [name for name in names if key(name) == key(output)]
        return found[0] if len(found) == 1 else output

    @cached_property
    def points(self) -> Array:
        """(n, d): the inputs of all runs in the unit cube."""
        return self.bounds.to_unit(np.array([run.x for run in self.runs]))

    @cached_property
    def solved(self) -> Mask:
        return np.array([run.y is not None for run in self.runs])

    @cached_property
    def eligible(self) -> Mask:
        """(n,): the runs within the bounds and the condition. Given or earlier ones may not be."""
        return self.bounds.contains(np.array([run.x for run in self.runs]))

    @cached_property
    def _outcomes(self) -> "Outcomes":
        """A lone run far from the others may be the very one that is sought, so it stays."""
        from surrogate.learning.outcomes import Outcomes

        return Outcomes.of(self.runs, self.points[self.solved], self._settings, keep_absurd=True)

    @property
    def _numeric_inputs(self) -> list[str]:
        named = zip(self.bounds.titles, self.bounds.axes, strict=True)
        return [name for name, axis in named if not axis.labels]

    @cached_property
    def ragged(self) -> set[str]:
        """The outputs that have points of their own in each run."""
        points = self.runs.points or {}
        return {name for name, own in points.items() if isinstance(own, list | SizedPoints)}

    @cached_property
    def _outputs(self) -> list[dict[str, Any]]:
        """Of each run that succeeded, by name: without padding, and with the derived ones."""
        from surrogate.emulator.definitions import derive_run

        found = []
        for run in self.runs.succeeded:
            named = run.outputs.items() or [(self._array_name, run.y)]
            own = {name: _unpadded(y) if name in self.ragged else y for name, y in named}
            found.append(own | derive_run(self._derived, own))
        return found

    @property
    def _array_name(self) -> str:
        quantities = self._outcomes.layout.quantities
        return quantities[0].name if len(quantities) == 1 else "Y"

    def _of_all_runs(self, values: Array) -> Array:
        every = np.full((len(self.runs), values.shape[1]), np.nan)
        every[self.solved] = values
        return every


def side_by_side(parts: Mapping[Any, Array]) -> tuple[Array, Callable[[Any], Indices]]:
    """Arrays (n, k) as one, and a function that gives the columns of each."""
    ends = np.cumsum([part.shape[1] for part in parts.values()])
    columns = dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    return np.hstack(list(parts.values())), columns.__getitem__


def _unpadded(y: Any) -> Any:
    ends = np.argwhere(~np.isnan(y)).max(axis=0, initial=0) + 1
    return y[tuple(map(slice, ends))]
