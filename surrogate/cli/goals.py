"""The goal of `learn` and `suggest` on the command line."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from surrogate.cli.inputs import value_columns

_OPTIONS = {
    "--minimize": ("NAMES", "Spend the runs on the least value of this output."),
    "--maximize": ("NAMES", "Or on the greatest. Several objectives give a Pareto front."),
    "--subject-to": ("LIMIT", "A limit that the best run must keep: 'stress<=250', '90<=f<=110'."),
    "--exceedance": ("LIMIT", "Spend the runs on the chance of passing a limit: 'stress>250'."),
    "--match": (
        "NAME=VALUES|FILE",
        "Spend the runs on the inputs that explain measurements: f=12.5, or a table's columns.",
    ),
    "--noise": ("[NAME=]SD", "The standard deviation of those measurements."),
}


def goal_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command the `goal` that they state, or None."""

    @functools.wraps(command)
    def with_goal(**options: Any) -> None:
        names = (flag[2:].replace("-", "_") for flag in _OPTIONS)
        goal = _read_goal(*(options.pop(name) for name in names))
        command(goal=goal, **options)

    for flag, (metavar, text) in reversed(_OPTIONS.items()):
        click.option(flag, metavar=metavar, multiple=True, help=text)(with_goal)
    return with_goal


def _read_goal(*texts: tuple[str, ...]) -> Any:
    from surrogate import Exceedance, Match, Minimize

    least, greatest, limits, chances, measured, noise = texts
    if bool(least or greatest) + len(chances) + bool(measured) > 1:
        raise click.UsageError("Give one goal: objectives, one --exceedance, or --match.")
    if limits and not (least or greatest):
        raise click.UsageError("--subject-to needs --minimize or --maximize.")
    if bool(noise) != bool(measured):
        raise click.UsageError("--match and --noise need each other.")
    if chances:
        ((output, ends),) = read_limits(chances).items()
        if None not in ends:
            raise click.UsageError("--exceedance takes one limit, such as 'stress>250'.")
        return Exceedance(output, ends[ends[0] is None])
    if measured:
        observed = dict(pair for text in measured for pair in _measured(text))
        return Match(observed, _noise(noise, observed))
    if least or greatest:
        objectives = [_outputs(each) for each in (least, greatest)]
        return Minimize(objectives[0], read_limits(limits), maximize=objectives[1])
    return None


def _output(text: str) -> str | int:
    return int(text) if text.strip().isdecimal() else text.strip()


def _outputs(texts: tuple[str, ...]) -> list[str | int]:
    return [_output(word) for text in texts for word in text.split(",")]


def read_limits(texts: tuple[str, ...]) -> dict[str | int, list[Any]]:
    """[low, high] by output, from comparisons such as 'stress<=250' and '90<=f<=110'."""
    limits: dict[str | int, list[Any]] = {}
    for text in texts:
        words = (
            re.split(r"<=?|≤", text) if re.search("[<≤]", text) else re.split(r">=?|≥", text)[::-1]
        )
        match numbers := [_number(word) for word in words]:
            case [None, float()]:
                name, low, high = words[0], None, numbers[1]
            case [float(), None]:
                name, low, high = words[1], numbers[0], None
            case [float(), None, float()]:
                name, low, high = words[1], numbers[0], numbers[2]
            case _:
                raise ValueError(
                    f"Got the limit {text}. Write it like 'stress<=250' or '90<=f<=110'."
                )
        ends = limits.setdefault(name.strip(), [None, None])
        for side, (tightest, end) in enumerate([(max, low), (min, high)]):
            ends[side] = tightest((e for e in (ends[side], end) if e is not None), default=None)
    return limits


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def _measured(text: str) -> Iterator[tuple[str | int, Any]]:
    from surrogate.files import read_table
    from surrogate.files.values import numbers

    name, _, words = text.rpartition("=")
    if name and None not in (values := [_number(word) for word in words.split(",")]):
        yield _output(name), values
    elif Path(text).is_file():
        table = read_table(Path(text))
        yield from ((column, numbers(table, column)[:]) for column in value_columns(table))
    else:
        raise ValueError(f"Got --match {text}. Give a file, or write it like f=12.5 or u=1,2,4.")


def _noise(texts: tuple[str, ...], observed: dict[str | int, Any]) -> Any:
    from surrogate.files.cells import spelled

    noise = {name: _number(word) for name, _, word in (text.rpartition("=") for text in texts)}
    if None in noise.values():
        raise ValueError("Give --noise as one number for all, or as NAME=0.1 for an output.")
    usual = dict.fromkeys(observed, noise.pop("")) if "" in noise else {}
    names = list(map(str, observed))
    return usual | {_output(spelled(name, names) or name): sd for name, sd in noise.items()}
