"""The `surrogate` command, called in this process."""

from click.testing import CliRunner

from surrogate.cli import main


def invoke(*words, status=0):
    """Click's result, with `stdout` and `stderr` apart."""
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run(*words, status=0):
    """All that it printed."""
    return invoke(*words, status=status).output


def run_line(line, *more, status=0):
    """The same, for words between spaces."""
    return run(*line.split(), *more, status=status)
