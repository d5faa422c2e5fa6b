"""An external program as the solver: a folder for each run, filled from templates."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, final

import attrs

from surrogate.core.arrays import Array
from surrogate.files.table import warn
from surrogate.learning.processes import Supervisor, how_it_ended, timed_out
from surrogate.learning.runs import Run, RunFailedError
from surrogate.learning.solvers import Solver

INPUTS, STDOUT, STDERR = "inputs.json", "stdout.txt", "stderr.txt"
BUILT_IN = ("run", "here")
SHELL_OPERATORS = frozenset(["|", "||", "&&", ";", "<", ">", ">>", "2>&1"])
TAIL_BYTES = 1 << 12
_PLACEHOLDER = re.compile(rb"(?<!\$)\{([^{}\s]+)\}")  # ${name} belongs to scripts and decks


@final
@attrs.frozen
class Program(Solver):
    """A command that is run without a shell, in a folder of its own for each run.

    In its words and in the templates, `{name}` stands for an input, with every digit; `{run}`
    for the run's number, and `{here}` for the starting folder. Other braces stay as they are.
    Paths are absolute, since Dask's workers start elsewhere.
    """

    words: tuple[str, ...]
    names: tuple[str, ...]  # of the inputs
    folder: Path  # that holds those of the runs
    read: Callable[[Path], Any]  # from a run's folder to its outputs
    templates: tuple[Path, ...] = ()  # files, or folders whose contents are taken
    timeout: float | None = None
    here: Path = attrs.field(factory=Path.cwd)
    _supervisor: Supervisor = attrs.field(factory=Supervisor, init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if taken := [name for name in self.names if name in BUILT_IN]:
            raise ValueError(f"{{{taken[0]}}} has a meaning already. Rename that input.")
        for template in self.templates:
            if self.folder.resolve().is_relative_to(template.resolve()):
                raise ValueError(f"The runs would land in the template {template}. Move either.")
        texts = [_encoded(word) for word in self.words]
        texts += [source.read_bytes() for source, _ in template_files(self.templates)]
        used = {name for text in texts for name in _PLACEHOLDER.findall(text)}
        unused = [name for name in self.names if _encoded(name) not in used]
        if unused and not any(INPUTS.encode() in text for text in texts):
            raise ValueError(
                f"The program would never see the input '{unused[0]}'. Write {{{unused[0]}}} in "
                f"the command or in a template, or pass it {INPUTS}."
            )

    def run(self, number: int, x: Array) -> Run:
        # A folder that cannot be made is no failure of the solver, so that error is not caught.
        folder = self.run_folder(number)
        inputs = dict(zip(self.names, x.tolist(), strict=True))
        values = {name: repr(value) for name, value in inputs.items()}
        fill = partial(_fill, values | {"run": str(number), "here": str(self.here)})
        self._prepare(folder, inputs, fill)
        words = [fill(_encoded(word)).decode(errors="surrogateescape") for word in self.words]
        return Run.attempt(number, x, lambda _: self._execute(words, folder))

    def run_folder(self, number: int) -> Path:
        return self.folder / f"run_{number:04d}"

    def close(self) -> None:
        self._supervisor.close()

    def _prepare(self, folder: Path, inputs: object, fill: Callable[[bytes], bytes]) -> None:
        if folder.exists():  # from a run that was cut off: its results must not be read as new
            spare = (folder.with_name(f"old{attempt}_{folder.name}") for attempt in count(1))
            folder.rename(next(path for path in spare if not path.exists()))
        folder.mkdir(parents=True)
        (folder / INPUTS).write_text(json.dumps(inputs, indent=1) + "\n")
        for source, place in template_files(self.templates):
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            content = source.read_bytes()
            (folder / place).write_bytes(content if b"\0" in content else fill(content))
            shutil.copymode(source, folder / place)

    def _execute(self, words: Sequence[str], folder: Path) -> Any:
        (folder / "command.txt").write_bytes(_encoded(shlex.join(words) + "\n"))
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as err:
            group = self._supervisor.start(words, cwd=folder, stdout=out, stderr=err)
        try:
            code = group.process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise RunFailedError(timed_out(self.timeout)) from None
        finally:
            self._supervisor.end(group)
        self._supervisor.check_open()  # a program may answer SIGTERM with half a result
        if code:
            complaint = _last_lines(folder / STDERR) or _last_lines(folder / STDOUT)
            raise RunFailedError(f"it {how_it_ended(code)}{': ' if complaint else ''}{complaint}")
        try:
            return self.read(folder)
        except (OSError, ValueError) as error:
            raise RunFailedError(f"its result could not be read: {error}") from error


def split_command(words: Sequence[str], local: Collection[str]) -> tuple[str, ...]:
    """The words of a command, made to work from a run's folder. A single word is split first.

    The program, the word after it (a script, as a rule) and words that start with ./ or ../ are
    taken from the starting folder if they exist there and are not `local` to a run.
    """
    try:
        words = shlex.split(words[0]) if len(words) == 1 else words
    except ValueError as error:
        raise ValueError(f"Cannot split the command {words[0]}: {error}.") from error
    if not words:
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

    return tuple(anchored(place, word) for place, word in enumerate(words))


def template_files(templates: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file of the templates, and its place in a run's folder."""
    for root in templates:
        if not root.is_dir():
            yield root, Path(_copied_name(root))
            continue
        for path in filter(Path.is_file, root.rglob("*")):
            yield path, path.relative_to(root).with_name(_copied_name(path))


def _copied_name(template: Path) -> str:
    return template.stem if template.suffix == ".template" else template.name


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _fill(values: Mapping[str, str], text: bytes) -> bytes:
    known = {_encoded(name): _encoded(value) for name, value in values.items()}
    return _PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), text)


def _last_lines(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - TAIL_BYTES, 0))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
    return " | ".join([line for line in lines if line][-3:])[-400:]
