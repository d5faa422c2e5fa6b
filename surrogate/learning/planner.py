"""From the runs so far, in the user's units, to the next batch or to a fitted model."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.errors import RowsWarning, SurrogateWarning, UntestedWarning
from surrogate.decisions.space import remember_study
from surrogate.emulator.summary import untested_warning
from surrogate.emulator.views import view
from surrogate.encoding.interpolation import OffPointsError
from surrogate.encoding.outputs import OutputLayout
from surrogate.estimators.base import as_seed
from surrogate.estimators.plain import PlainSurrogate
from surrogate.files.fields import mesh_attachment
from surrogate.files.levels import on_finest_mesh
from surrogate.files.meshes import Snapshots
from surrogate.fitting.declarations import declared_limits, declared_marks
from surrogate.learning import sampling
from surrogate.learning.bounds import Bounds, design_key
from surrogate.learning.given import given_inputs
from surrogate.learning.goals.base import Evidence, Goal
from surrogate.learning.learned import Learned
from surrogate.learning.outcomes import Outcomes, declared
from surrogate.learning.rounding import Rounding
from surrogate.learning.run import Fields, Run
from surrogate.learning.runs import Runs, flat_shape
from surrogate.recipes import as_local_model
from surrogate.runtime.executor import serial_blas

GROWTH, GOAL_GROWTH = 0.12, 0.015  # a batch, as a share of the runs before it
MARGIN = 0.8  # of the tolerance, since both checks of it are only estimates
LEAST_HELD_BACK = 16
SPARE_POINTS = 64  # for each run, since rounding and discrete inputs make points coincide
GUIDE_OUTPUTS = 32
GUIDE_RUNS = 4  # the fewest that can tell anything about each other


@final
@attrs.frozen
class Planner:
    """A plan depends on the runs and the seed, and not on the budget: a larger one continues."""

    bounds: Bounds
    template: PlainSurrogate  # the models are of its class
    seed: int
    rounding: Rounding
    marks: list[float]  # of failure, as the template declares them
    axis: str | None = None
    points: Any = None  # as for `learn`
    goal: Goal | None = None
    derived: Mapping[str, Any] = attrs.Factory(dict)  # definitions, as for `Surrogate.derive`
    gradients: tuple[str, ...] = ()  # as for `learn`

    @classmethod
    def of(cls, bounds: Bounds, rounding: Rounding, surrogate: Any, random_state: Any) -> Self:
        seed = as_seed(random_state)
        if not isinstance(surrogate, PlainSurrogate):
            from surrogate.estimators.regressor import Surrogate

            surrogate = Surrogate(surrogate, random_state=seed)
        # A mistake in the settings must not wait until the runs are made.
        as_local_model(surrogate.refiner)
        limits = surrogate.limits
        for pair in limits.values() if isinstance(limits, Mapping) else [limits]:
            declared_limits(pair, OutputLayout((), False, None, ()))
        return cls(bounds, surrogate, seed, rounding, declared_marks(surrogate.missing))

    @property
    def start_size(self) -> int:
        return (self.goal or sampling).start_size(self.bounds.freedom)

    def screen(self, run: Run) -> Run:
        """As it is fitted. The store keeps it as it came."""
        names = self.bounds.names or [f"x{number + 1}" for number in range(len(self.bounds))]
        return run.along(self.axis).differentiated(self.gradients, names).screened(self.marks)

    def check_limits(self, runs: Runs) -> None:
        """Raise if they name an output that these runs do not have."""
        if self.template.limits is not None and runs.succeeded:
            declared_limits(self.template.limits, self._outcomes(runs).layout)

    def plan(self, runs: Runs, jobs: int) -> Array:
        """The inputs of the next batch, which fills all `jobs`."""
        count = self.start_size - len(runs)
        if count <= 0:
            count = math.ceil((GOAL_GROWTH if self.goal else GROWTH) * len(runs))
        return self.choose(runs, count + -count % jobs, np.empty((0, len(self.bounds))))

    def choose(self, runs: Runs, count: int, pending: Array) -> Array:
        """(count, d), the most useful first. It falls short only where no other design is left."""
        known = {*(design_key(run.x) for run in runs), *map(design_key, pending)}
        batch: list[Array] = []
        with serial_blas():
            for exact in self._candidates(runs, count, pending):
                if design_key(exact) in known or (x := self.runnable(exact)) is None:
                    continue
                if design_key(x) not in known:
                    known.add(design_key(x))
                    batch.append(x)
                if len(batch) == count:
                    break
        return np.reshape(batch, (-1, len(self.bounds)))

    def evidence(self, runs: Runs, pending: Array | None = None) -> Evidence:
        pending = np.empty((0, len(self.bounds))) if pending is None else pending
        rng = np.random.default_rng([self.seed, len(runs)])
        known = self.bounds, runs, pending, rng, self.axis
        return Evidence(*known, self.template, self.derived, lambda: self.fit(runs)[0])

    def best(self, runs: Runs) -> Run | Runs | None:
        """Raises if the goal or a derived output names what these runs do not have."""
        evidence = self.evidence(runs)
        for name in self.derived:
            evidence.values(name)
        return self.goal.best(evidence) if self.goal else None

    def runnable(self, x: Array) -> Array | None:
        """Rounded to what the solver can be told. None if it then fails the condition."""
        table = self.rounding(self.bounds.table(x[:, None])[0])[None]
        return self.bounds.labelled(table)[0] if self.bounds.allows(table)[0] else None

    def can_judge(self, runs: Runs) -> bool:
        """Whether there are enough runs to believe `meets`."""
        return len(runs.succeeded) >= self.start_size + LEAST_HELD_BACK

    def meets(self, model: Learned, tolerance: float) -> bool:
        """Whether the RMS error on random inputs is within this share of each quantity's spread.

        The validated error flatters a model that was tuned on few runs, and a test after every
        batch would stop at its luckiest value. So a model that has never seen the latest runs
        must also predict those well enough.
        """
        runs, emulator = model.runs_, model.emulator
        count, shares, outcomes = len(runs.succeeded), self._shares(runs), self._outcomes(runs)
        allowed = (MARGIN * tolerance) ** 2 * outcomes.variances(shares)
        if count < 2 or not np.all(outcomes.stated_squares(emulator) <= allowed):
            return False
        kept = count - min(max(LEAST_HELD_BACK, count // 5), count // 2)
        earlier, _ = self.fit(Runs.of(runs.succeeded[:kept], runs.input_names))
        if earlier.emulator.inputs.categories != emulator.inputs.categories:
            return False
        if (earlier.runs_.fields.keys(), bool(earlier.runs_.meshes)) != (
            runs.fields.keys(),
            bool(runs.meshes),
        ):
            return False  # the mesh has only begun to vary
        grids = {p.name: p.points.factors for p in emulator.placements} if self.axis else None
        try:
            if runs.meshes:
                errors = outcomes.errors_on_meshes(earlier.emulator, runs.succeeded[kept:])
            else:
                predicted = view(earlier.emulator, grids).predict(runs.X[kept:], model.n_jobs)
                errors = outcomes.values[kept:] - emulator.outputs.flatten(predicted)
        except OffPointsError:  # the latest curves reach beyond all others
            return False
        return bool(np.all(outcomes.mean_squares(errors, shares[kept:]) <= allowed))

    def fit(self, runs: Runs, **weighing: Any) -> tuple[Learned, list[Warning]]:
        """The model, and the warnings to give if it is the last."""
        X, (Y, groups) = self.bounds.columns(runs.X), declared(runs, self.template.groups)
        model: Learned = deepcopy(attrs.evolve(self.template, groups=groups))
        is_default = as_local_model(model.refiner) == as_local_model("auto")
        if self.goal and is_default and runs.Y.size == len(runs.Y):
            model.refiner = self.goal.refiner
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SurrogateWarning)
            warnings.simplefilter("ignore", UntestedWarning)  # the fit knows no kinds of input
            weighing = weighing or {"importance": self._shares(runs)}
            model.fit(X, Y, points=runs.points or self.points, gradients=runs.gradients, **weighing)
        if self.axis:
            model.emulator.attachments["axis"] = self.axis
        remember_study(model.emulator, self.bounds, [run.x for run in runs.failed])
        model.emulator.attachments.update(mesh_attachment(runs.mesh))
        model.runs_ = runs
        notices = [_naming_runs(each.message, runs) for each in caught]
        is_ours = sum(run.number is not None for run in runs) >= min(len(runs), self.start_size)
        if not is_ours and (text := untested_warning(model.emulator)):
            notices.append(UntestedWarning(text))
        return model, notices

    def fit_levels(self, levels: Sequence[Runs]) -> tuple[Learned, list[Warning]]:
        """From the runs of each fidelity, the coarsest first. `runs_` are those of the finest."""
        finest_first = [each.succeeded for each in levels[::-1]]
        runs = Runs.of([run for each in finest_first for run in each], levels[-1].input_names)
        if runs.failed:
            raise ValueError(f"The solvers' outputs differ in form: {runs.failed[0].reason}.")
        fidelity = np.repeat(np.arange(len(levels))[::-1], list(map(len, finest_first)))
        if runs.meshes and not levels[-1].meshes:
            runs = _on_finest_mesh(runs, fidelity == fidelity[0], levels[-1].fields)
        importance = np.concatenate([self._shares(each) for each in levels[::-1]])
        model, notices = self.fit(runs, fidelity=fidelity, importance=importance)
        model.runs_, model.levels_ = levels[-1], tuple(levels)
        return model, notices

    def _shares(self, runs: Runs) -> Array:
        """For each run that succeeded, its share of the inputs for which the solver does."""
        points, solved = self._in_unit_cube(runs)
        volumes = sampling.volumes(self.bounds, points, np.random.default_rng(self.seed))[solved]
        shares: Array = volumes / volumes.sum()
        return shares

    def _candidates(self, runs: Runs, count: int, pending: Array) -> Iterator[Array]:
        """Inputs that the goal or the guide chooses, and then those of one fixed sequence."""
        if len(runs) >= self.start_size and len(runs.succeeded) >= GUIDE_RUNS:
            evidence = self.evidence(runs, pending)
            chosen = (self.goal.propose if self.goal else self._guided)(evidence, count)
            yield from (given_inputs([x], self.bounds)[0] for x in chosen)
        # The user's own runs may be its first points, rounded on their way through a spreadsheet.
        given = len(pending) + sum(run.number is None for run in runs)
        least = len(runs) + len(pending) + count
        start = self.goal.start if self.goal else sampling.scatter
        points = start(self.bounds, least, np.random.default_rng(self.seed))
        yield from self.bounds.inputs(points[given:])
        spare = sampling.scatter(
            self.bounds, SPARE_POINTS * least, np.random.default_rng(self.seed)
        )
        yield from self.bounds.inputs(spare)

    def _guided(self, evidence: Evidence, count: int) -> Iterable[Array]:
        solved, outcomes = evidence.solved.copy(), self._outcomes(evidence.runs)
        solved[evidence.solved] = outcomes.has_values
        if solved.sum() < GUIDE_RUNS:
            return ()
        known = (
            evidence.points,
            solved,
            self._encode(outcomes),
            self.bounds.to_unit(evidence.pending),
        )
        return self.bounds.inputs(sampling.propose(self.bounds, *known, count, evidence.rng))

    def _in_unit_cube(self, runs: Runs) -> tuple[Array, Mask]:
        """The inputs of all runs, and which of them succeeded."""
        points = self.bounds.to_unit(np.array([run.x for run in runs]))
        return points, np.array([run.y is not None for run in runs])

    def _encode(self, outcomes: Outcomes) -> Array:
        """The outputs as a few coordinates, in the distance by which the model is judged."""
        z = outcomes.coordinates()
        if z.shape[1] <= GUIDE_OUTPUTS:
            return z
        return z @ np.random.default_rng(self.seed).normal(size=(z.shape[1], GUIDE_OUTPUTS))

    def _outcomes(self, runs: Runs) -> Outcomes:
        points, solved = self._in_unit_cube(runs)
        return Outcomes.of(runs, points[solved], self.template)


def _on_finest_mesh(runs: Runs, finest: Mask, fields: Fields) -> Runs:
    """Those runs keep their meshes if the nodes of the finest move."""
    padded = {name: np.array([run.outputs[name] for run in runs]) for name in runs.fields}
    snapshots = on_finest_mesh(Snapshots(runs.meshes[0], padded, tuple(runs.meshes)), finest)
    if snapshots.meshes or fields.keys() != padded.keys():
        return runs
    rows = np.hstack([snapshots.fields[name].reshape(len(runs), -1) for name in fields])
    moved = [
        attrs.evolve(run, y=y.reshape(flat_shape(fields)), fields=fields, mesh=snapshots.mesh)
        for run, y in zip(runs, rows, strict=True)
    ]
    return Runs.of(moved, runs.input_names)


def _naming_runs(warning: Any, runs: Runs) -> Warning:
    """With the runs' numbers in place of rows. Given runs count from 1 too."""
    if isinstance(warning, RowsWarning):
        numbers = [r.number or f"given {k}" for k, r in enumerate(runs, 1) if r.y is not None]
        warning = SurrogateWarning(warning.naming([numbers[k] for k in warning.rows], noun="run"))
    result: Warning = warning
    return result
