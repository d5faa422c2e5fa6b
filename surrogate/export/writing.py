"""From a fitted model to its files."""

import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, final

import attrs

from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.emulator.units import unit_of
from surrogate.export.c.source import absent_forms, prefix_of, source_and_header
from surrogate.export.documentation import MARK
from surrogate.export.dynamics import of_dynamics
from surrogate.export.fmu.archive import fmu
from surrogate.export.onnx.model import onnx_model
from surrogate.export.predictors import of_classifier, of_regression
from surrogate.export.program import Program
from surrogate.export.variables import with_units
from surrogate.files.cells import spelled
from surrogate.reduction.dynamics.fitted import FittedDynamics
from surrogate.storage.atomic import replacing

SUFFIXES = (".c", ".onnx", ".fmu")
EXACT, WRONG = 1e-9, 1e-3  # deviations: above the first it warns, and above the second refuses


@final
@attrs.frozen
class Export:
    """What `export` wrote.

    Attributes:
        files: The file that was named, and for C then its header.
        deviation: The greatest difference from `predict` on random rows in and around the box of
            the fit, as a share of the output's range. It is rounding.
    """

    files: tuple[Path, ...]
    deviation: float


def export(
    fitted: Any,
    path: str | os.PathLike[str],
    fmi: int = 2,
    units: Mapping[str, str] | None = None,
    whole: Emulator | None = None,
) -> Export:
    """Write what any estimator has fitted, in the format that the suffix names.

    An emulator may be a part of a `whole` one, which knows its units.
    """
    target = Path(path)
    suffix, name = target.suffix.lower(), prefix_of(target.stem)
    check_suffix(target)
    if fmi not in (2, 3):
        raise ValueError(f"Got fmi={fmi!r}. Give the version of the standard, 2 or 3.")
    if suffix == ".c":
        _check_sources(target, header := target.with_suffix(".h"))
    program = _with_units(program_of(fitted), units or {}, whole)
    absent: list[str] = []
    if suffix == ".c":
        texts = source_and_header(program, name, header.name)
        contents = {target: texts[0].encode(), header: texts[1].encode()}
        absent = [] if program.motion else absent_forms(name, texts[1])
    elif suffix == ".onnx":
        contents = {target: onnx_model(program, name)}
    else:
        contents = {target: fmu(program, name, int(fmi))}
    _check_deviation(program.deviation)
    with ExitStack() as stack:
        for file, content in contents.items():
            stack.enter_context(replacing(file)).write_bytes(content)
    _warn_of_absent(absent, name)
    return Export(tuple(contents), program.deviation)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"Cannot export to {path}. End its name in one of {', '.join(SUFFIXES)}.")


def program_of(fitted: Any) -> Program:
    if isinstance(fitted, FittedDynamics):
        return of_dynamics(fitted)
    return of_regression(fitted) if isinstance(fitted, Emulator) else of_classifier(fitted)


def _with_units(program: Program, units: Mapping[str, str], whole: Emulator | None) -> Program:
    motion = program.motion
    variables = (*program.inputs, *(motion.signals if motion else ()), *program.outputs)
    names = [each.name for each in variables]
    units = {spelled(name, names) or name: unit for name, unit in units.items()}
    if unknown := [name for name in units if name not in names]:
        raise ValueError(f"Got a unit for {unknown[0]!r}, which is not among {listed(names)}.")
    if whole:
        units = {name: unit_of(whole, name, units) for name in names}
    return attrs.evolve(
        program,
        inputs=with_units(program.inputs, units),
        outputs=with_units(program.outputs, units),
        motion=motion and attrs.evolve(motion, signals=with_units(motion.signals, units)),
    )


def _check_sources(source: Path, header: Path) -> None:
    """They replace only exported ones: the user's own code may well be called the same."""
    if not header.name.isprintable() or any(each in header.name for each in ('"', "\\", "??")):
        raise ValueError(f"C cannot include a file called {header.name!r}. Choose another name.")
    if header.name.lower() == "math.h":
        raise ValueError(f"{header} would hide C's own math.h. Choose another name.")
    for file in (source, header):
        if file.is_file() and (start := file.read_bytes()[:100]) and MARK.encode() not in start:
            raise FileExistsError(
                f"{file} is not code that surrogate wrote, so it is not overwritten. "
                "Choose another name, or move or delete it."
            )


def _check_deviation(deviation: float) -> None:
    said = f"differs from predict by up to {deviation:.1e} of an output's range"
    if deviation > WRONG:
        raise ValueError(
            f"An export of this model {said}, so none is written. Run the conformance checks on "
            "its plugins, or fit another refiner."
        )
    if deviation > EXACT:
        warnings.warn(
            f"The export {said}. That is rounding: the model sums large terms that nearly cancel.",
            SurrogateWarning,
            stacklevel=4,
        )


def _warn_of_absent(functions: list[str], name: str) -> None:
    if functions:
        others = (f"{each}_using" for each in functions if each != f"{name}_predict_batch")
        warnings.warn(
            f"The code has no {' or '.join(functions)}: they would need too much stack. Call "
            f"{' or '.join(others)}, whose last argument is an array of {name.upper()}_WORK "
            "doubles that you keep off the stack.",
            SurrogateWarning,
            stacklevel=4,
        )
