"""From what the user states to the goal that pursues it."""

from typing import Any

from surrogate.decisions.match import Match
from surrogate.decisions.minimize import Minimize
from surrogate.learning.goals.base import Goal
from surrogate.learning.goals.matching import Matching
from surrogate.learning.goals.minimizing import Minimizing

NO_BEST = {  # why a study may have no best run
    Minimize: "no run keeps all the limits. Raise the budget, or relax them.",
    Match: "no run has a value for each measurement. Check where they were taken, and the units.",
}


def as_goal(given: Any) -> Goal | None:
    if isinstance(given, Minimize):
        return Minimizing(given)
    if isinstance(given, Match):
        return Matching(given)
    if given is None or isinstance(given, Goal):
        return given
    raise ValueError(
        f"Got goal={given!r}. Give a Minimize, an Exceedance, a Match or another Goal."
    )
