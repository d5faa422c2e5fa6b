"""What `surrogate learn` tells of its runs: as they end, and in its log."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from surrogate.cli import shared
from surrogate.cli.overwriting import publishing
from surrogate.emulator import Emulator
from surrogate.encoding.columns import as_array
from surrogate.files.fields import output_fields
from surrogate.files.output import write_table
from surrogate.files.shapes import curves_of, is_on_mesh
from surrogate.files.table import warn
from surrogate.files.views import scalar_names
from surrogate.learning import Run, Runs
from surrogate.learning.learned import Learned
from surrogate.learning.outcomes import on_own_points
from surrogate.learning.program import Program
from surrogate.learning.results import Reading

MOST_LINES = 12
MOST_COLUMNS = 12  # in the log, for one output
LONGEST_QUOTE = 80


@final
@attrs.define
class Announcer:
    """A line for each run. The first that succeeds also shows what was read from where."""

    program: Program
    has_shown: bool = False
    first_failures: dict[str, int | None] = attrs.Factory(dict)  # the run, by its reason

    def __call__(self, run: Run) -> None:
        shared.say(f"Run {run.number} {self._outcome(run)}")
        if run.reason or self.has_shown or run.number is None:
            return
        with suppress(OSError, ValueError):  # a cluster's files may take a while to show up here
            readings = self.program.results.read(self.program.run_folder(run.number))
            lines = [line for reading in readings for line in _reading_lines(reading)]
            self.has_shown = True
            shared.say(*lines[:MOST_LINES], *["  ..."] * (len(lines) > MOST_LINES))
            for found in (each for reading in readings for each in reading.labelled.values()):
                for doubt in found.doubts:
                    warn(doubt)

    def _outcome(self, run: Run) -> str:
        if not run.reason:
            return f"took {run.seconds:.3g} s"
        first = self.first_failures.setdefault(run.reason, run.number)
        return f"failed: {run.reason}" if first == run.number else f"failed like run {first}"


def _reading_lines(reading: Reading) -> Iterator[str]:
    outputs = reading.outputs
    for name, value in (outputs if isinstance(outputs, Mapping) else {"y": outputs}).items():
        place = reading.source
        if value is None:
            yield f"  Found no value of {name} in {place}"
            continue
        if found := reading.labelled.get(name):
            place = f'line {found.line} of {place}: "{found.quote[:LONGEST_QUOTE]}"'
            place += "".join(f", not '{rival}'" for rival in found.rivals[:3])
        yield f"  Read {name} = {_brief(value)} from {place}"


def _brief(value: Any) -> str:
    values = as_array(value, "The result")
    start = ", ".join(f"{one:.7g}" for one in values.ravel()[:4])
    return start if values.size <= 4 else f"{start}, ... ({values.size:,} values)"


def write_log(program: Program, runs: Runs, emulator: Emulator, sources: list[Path | None]) -> None:
    """The inputs and outputs of each run that the program made, or why it failed."""
    folder = program.folder
    own = [run for run in runs if run.number]
    if not own:
        return
    columns = (np.array(column.tolist()) for column in np.array([run.x for run in own]).T)
    inputs = dict(zip(runs.input_names or (), columns, strict=True))
    outcomes = {
        "run time (s)": np.array([run.seconds for run in own]),
        "why it failed": np.array([run.reason or "" for run in own], dtype=object),
    }
    log = {"run": np.array([run.number for run in own])} | inputs
    rows = [dict(_logged(run, emulator)) for run in own]
    for name in {name: None for row in rows for name in row}:
        title = f"{name} (output)" if name in log | outcomes else name
        log[title] = np.array([row.get(name, np.nan) for row in rows])
    if meshes := [source.title for source in program.results.sources if source.is_mesh]:
        paths = [f"{program.run_folder(run.number or 0).name}/{meshes[0]}" for run in own]
        log["mesh file"] = np.where([run.y is None for run in own], "", paths).astype(object)
    log |= outcomes
    for attempt in count(1):
        path = folder / ("log.csv" if attempt == 1 else f"log_{attempt}.csv")
        with suppress(FileExistsError):
            with publishing(path, *sources, grows=True) as draft:
                write_table(draft, [log])
            break
    if attempt > 1:
        shared.say(f"The log is {path.name}, since log.csv holds something else.")


def best_lines(model: Learned) -> Iterator[str]:
    """The best run of a goal, or those on its Pareto front, with the solver's own outputs."""
    runs = list(best) if isinstance(best := model.best_, Runs) else [best] * (best is not None)
    if runs:
        yield "The best run:" if len(runs) == 1 else f"The {len(runs)} runs on the Pareto front:"
    for run in runs:
        inputs = zip(model.runs_.input_names, run.x.tolist(), strict=True)
        outputs = islice(_logged(run, model.emulator), MOST_LINES)
        title = f"Run {run.number}" if run.number else "A given run"
        yield f"  {title}: " + ", ".join(
            f"{name} = {value if isinstance(value, str) else format(value, '.15g')}"
            for name, value in inputs
        )
        yield "    gave " + ", ".join(f"{name} = {value:.7g}" for name, value in outputs)


def _logged(run: Run, emulator: Emulator) -> Iterator[tuple[str, Any]]:
    """Numbers and short lists in full, and of a curve or a field the range."""
    if run.y is None:
        return
    curves = [each.name for each in curves_of(emulator)]
    for name, values in ((run.outputs or {"y": run.y}) | _derived(run, emulator)).items():
        is_long = emulator.field_of(name) in curves or is_on_mesh(emulator, name)
        if not is_long and values.size <= MOST_COLUMNS:
            yield from zip(scalar_names(name, values.shape), values.flat, strict=True)
        else:
            sizes = np.abs(values) if np.iscomplexobj(values) else values
            yield f"{name} (min)", np.fmin.reduce(sizes, axis=None)
            yield f"{name} (max)", np.fmax.reduce(sizes, axis=None)


def _derived(run: Run, emulator: Emulator) -> dict[str, Any]:
    """The derived outputs, from the run's own values."""
    if not emulator.derived:
        return {}
    there, true = on_own_points(emulator, run)
    values = there.outputs.restore(there.completed(true))
    return {f.name: f.of(values)[0] for f in output_fields(there) if f.name in there.definitions}
