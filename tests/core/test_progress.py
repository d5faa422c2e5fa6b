import contextlib
import io
import os
import sys

import numpy as np
import pytest

from surrogate import Surrogate
from surrogate_plugins import progress

X = np.random.default_rng(0).random((60, 2))


def fit():
    Surrogate({"name": "tree", "max_depth": 2}, n_jobs=1).fit(X, np.sin(5 * X))


@pytest.fixture
def on_terminal():
    """What a function writes to a standard error that is a pseudo-terminal."""
    termios = pytest.importorskip("termios")

    def run(function):
        screen, device = os.openpty()
        termios.tcsetwinsize(device, (24, 80))
        os.set_blocking(screen, False)
        with os.fdopen(device, "w") as stream, os.fdopen(screen, "rb", 0) as shown:
            with contextlib.redirect_stderr(stream):
                function()
            stream.flush()
            return (shown.read() or b"").decode()

    return run


def test_a_long_fit_shows_one_bar_and_wipes_it(on_terminal, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    shown = on_terminal(fit)
    assert "Fitting" in shown
    assert "\n" not in shown
    assert shown.endswith(" \r")
    assert "Fitting" in on_terminal(fit)


def test_a_short_fit_shows_nothing(on_terminal, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 1e6)
    assert on_terminal(fit) == ""


@pytest.mark.parametrize("in_notebook", [False, True])
def test_a_pipe_gets_no_bar_but_a_notebook_does(monkeypatch, in_notebook):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with contextlib.redirect_stderr(io.StringIO()) as stream:
        fit()
    assert ("Fitting" in stream.getvalue()) == in_notebook
