import warnings

import pytest

from surrogate import SurrogateWarning
from surrogate.learning.code import code_digest

SOURCE = """
import functools
import numpy as np

SCALE, calls, history = 2.0, 0, []

@functools.cache
def stiffness(k, power=3):
    return k**power + 10

class Beam:
    LENGTH = 7

    def deflection(self, x):
        return np.sin(x[0]) / stiffness(x[1])

def make(offset):
    def solve(x, extra):
        '''In metres.'''
        global calls
        calls += 1
        history.append(calls)
        return [SCALE * Beam().deflection(x) + offset + extra for n in range(1) if n in {0, "b"}]
    return solve

solver = functools.partial(make(100), extra=0.5)
"""


def solver_of(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope["solver"]


@pytest.mark.parametrize(
    "edit",
    [
        ("2.0", "2.5"), ("power=3", "power=2"), ("+ 10", "- 10"), ("np.sin", "np.cos"),
        ("make(100)", "make(1)"), ("extra=0.5", "extra=0"), ("range(1)", "range(2)"),
        ("LENGTH = 7", "LENGTH = 8"),
    ],
)  # fmt: skip
def test_an_edit_changes_the_digest(edit):
    assert code_digest(solver_of(SOURCE.replace(*edit))) != code_digest(solver_of(SOURCE))


def test_comments_and_running_do_not():
    solver = solver_of("# A remark\n" + SOURCE.replace("In metres.", "In m."))
    for _ in range(20):
        solver([1, 2])
    assert code_digest(solver) == code_digest(solver_of(SOURCE))


def test_changed_code_is_warned_of_until_the_runs_are_vouched_for(quick_learn, tmp_path):
    def resume(source, **options):
        quick_learn(solver_of(source), [(0, 1), (0, 1)], 3, tmp_path / "runs.h5", **options)

    edited = SOURCE.replace("2.0", "2.5")
    resume(SOURCE)
    for _ in range(2):
        with pytest.warns(SurrogateWarning, match="solver's code.*keep_runs"):
            resume(edited)
    with warnings.catch_warnings(action="error"):
        resume(edited, keep_runs=True)
        resume(edited)
