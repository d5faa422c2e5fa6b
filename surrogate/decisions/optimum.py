"""The result of an optimisation."""

from itertools import compress
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.wording import aligned, listed
from surrogate.decisions.minimize import Minimize, Output
from surrogate.decisions.problem import Problem

USUAL_COVERAGE = 0.9
NOTEWORTHY = 1.1  # of a caution


@final
@attrs.frozen(eq=False, repr=False)
class Optimum:
    """The best design. For several objectives, each field has a first axis for the Pareto front.

    It is a prediction: check it with one run of the solver.
    """

    x: Any  # (d,): the inputs, as `predict` takes a row
    y: Any  # the predicted outputs, shaped like a row of y
    low: Any  # the lower ends of their intervals; NaN if the runs are too few
    high: Any  # the upper ends
    inputs: dict[str, Any]  # `x` by name
    outputs: dict[Output, Any]  # the predictions of those that the problem names
    goal: Minimize  # the problem
    coverage: float  # of the intervals
    caution: Any  # the largest factor by which a margin exceeds that of the interval
    whole: tuple[str, ...]  # the inputs that were searched among whole numbers only
    _ends: dict[Output, Array]  # (2, ...): the intervals of the `outputs`

    @classmethod
    def of(cls, goal: Minimize, problem: Problem, u: Array) -> Self:
        own, coverage = problem.responses, problem.coverage or USUAL_COVERAGE
        has_intervals = coverage <= own.emulator.highest_coverage + 1e-12
        rows = [own.whole_row(each, coverage if has_intervals else None) for each in u]
        X, named = own.space.labelled(u), {}
        for output in goal.outputs:
            if output in (own.outputs or ()):
                values = np.array([_pick(*row, output) for row in rows]).swapaxes(0, 1)
            else:
                values = np.array([X[:, own.space.codec.names.index(str(output))]] * 3, float)
            named[output] = values
        whole = zip(*(layout.restore(flat) for layout, flat in rows), strict=True)
        y, low, high = (list(each) if callable(own.points) else np.array(each) for each in whole)
        which: Any = slice(None) if len(goal.objectives) > 1 else 0
        return cls(
            X[which],
            y[which],
            low[which],
            high[which],
            {name: X[:, k][which] for k, name in enumerate(own.space.codec.names)},
            {output: values[0, which] for output, values in named.items()},
            goal,
            coverage,
            problem.caution(u).max(axis=1)[which],
            tuple(compress(own.space.codec.names, (a.is_whole for a in own.space.bounds.axes))),
            {output: values[1:, which] for output, values in named.items()},
        )

    @property
    def is_front(self) -> bool:
        return len(self.goal.objectives) > 1

    def interval(self, output: Output) -> tuple[Any, Any]:
        """The `low` and the `high` of one of the `outputs`."""
        low, high = self._ends[output]
        return low, high

    def summary(self) -> str:
        """The design and its outputs as a table; of a field, the values nearest to its limits."""
        lines = self._front_lines() if self.is_front else self._design_lines()
        if self.whole:
            lines.append(f"Kept whole: {listed(self.whole)}. A range that ends in 'real' is not.")
        if (caution := np.max(self.caution)) > NOTEWORTHY:
            lines.append(
                f"At the edge of the runs, the limits are kept by up to {caution:.2g} times the "
                "interval's margin."
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def _front_lines(self) -> list[str]:
        numbers = [(name, y) for name, y in self.outputs.items() if y.ndim == 1]
        named = [("Design", np.arange(len(self.x)) + 1), *(self.inputs | dict(numbers)).items()]
        return aligned(list(zip(*([str(name), *map(_text, y)] for name, y in named), strict=True)))

    def _design_lines(self) -> list[str]:
        design = [("Input", "Value"), *((name, _text(x)) for name, x in self.inputs.items())]
        grid = [("Output", "Goal", "Predicted", f"{100 * self.coverage:g}% interval")]
        grid += [self._line(output, "least") for output in self.goal.objective]
        grid += [self._line(output, "greatest") for output in self.goal.maximize]
        for output, pair in self.goal.subject_to.items():
            for side, words in enumerate(("at least", "at most")):
                if np.isfinite(pair[side]).any():
                    ends = np.ravel(self._ends[output][side])
                    ends = np.where(np.isnan(ends), np.ravel(self.outputs[output]), ends)
                    limits = np.resize(pair[side], len(ends))
                    worst = int(np.nanargmax((2 * side - 1) * (ends - limits)))
                    grid.append(self._line(output, f"{words} {limits[worst]:g}", worst))
        return [*aligned(design), "", *aligned(grid)]

    def _line(self, output: Output, goal: str, place: int = 0) -> tuple[str, str, str, str]:
        y, low, high = (np.ravel(v)[place] for v in (self.outputs[output], *self._ends[output]))
        interval = f"{low:.6g} to {high:.6g}" if low < high else "-"
        return str(output), goal, f"{y:.6g}", interval


def _pick(layout: Any, flat: Array, output: Output) -> Array:
    """(3, *shape), from the three flat rows."""
    values = flat[:, layout.columns_of(output)]
    shapes = [q.shape for q in layout.quantities if q.name == output and not layout.is_complex]
    return values.reshape(3, *shapes[0]) if shapes else values.squeeze()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
