"""The study of one solver: plan a batch, run it, and repeat until the budget or the tolerance."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, final

import attrs

from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.learning.bounds import design_key
from surrogate.learning.dispatch import Batch, Dispatcher
from surrogate.learning.given import matched
from surrogate.learning.learned import Learned
from surrogate.learning.origin import changes, origin_of, reconcile
from surrogate.learning.program import Program
from surrogate.learning.progress import Watch, reporting
from surrogate.learning.rounding import Rounding
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs, SolverError, absent
from surrogate.learning.solvers import Function, Solver
from surrogate.learning.store import Store, storing

if TYPE_CHECKING:
    from surrogate.learning.planner import Planner

TRIAL_RUNS = 8  # if a call's first runs all fail, it stops


@final
@attrs.frozen
class Setup:
    """The arguments of `learn` that hold for any solver."""

    planner: "Planner"
    tolerance: float | None
    keep_runs: bool
    timeout: float | None
    n_jobs: int | None
    callback: Callable[[Run], object] | None

    def study(
        self,
        solver: Function | Solver,
        budget: float,
        checkpoint: str | os.PathLike[str] | None,
        given: list[Run],
        derive: Mapping[str, Any] | None = None,
    ) -> tuple[Learned, list[Warning]]:
        """The model of one solver, and the warnings to give if it is the last."""
        _check_limits(budget, self.tolerance, self.timeout)
        planner, space = attrs.evolve(self.planner, derived=dict(derive or {})), self.planner.bounds
        if isinstance(solver, Program):
            axes = zip(solver.names, space.axes, strict=True)
            solver = attrs.evolve(solver, whole=frozenset(n for n, axis in axes if axis.is_whole))
            planner = attrs.evolve(planner, rounding=Rounding.of(space, solver.formats()))
        dispatcher = Dispatcher.of(solver, self.timeout, self.n_jobs)
        origin = {} if checkpoint is None else origin_of(solver)
        with storing(checkpoint, space) as store, closing(dispatcher):
            reconcile(store, solver, origin, self.keep_runs)
            expected = () if self.keep_runs else _asked_of(solver, planner.axis)
            study = _Study(store, given, dispatcher, planner, expected)
            try:
                with reporting(self.callback, len(store.ended), int(budget)) as report:
                    model, met = study.pursue(int(budget), self.tolerance, report)
                model.best_ = planner.best(model.runs_)
                if derive:
                    model.derive(**derive)
            except BaseException as error:
                dispatcher.close()
                vars(error).setdefault("runs", study.finished_runs())
                raise
        if isinstance(solver, Program) and (changed := changes(origin, solver.origin())):
            text = (
                f"Changed during the study, so its runs may disagree: {listed(changed.values())}."
            )
            study.notices.append(SurrogateWarning(text))
        if self.tolerance is not None and not met:
            text = (
                f"The budget ran out before the tolerance of {self.tolerance:g} was confirmed. "
                f"The validated error is {model.emulator.relative_error:.3g}. "
                "Raise the budget to go on."
            )
            study.notices.append(SurrogateWarning(text))
        return model, study.notices


@final
@attrs.define
class _Study:
    store: Store
    given: list[Run]
    dispatcher: Dispatcher
    planner: "Planner"
    expected: tuple[str, ...]  # outputs that some run must have
    new: list[Run] = attrs.Factory(list)  # made by this call
    notices: list[Warning] = attrs.Factory(list)  # of the latest fit

    def runs(self) -> Runs:
        """The store keeps marks of failure as they came, so that they can be declared later."""
        own = list(map(self.planner.screen, self.store.runs))
        known = {design_key(run.x) for run in own}
        given = [run for run in self.given if design_key(run.x) not in known]
        if self.planner.axis is None:  # curves of unlike lengths can only go by their names
            given = matched(given, Runs.of(own, None))
        return Runs.of([*map(self.planner.screen, given), *own], self.store.names)

    def finished_runs(self) -> Runs:
        """For an exception to carry, even one about the given runs."""
        try:
            return self.runs()
        except ValueError:
            return Runs.of(self.store.runs, self.store.names)

    def pursue(
        self, budget: int, tolerance: float | None, report: Callable[[Run], object]
    ) -> tuple[Learned, bool]:
        """The model, and whether it meets the tolerance."""
        watch = Watch(map(self.planner.screen, self.store.runs))

        def record(run: Run) -> None:
            self.store.add(run)
            self.new.append(run)
            report(run := self.planner.screen(run))
            if watch.add(run) == 1:
                self._check_names()

        self._check_names()
        self.store.aim_at(repr(self.planner.goal))
        while (left := budget - len(self.store.ended)) > 0:
            if tolerance is not None and (model := self._good_enough(tolerance)):
                return model, True
            if not (batch := self._next_batch(left)):
                if not len(self.runs()):
                    raise ValueError("Found no design within the bounds that meets the condition.")
                message = "The bounds, the condition and the formats leave no other inputs to run."
                warnings.warn(message, SurrogateWarning, stacklevel=4)
                budget = len(self.store.ended)
            self.dispatcher.run(batch, record)
            self._stop_if_broken(budget)
            self._stop_if_misnamed(budget)
        watch.close()
        if not (runs := self.runs()).succeeded:
            raise ValueError(f"No run has succeeded within budget={budget}. Raise the budget.")
        model, self.notices = self.planner.fit(runs)
        return model, tolerance is not None and self.planner.meets(model, tolerance)

    def _check_names(self) -> None:
        """Stop at once if the given runs lack an output, or the goal misspells one."""
        runs = self.runs()
        if any(run.number for run in runs.succeeded):
            self.planner.best(runs)

    def _good_enough(self, tolerance: float) -> Learned | None:
        runs = self.runs()
        if not self.planner.can_judge(runs):
            return None
        model, self.notices = self.planner.fit(runs)
        return model if self.planner.meets(model, tolerance) else None

    def _next_batch(self, most: int) -> Batch:
        capacity = self.dispatcher.capacity()
        if not self._waiting():
            self.store.extend_plan(self.planner.plan(self.runs(), capacity))
        if not self._has_succeeded():
            trial = max(TRIAL_RUNS - len(self.new), 1)
            most = min(most, trial + -trial % capacity)
        return self._waiting()[:most]

    def _waiting(self) -> Batch:
        """A resumed plan may have been made for other formats, or under another condition."""
        known, batch = {design_key(run.x) for run in self.runs()}, []
        for number, planned in self.store.waiting():
            if (x := self.planner.runnable(planned)) is not None and design_key(x) not in known:
                known.add(design_key(x))
                batch.append((number, x))
        return batch

    def _has_succeeded(self) -> bool:
        numbers = {run.number for run in self.new}
        return any(run.number in numbers for run in self.runs().succeeded)

    def _stop_if_misnamed(self, budget: int) -> None:
        """A program's outputs are named in advance, so a misspelt one need not cost the budget."""
        if not isinstance(self.dispatcher.solver, Program):
            return
        self.planner.check_limits(runs := self.runs())
        own = [run for run in runs.succeeded if run.number]
        is_telling = len(own) >= TRIAL_RUNS or len(self.store.ended) >= budget
        if is_telling and (lacking := absent(own, self.expected)):
            raise ValueError(
                f"None of the first {len(own)} runs gives a value of '{lacking[0]}'. Correct "
                "--outputs, unless it is just rare. Then add --keep-runs to go on from them."
            )

    def _stop_if_broken(self, budget: int) -> None:
        runs = self.runs()
        never = len(self.store.ended) >= budget and all(r.number is None for r in runs.succeeded)
        if not self.new or self._has_succeeded() or not (never or len(self.new) >= TRIAL_RUNS):
            return
        numbers = {run.number for run in self.new if run.number}
        first = next(run for run in runs if run.number in numbers)
        # They say nothing about their inputs, so a mended solver gets to try them again.
        for number in numbers:
            if not self.store.ended[number].is_unread:
                self.store.forget(number)
        error = SolverError(
            f"The first {len(numbers)} runs all failed. Run {first.number}, at "
            f"x = {first.x.tolist()}, failed because: {first.reason}"
        )
        vars(error)["runs"] = runs
        cause = getattr(self.dispatcher.solver, "first_error", None)
        if first.traceback and cause is None:
            error.add_note(first.traceback)
        raise error from cause


def _asked_of(solver: Any, axis: str | None) -> tuple[str, ...]:
    names = solver.results.names if isinstance(solver, Program) else ()
    return tuple(name for name in names if name != axis)


def _check_limits(budget: Any, tolerance: Any, timeout: Any) -> None:
    if not isinstance(budget, Integral) or int(budget) < 1:
        raise ValueError(f"Got budget={budget!r}. Give a whole number of runs, at least 1.")
    for name, value in (("tolerance", tolerance), ("timeout", timeout)):
        if value is not None and not (isinstance(value, Real) and float(value) > 0):
            raise ValueError(f"Got {name}={value!r}. Give a positive number, or None.")
