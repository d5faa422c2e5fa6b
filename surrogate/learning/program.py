"""An external program as the solver: a folder for each run, filled from templates."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any, final

import attrs

from surrogate.core.arrays import Array
from surrogate.files.table import warn
from surrogate.learning import placeholders
from surrogate.learning.gathering import Results, merged
from surrogate.learning.processes import Supervisor, how_it_ended, timed_out
from surrogate.learning.results import STDOUT
from surrogate.learning.run import Run, RunFailedError
from surrogate.learning.solvers import Solver

INPUTS, STDERR = "inputs.json", "stderr.txt"
THEN = "&&"
BUILT_IN = ("run", "here")
DIGEST = "sha256:"
SHELL_OPERATORS = frozenset(["|", "||", ";", "<", ">", ">>", "2>&1"])
TAIL_BYTES = 1 << 12
_SHARED_FILE = re.compile(rb"""\{here\}/([^\s"',;)]+)""")


@final
@attrs.frozen
class Program(Solver):
    """A command that is run without a shell, in a folder of its own for each run.

    In its words and in the templates, `{name}` or `{name:.6e}` stands for an input, `{run}` for
    the run's number, and `{here}` for the starting folder. Other braces stay as they are.
    The word `&&` parts commands, each of which runs if those before it succeeded.
    Paths are absolute, since Dask's workers start elsewhere.
    """

    words: tuple[str, ...]
    names: tuple[str, ...]  # of the inputs
    folder: Path  # that holds those of the runs
    results: Results
    templates: tuple[Path, ...] = ()  # files, or folders whose contents are taken
    timeout: float | None = None
    here: Path = attrs.field(factory=Path.cwd)
    whole: frozenset[str] = frozenset()  # the inputs that are written with no decimal point
    constants: tuple[tuple[str, str], ...] = ()  # more placeholders, each with its text
    _supervisor: Supervisor = attrs.field(factory=Supervisor, init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if taken := [name for name in self.names if name in BUILT_IN]:
            raise ValueError(f"{{{taken[0]}}} has a meaning already. Rename that input.")
        for template in self.templates:
            if self.folder.resolve().is_relative_to(template.resolve()):
                raise ValueError(f"The runs would land in the template {template}. Move either.")

    def formats(self) -> dict[str, set[str]]:
        """Those of each input's placeholders. ValueError if the program cannot get some input."""
        found = placeholders.formats(self._texts(), self.names)
        unused = [name for name in self.names if name not in found]
        if unused and not any(INPUTS.encode() in text for _, text in self._texts()):
            raise ValueError(
                f"The program would never see the input '{unused[0]}'. Write {{{unused[0]}}} in "
                f"the command or in a template, or pass it {INPUTS}."
            )
        return found

    def fills(self, name: str) -> bool:
        """Whether the command or a template has this placeholder, with no format."""
        return placeholders.formats(self._texts(), [name]).get(name) == {""}

    def origin(self) -> dict[str, str]:
        """What decides the answers. Paths count from the starting folder, so a study can move."""
        templates = {str(place): source for source, place in template_files(self.templates)}
        origin = {
            "the command": shlex.join(map(self._relative, self.words)),
            "--outputs": ",".join(self.results.names),
            "--result": ",".join(self.results.files),
            "--step": self.results.step or "",
            "the set of templates": ", ".join(sorted(templates)),
        }
        origin |= {f"{{{name}}}": text for name, text in self.constants}
        files = {f"the template {place}": source for place, source in templates.items()}
        for word in self.words:  # not only the first, which may be mpirun
            command = word.replace("{here}", str(self.here))
            if found := shutil.which(command):
                files[f"the program {self._relative(command)}"] = Path(found)
        for path in self.shared_files():
            if path not in files.values():
                files[f"the file {self._relative(str(path))}"] = path
        return origin | {name: _digest(path) for name, path in files.items()}

    def shared_files(self) -> list[Path]:
        """Those outside a run's folder that the command or a template names."""
        words = [word.replace("{here}", str(self.here)) for word in self.words]
        paths = [Path(part) for word in words for part in (word, word.partition("=")[2])]
        for _, text in self._texts():
            paths += [self.here / os.fsdecode(name) for name in _SHARED_FILE.findall(text)]
        return [path for path in paths if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113

    def run(self, number: int, x: Array) -> Run:
        # A folder that cannot be made is no failure of the solver, so that error is not caught.
        folder, inputs = self.run_folder(number), self._inputs(x)
        values: dict[str, float | str] = {**inputs, "run": number, "here": str(self.here)}
        values.update(self.constants)
        self._prepare(folder, inputs, values)
        commands = [
            [os.fsdecode(placeholders.fill(os.fsencode(word), values)) for word in words]
            for words in _commands(self.words)
        ]
        began = time.perf_counter()
        try:
            self._execute(commands, folder)
        except (RunFailedError, OSError) as error:
            return Run(number, x, None, str(error), time.perf_counter() - began)
        return self.read_again(Run(number, x, seconds=time.perf_counter() - began))

    def read_again(self, run: Run) -> Run:
        """The run with the outputs that are now in its folder, or the reason why there are none."""
        folder = self.run_folder(run.number or 0)
        try:
            if run.y is not None or run.reason:  # it is not one that has just ended
                self._check_inputs(folder, run)
            reading = merged(self.results.read(folder), self.results.axis)
        except Exception as error:
            reason = f"its result could not be read: {error}"
            return Run(run.number, run.x, None, reason, run.seconds, is_unread=True)
        read = Run.attempt(run.number, run.x, lambda _: reading.outputs)
        found: dict[str, Any] = {"mesh": reading.mesh, "time": reading.time}
        return attrs.evolve(read, seconds=run.seconds, is_unread=read.y is None, **found)

    def has_results(self, run: Run) -> bool:
        folder = self.run_folder(run.number or 0)
        return all(source.path(folder).exists() for source in self.results.sources)

    def run_folder(self, number: int) -> Path:
        return self.folder / f"run_{number:04d}"

    def close(self) -> None:
        self._supervisor.close()

    def _inputs(self, x: Array) -> dict[str, float | str]:
        pairs = zip(self.names, x.tolist(), strict=True)
        return {name: int(value) if name in self.whole else value for name, value in pairs}

    def _check_inputs(self, folder: Path, run: Run) -> None:
        if json.loads((folder / INPUTS).read_bytes()) != self._inputs(run.x):
            raise ValueError(f"{folder} holds a run of other inputs")

    def _texts(self) -> Iterator[tuple[str, bytes]]:
        """All that is filled in, with its title."""
        yield from (("the command", os.fsencode(word)) for word in self.words)
        for source, _ in template_files(self.templates):
            if not _is_binary(content := source.read_bytes()):
                yield source.name, content

    def _relative(self, word: str) -> str:
        return word.removeprefix(os.path.join(self.here, ""))  # noqa: PTH118

    def _prepare(self, folder: Path, inputs: object, values: Mapping[str, Any]) -> None:
        if folder.exists():  # from a run that was cut off: its results must not be read as new
            spare = (folder.with_name(f"old{attempt}_{folder.name}") for attempt in count(1))
            folder.rename(next(path for path in spare if not path.exists()))
        folder.mkdir(parents=True)
        (folder / INPUTS).write_text(json.dumps(inputs, indent=1) + "\n")
        for source, place in template_files(self.templates):
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            content = source.read_bytes()
            if not _is_binary(content):
                content = placeholders.fill(content, values)
            (folder / place).write_bytes(content)
            shutil.copymode(source, folder / place)

    def _execute(self, commands: Sequence[Sequence[str]], folder: Path) -> None:
        line = f" {THEN} ".join(map(shlex.join, commands))
        (folder / "command.txt").write_bytes(os.fsencode(line + "\n"))
        deadline = self.timeout and time.monotonic() + self.timeout
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as err:
            for words in commands:
                group = self._supervisor.start(words, cwd=folder, stdout=out, stderr=err)
                try:
                    code = group.process.wait(deadline and deadline - time.monotonic())
                except subprocess.TimeoutExpired:
                    raise RunFailedError(timed_out(self.timeout)) from None
                finally:
                    self._supervisor.end(group)
                self._supervisor.check_open()  # a program may answer SIGTERM with half a result
                if code:
                    who = Path(words[0]).name if len(commands) > 1 else "it"
                    said = _last_lines(folder / STDERR) or _last_lines(folder / STDOUT)
                    raise RunFailedError(f"{who} {how_it_ended(code)}{': ' * bool(said)}{said}")


def _commands(words: Sequence[str]) -> list[list[str]]:
    return [list(own) for is_gap, own in groupby(words, THEN.__eq__) if not is_gap]


def split_command(words: Sequence[str], local: Collection[str]) -> tuple[str, ...]:
    """The words of a command, made to work from a run's folder. A single word is split first.

    Each program, the word after it (a script, as a rule) and words that start with ./ or ../ are
    taken from the starting folder if they exist there and are not `local` to a run.
    """
    try:
        words = shlex.split(words[0]) if len(words) == 1 else words
    except ValueError as error:
        raise ValueError(f"Cannot split the command {words[0]}: {error}.") from error
    if not (commands := _commands(words)):
        raise ValueError("The command is empty. Give a program and its arguments.")
    if operators := SHELL_OPERATORS.intersection(words):
        warn(f"There is no shell, so the program gets '{min(operators)}' as an argument.")

    def anchored(place: int, word: str) -> str:
        if os.path.normpath(word) in local or (
            place == 0 and "/" not in word and shutil.which(word)
        ):
            return word
        outside = (place < 2 or word.startswith(("./", "../"))) and os.path.isfile(word)  # noqa: PTH113
        return str(Path(word).absolute()) if outside else word

    joined = [word for own in commands for word in (THEN, *map(anchored, count(), own))]
    return tuple(joined[1:])


def template_files(templates: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file of the templates, and its place in a run's folder."""
    for root in templates:
        if not root.is_dir():
            yield root, Path(_copied_name(root))
            continue
        for path in filter(Path.is_file, sorted(root.rglob("*"))):  # deck.template after deck
            yield path, path.relative_to(root).with_name(_copied_name(path))


def _copied_name(template: Path) -> str:
    return template.stem if template.suffix == ".template" else template.name


def _is_binary(content: bytes) -> bool:
    return b"\0" in content


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return DIGEST + hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:  # a licensed program may be open to running only
        return f"{path.stat().st_size:,} bytes"


def _last_lines(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - TAIL_BYTES, 0))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
    return " | ".join([line for line in lines if line][-3:])[-400:]
