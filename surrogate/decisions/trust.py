"""Where some submodels can be believed: among runs that tested them, and away from failures."""

from collections.abc import Callable, Sequence
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.decisions.space import Space
from surrogate.emulator import Emulator
from surrogate.emulator.failures import failures
from surrogate.emulator.part import Part
from surrogate.encoding.inputs import InputCodec
from surrogate.recipes import create
from surrogate.validation.comparison import beats

CLASSIFIED = 3  # the fewest failed runs from which to learn a boundary
QUADRATIC_INPUTS = 20
RISK = 0.05  # the chance of failure that a design may have


@final
@attrs.frozen(eq=False)
class Trust:
    parts: Sequence[Part]
    runs: Array  # (n, d): a table of some that succeeded
    hazards: Sequence[Callable[[Array], Mask]]  # each says at which rows of a table a run may fail

    @classmethod
    def of(cls, emulator: Emulator, parts: Sequence[Part]) -> Self:
        parts = [each for each in parts if each.std.any()] or parts
        failed = failures(emulator, {each.name for each in parts})
        runs = min((each.validation.examples for each in parts), key=len).table
        runs = runs[~_among(runs, failed)] if not _among(runs, failed).all() else runs
        hazards = [_marks(each, failed) for each in parts if each.decoder.atoms is not None]
        if len(failed):
            hazards.append(_nearness(emulator.inputs, runs, failed))
        if min(len(failed), len(runs)) >= CLASSIFIED:
            hazards += filter(None, [_boundary(emulator.inputs, runs, failed)])
        return cls(parts, runs, hazards)

    def doubts(self, space: Space) -> dict[str, Callable[[Array], Mask]]:
        """For each reason to doubt the model, which points of the cube are clear of it."""
        return {
            "the runs have not tested the model": lambda u: self.is_tested(space.table(u)),
            "runs failed": lambda u: self.is_safe(space.table(u)),
        }

    def is_tested(self, table: Array) -> Mask:
        """(n,)."""
        tested: Mask = ~np.any([each.validation.untested(table) for each in self.parts], axis=0)
        return tested

    def is_safe(self, table: Array) -> Mask:
        """(n,): where a run is expected to succeed."""
        safe = np.ones(len(table), bool)
        for hazard in self.hazards if len(table) else ():
            safe &= ~hazard(table)
        return safe


def _among(rows: Array, others: Array) -> Mask:
    known = {row.tobytes() for row in others}
    return np.array([row.tobytes() in known for row in rows], bool)


def _marks(part: Part, failed: Array) -> Callable[[Array], Mask]:
    """Where it predicts a value such as −999, which its other runs stay away from."""
    atoms, examples = part.decoder.atoms, part.validation.examples
    assert atoms is not None
    hit: Indices = examples.atoms[_among(examples.table, failed)]
    return lambda table: np.isin(atoms.choose(atoms.log_odds(table)), hit[hit >= 0])


def _nearness(codec: InputCodec, runs: Array, failed: Array) -> Callable[[Array], Mask]:
    """Where the nearest run failed."""
    from scipy.spatial import KDTree

    good, bad = KDTree(codec.encode(runs)), KDTree(codec.encode(failed))
    return lambda table: bad.query(x := codec.encode(table))[0] < good.query(x)[0]


def _boundary(codec: InputCodec, runs: Array, failed: Array) -> Callable[[Array], Mask] | None:
    """Where a classifier fears failure. None if held-out runs show no pattern in the failures."""
    from sklearn.model_selection import cross_val_predict

    from surrogate.estimators.classifier import SurrogateClassifier

    x = codec.encode(np.vstack([runs, failed]))
    fails, folds = np.arange(len(x)) >= len(runs), np.arange(len(x)) % CLASSIFIED
    basis = create("polynomial", degree=2) if x.shape[1] <= QUADRATIC_INPUTS else "linear"
    classifier: Any = SurrogateClassifier(create("rvm", basis=basis), n_jobs=1)
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(CLASSIFIED)]
    held = cross_val_predict(classifier, x, fails, cv=splits, method="predict_proba")[:, 1]
    if not beats((held - fails) ** 2, (fails.mean() - fails) ** 2, np.ones(len(x)), sigmas=0.5):
        return None
    classifier.fit(x, fails)
    return lambda table: classifier.predict_proba(codec.encode(table))[:, 1] > RISK
