"""Choosing the form of the equations: a descent on the error of held-out roll-outs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.dynamics.equations import Equations
from surrogate.reduction.dynamics.inference import Form, Run, infer
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.reduction.dynamics.trials import Fold, follow

GAIN = 0.97  # a change must cut the error to this share
EXACT = 1e-10  # of the spread: no smaller error is sought
DIVERGED = 3.0  # times the farthest that any run gets from the mean
MOST_UNKNOWNS = 1500  # in the equation of one coordinate
MOST_TRIALS = 150
FIRST_RANK = 12


@final
class Search:
    """The forms that were tried, with their errors. `fixed` holds the user's choices."""

    def __init__(
        self, runs: list[Run], folds: list[Fold], ratios: Array, fixed: dict[str, Any]
    ) -> None:
        self.runs, self.folds, self.ratios, self.fixed = runs, folds, ratios, fixed
        self.x = np.array([run.x for run in runs])
        self.modes, self.signals = runs[0].z.shape[1], runs[0].signals.shape[1]
        self.limit = DIVERGED * max(np.linalg.norm(run.z, axis=1).max() for run in runs)
        steps = np.concatenate([run.steps for run in runs])
        self.is_uneven = steps.max() > 1.01 * steps.min()
        self.errors: dict[Form, float] = {}
        self._polynomials: dict[object, Polynomials] = {}

    def best(self) -> tuple[Form, Equations]:
        """The best form whose equations, fitted to all runs, also follow all without diverging."""
        firsts = sorted(self._first_forms(), key=self._error)
        linear = [form for form in firsts if form.quadratic_degree < 0]
        for form in dict.fromkeys([*linear[:1], firsts[0]]):
            self._descend(form)
        for form in sorted(self.errors, key=self.errors.__getitem__):
            if self.errors[form] < math.inf:
                equations = infer(form, self.polynomials(form), self.runs)
                followed = follow(equations, self.runs, self.runs, 1 + form.own_rate)
                if misfit(followed, self.runs, self.limit) < math.inf:
                    return form, equations
        raise ValueError(
            "Every model that was tried diverged on held-out runs. Add runs, save their states "
            "more often, and give all that drives them as signals. Leave rank, order and "
            "quadratic unset, so that they can be chosen."
        )

    def polynomials(self, form: Form) -> Polynomials:
        if (key := (form.powers, form.degree)) not in self._polynomials:
            powers = np.array(form.powers, dtype=int)
            self._polynomials[key] = Polynomials.spanning(self.x, powers, self.ratios, form.degree)
        return self._polynomials[key]

    def _first_forms(self) -> Iterator[Form]:
        rank = self.fixed.get("rank", FIRST_RANK)
        plain = Form(min(rank, self.modes), (1,) * self.x.shape[1])
        schemes = [(1, 0.5), (1, 1.0), (1, 0.0), (2, 0.5)]
        for order, implicitness in schemes:
            for degree in (-1, 0):
                form = attrs.evolve(
                    plain, order=order, implicitness=implicitness, quadratic_degree=degree
                )
                if self._obeys(form):
                    yield form
                    yield attrs.evolve(form, memory=8, ridge=0.0)

    def _descend(self, form: Form) -> None:
        """Change one thing at a time, and repeat a change for as long as it pays."""
        last, settled = len(self.errors) + MOST_TRIALS, None
        while form != settled:
            settled = form
            for move in self._moves():
                while self.errors[form] > EXACT and len(self.errors) < last:
                    changed = self._moved(form, move)
                    if (
                        not self._error(changed, GAIN * self.errors[form])
                        < GAIN * self.errors[form]
                    ):
                        break
                    form = changed

    def _moves(self) -> Iterator[dict[str, Any]]:
        """Each maps a field of the form to a function that gives its new value."""
        up, down = (lambda value: value + 1), (lambda value: value - 1)
        for column in np.flatnonzero(self.ratios > 1):
            for power in (-1, 0, 1):
                yield {"powers": lambda old, c=column, p=power: (*old[:c], p, *old[c + 1 :])}
        yield {"rank": lambda rank: math.ceil(1.3 * rank)}
        yield {"linear_degree": up, "forcing_degree": up}
        yield from ({"ridge": change} for change in (down, up))
        yield {"memory": lambda memory: 4 * memory}
        yield {"memory": lambda memory: max(memory // 4, 1)}
        if self.is_uneven:
            yield {"corrected": lambda old: not old}
        for name in ("quadratic_degree", "forcing_degree", "linear_degree", "quadratic_ridge"):
            yield from ({name: change} for change in (up, down))
        if self.signals:
            yield {"bilinear": lambda old: not old, "quadratic_degree": lambda old: max(old, 0)}
        yield from ({"implicitness": lambda _, new=new: new} for new in (0.5, 1.0, 0.0))
        yield {"own_rate": lambda old: not old}
        yield {"rank": lambda rank: math.ceil(1.7 * rank)}
        yield {"rank": lambda rank: int(rank / 1.2)}
        yield {"rank": lambda rank: rank // 2}

    def _moved(self, form: Form, move: dict[str, Any]) -> Form:
        """The changed form or, if that is out of bounds or no different in effect, the same."""
        new = attrs.evolve(form, **{name: to(getattr(form, name)) for name, to in move.items()})
        new = attrs.evolve(new, rank=min(new.rank, self.modes))
        if new.quadratic_degree < 0:
            new = attrs.evolve(new, quadratic_degree=-1, quadratic_ridge=0.0, bilinear=False)
        if min(new.rank - 1, new.linear_degree, new.forcing_degree) < 0 or not self._obeys(new):
            return form
        if not (new.implicitness == 0.5 if new.order == 2 else new.own_rate):
            return form
        polynomials = self.polynomials(new)
        blocks = new.blocks(polynomials, self.signals)
        is_idle = any("degree" in name for name in move) and blocks == form.blocks(
            self.polynomials(form), self.signals
        )
        is_open = new.degree > 1 and len(polynomials.exponents) > min(
            len({run.x.tobytes() for run in fold.training}) for fold in self.folds
        )
        is_large = sum(count * width for count, width in blocks) > MOST_UNKNOWNS
        return form if is_idle or is_open or is_large else new

    def _obeys(self, form: Form) -> bool:
        has = {"rank": form.rank, "order": form.order, "quadratic": form.quadratic_degree >= 0}
        return all(has[name] == value for name, value in self.fixed.items())

    def _error(self, form: Form, bound: float = math.inf) -> float:
        """The mean over the held-out runs of their RMSE; infinite if it is over `bound`."""
        if form not in self.errors:
            total, count = 0.0, sum(len(fold.held_out) for fold in self.folds)
            for fold in self.folds:
                followed = fold.follow(fold.infer(form, self.polynomials(form)), form)
                total += misfit(followed, fold.held_out, self.limit) / count
                if not total < bound:
                    total = math.inf
                    break
            self.errors[form] = total
        return self.errors[form]


def misfit(followed: Sequence[Array], runs: Sequence[Run], limit: float) -> float:
    """The sum of the runs' RMSE; infinite if a coordinate passes the `limit`."""
    total = 0.0
    for z, run in zip(followed, runs, strict=True):
        if not np.abs(z).max() < limit:
            return math.inf
        squares = np.sum((z - run.z[:, : z.shape[1]]) ** 2) + np.sum(run.z[:, z.shape[1] :] ** 2)
        total += math.sqrt(squares / len(z))
    return total
