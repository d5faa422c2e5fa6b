"""Choosing the form of the equations: a descent on the error of held-out roll-outs."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import product
from operator import itemgetter
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.dynamics.equations import Equations
from surrogate.reduction.dynamics.form import IMPLICITNESS, STRONGER, Form, Penalty, moves
from surrogate.reduction.dynamics.inference import MOST_ROWS, Regression, Run
from surrogate.reduction.dynamics.polynomials import PLAIN, Polynomials, possible_maps
from surrogate.reduction.dynamics.stability import growth
from surrogate.reduction.dynamics.trials import Fold, follow, misfit

GAIN = 0.96  # a change must cut the cost to this share
LENIENCE = 1.12  # a form that trails is tried on, if this gain in each fold to come would suffice
EXACT = 1e-9  # of the spread: no smaller error is sought
DIVERGED = 3.0  # times the farthest that any run gets from the centre
MOST_UNKNOWNS = 1500  # in the equation of one coordinate
MOST_SUBSTEPS_IN_A_RUN = 3000  # where they are taken one by one
NEAR = 4.0  # a form within this factor of another's cost is still a rival
SLIGHT = 1e-3  # of the spread: an error that is always worth paying for stability
BUDGET = 3e11  # of one descent, in floating-point operations, with Python's own time counted in
FEWEST_TRIALS = 30  # in one descent, whatever they cost
CHANCES = 3
FIRST_RANK = 10
FIRST_PENALTIES = (-1, 4), (0, 4), (-3, 16)  # the ridge and the memory; the last suits noise


@final
class Search:
    """The forms that were tried, with their errors. `fixed` holds the user's choices."""

    def __init__(self, runs: list[Run], folds: list[Fold], ends: Array, fixed: dict[str, Any]):
        self.runs, self.folds, self.ends, self.fixed = runs, folds, ends, fixed
        self.x = np.array([run.x for run in runs])
        self.modes, self.signals = runs[0].z.shape[1], runs[0].signals.shape[1]
        self.limit = DIVERGED * max(np.linalg.norm(run.z, axis=1).max() for run in runs)
        self.errors: dict[Form, dict[Fold, float]] = defaultdict(dict)
        self._polynomials: dict[object, Polynomials] = {}
        self._fewest_inputs = min(len({run.x.tobytes() for run in f.training}) for f in folds)
        steps = np.concatenate([run.steps for run in runs])
        maps = [possible_maps(*each) for each in ends.tolist()]
        self._is_uneven = bool(steps.max() > 1.01 * steps.min())
        self._moves = list(moves(maps, self.modes, self.signals > 0, self._is_uneven))
        self._work = 0.0

    def best(self) -> tuple[Form, Equations]:
        """The best form whose equations, fitted to all runs, also follow all without diverging.

        Equations that follow the runs may still blow up later, or at other inputs. So among those
        that are nearly as good as the first, a cost counts as it would grow in two more runs' time.
        """
        self._explore()
        tested = [form for form, errors in self.errors.items() if len(errors) == len(self.folds)]
        finalists: list[tuple[float, Form, Equations]] = []
        while tested:
            tested.remove(form := min(tested, key=self._cost))
            if any(self._cost(form) >= GAIN * risk for risk, _, _ in finalists):
                break
            if finalists and self.error(form) > SLIGHT and not self._is_near(form, finalists[0][1]):
                break
            if equations := self._refitted(form):
                factor = growth(equations, self.runs, self.limit)
                finalists.append((self._cost(form) * factor**2, form, equations))
                if factor > NEAR and len(finalists) <= CHANCES:
                    tested += {form.moved(STRONGER)}.difference(tested)
        if not finalists:
            raise ValueError(
                "Every model that was tried diverged on held-out runs. Add runs, save their states "
                "more often, and give all that drives them as signals. Leave rank, order and "
                "quadratic unset, so that they can be chosen."
            )
        return min(finalists, key=itemgetter(0))[1:]

    def polynomials(self, form: Form) -> Polynomials:
        if (key := (form.maps, form.degree)) not in self._polynomials:
            self._polynomials[key] = Polynomials.spanning(self.x, form.maps, self.ends, form.degree)
        return self._polynomials[key]

    def error(self, form: Form) -> float:
        """The geometric mean over the folds, so that one which extrapolates does not decide all."""
        total = 1.0
        for fold in self.folds:
            if (total := total * self.fold_error(form, fold)) == math.inf:
                break
        return float(total ** (1 / len(self.folds)))

    def fold_error(self, form: Form, fold: Fold) -> float:
        if fold not in self.errors[form]:
            followed = fold.follow(fold.infer(form, self.polynomials(form)), form)
            self.errors[form][fold] = misfit(followed, fold.held_out, self.limit)
            self._work += self._operations(form)
        return self.errors[form][fold]

    def _refitted(self, form: Form) -> Equations | None:
        """On all runs. None if they diverge on those, or did on held-out ones."""
        if self.error(form) == math.inf:
            return None
        equations = Regression.of(form, self.polynomials(form), self.runs).solve(form)
        followed = follow(equations, self.runs, self.runs, 1 + form.own_rate)
        return equations if misfit(followed, self.runs, self.limit) < math.inf else None

    def _explore(self) -> None:
        """A richer kind of equation gets a descent of its own if it starts ahead of the plainer."""
        leaders: list[Form] = []
        for quadratic, order in product((False, True), (1, 2)):
            if rivals := [*leaders[-1:], *self._first_forms(order, quadratic)]:
                leaders.append(reduce(self._better, rivals))
        for first in dict.fromkeys(leaders):
            if not self._is_near(first, leaders[-1]):
                continue
            form = self._descend(first)
            if self.error(form) > EXACT and form.order == 1 and not form.is_quadratic:
                # The solver's own scheme may show its worth only once the rest suits it.
                other = attrs.evolve(form, implicitness=0.5 if form.implicitness == 1 else 1.0)
                form = (
                    self._descend(other)
                    if other.is_meaningful and self._is_near(other, form)
                    else form
                )
            if self.error(form) <= EXACT:
                return

    def _first_forms(self, order: int, quadratic: bool) -> Iterable[Form]:
        rank = self.fixed["rank"] if "rank" in self.fixed else min(FIRST_RANK, self.modes)
        plain = Form(rank, (PLAIN,) * len(self.ends), order, quadratic_degree=quadratic - 1)
        for (ridge, memory), theta, own in product(FIRST_PENALTIES, IMPLICITNESS, (False, True)):
            form = attrs.evolve(
                plain, implicitness=theta, own_rate=own, memory=memory, penalty=Penalty(ridge)
            )
            if form.is_meaningful and self._obeys(form):
                yield form

    def _better(self, leader: Form, form: Form) -> Form:
        """A form that diverges gets more chances, with stronger penalties."""
        for _ in range(CHANCES):
            if self._beats(form, leader):
                return form
            if math.inf not in self.errors[form].values():
                break
            form = form.moved(STRONGER)
        return leader

    def _descend(self, form: Form) -> Form:
        """Change one thing at a time, and repeat a change for as long as it pays."""
        trials, work, settled = len(self.errors) + FEWEST_TRIALS, self._work + BUDGET, None
        while form != settled:
            settled = form
            for move in self._moves:
                while self.error(form) > EXACT and (len(self.errors) < trials or self._work < work):
                    changed = form.moved(move)
                    if not self._is_allowed(changed, form) or self._better(form, changed) == form:
                        break
                    form = self._better(form, changed)
        return form

    def _is_allowed(self, new: Form, old: Form) -> bool:
        if not (new.is_meaningful and self._obeys(new)):
            return False
        if new.substeps > 1 and self._single_steps(new) > MOST_SUBSTEPS_IN_A_RUN:
            return False
        polynomials = self.polynomials(new)
        is_determined = new.degree <= 1 or len(polynomials.exponents) <= self._fewest_inputs
        is_idle = new.degree != old.degree and self._unknowns(new) == self._unknowns(old)
        return is_determined and not is_idle and self._unknowns(new) <= MOST_UNKNOWNS

    def _obeys(self, form: Form) -> bool:
        has = {"rank": form.rank, "order": form.order, "quadratic": form.is_quadratic}
        return all(has[name] == value for name, value in self.fixed.items())

    def _beats(self, form: Form, leader: Form) -> bool:
        """Race the two, fold by fold, and stop once `form` is well behind."""
        if self.error(leader) == math.inf:
            return self.error(form) < math.inf
        needed, lag = GAIN * self._handicap(leader) / self._handicap(form), 1.0
        for done, fold in enumerate(self.folds, 1):
            lag *= self.fold_error(form, fold) / (needed * self.fold_error(leader, fold))
            if not lag < LENIENCE ** (len(self.folds) - done):
                return False
        return True

    def _is_near(self, form: Form, leader: Form) -> bool:
        return self._cost(form) <= NEAR * self._cost(leader)

    def _cost(self, form: Form) -> float:
        return self._handicap(form) * self.error(form)

    def _handicap(self, form: Form) -> float:
        """A richer model must be a little better, and one that has velocities far better."""
        extras = (
            form.is_quadratic + 2 * bool(form.cubic_rank) + sum(name != PLAIN for name in form.maps)
        )
        size = self._unknowns(form) * form.substeps
        return float(size**0.1 * 1.3**extras * 3 ** (form.order - 1 + form.own_rate))

    def _unknowns(self, form: Form) -> int:
        return sum(map(math.prod, form.blocks(self.polynomials(form), self.signals)))

    def _operations(self, form: Form) -> float:
        """Roughly, of one regression and roll-out. A clock would make fits differ between runs."""
        unknowns, lengths = self._unknowns(form), [len(run.steps) for run in self.runs]
        regression = min(sum(lengths), MOST_ROWS) * unknowns**2 + 2 * unknowns**3
        return regression + 1e7 * len(lengths) + 1e5 * max(lengths) + 3e6 * self._single_steps(form)

    def _single_steps(self, form: Form) -> int:
        """Those of a roll-out that each take a solve. Even, linear ones share a matrix."""
        longest = max(len(run.steps) for run in self.runs)
        return longest * form.substeps * (form.is_quadratic or self._is_uneven)
