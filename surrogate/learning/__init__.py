"""Running the solver where its runs tell the most."""

from surrogate.learning.loop import learn
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs, SolverError
from surrogate.learning.store import read_runs

__all__ = ["Run", "Runs", "SolverError", "learn", "read_runs"]
