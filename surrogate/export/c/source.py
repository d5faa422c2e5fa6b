"""A program as the text of a C source and of its header."""

import re
import unicodedata
from collections.abc import Iterator

from surrogate.export.adjoint import adjoint, suits_reverse
from surrogate.export.c.functions import Unit
from surrogate.export.c.schedule import Schedule
from surrogate.export.c.tables import literal
from surrogate.export.derivative import directional
from surrogate.export.documentation import MARK, description, template
from surrogate.export.graph import Function, without_duplicates
from surrogate.export.program import Program
from surrogate.export.variables import distinct, with_starts

MOST_NUMBERS, MOST_LINES = 2_000_000, 500_000
MOST_STACK_BYTES = 384 << 10  # a thread has 512 KiB on macOS, and 1 MiB on Windows
PARAMETERS = {
    "predict": ("x", "y"),
    "derivative": ("x", "dx", "dy"),
    "adjoint": ("x", "weights", "g"),
    "outside": ("x", "is_outside"),
    "start": ("x", "u", "initial", "velocity", "given", "state"),
    "step": ("x", "state", "before", "after", "curvature", "h", "next"),
    "curvature": ("u", "h", "curvature"),
    "decode": ("state", "y"),
}


def identifier(text: str) -> str:
    """Its ASCII letters and digits, joined by underscores. It may be empty or start with 0-9."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", plain))


def prefix_of(stem: str) -> str:
    name = identifier(stem)
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def source_and_header(program: Program, name: str, header_file: str) -> tuple[str, str]:
    """All public names begin with `name`, which is an identifier."""
    unit, functions = Unit(), program.functions | _derivatives(program)
    work = {key: unit.define(f"{key}_formula", f, PARAMETERS[key]) for key, f in functions.items()}
    sizes = {"INPUTS": len(program.inputs), "OUTPUTS": sum(v.size for v in program.outputs)}
    values: dict[str, object] = {"name": name, "NAME": name.upper()}
    if motion := program.motion:
        sizes |= {"SIGNALS": len(motion.signals), "STATES": functions["step"].output.size}
        values |= dict(zip(("shortest", "longest"), map(literal, motion.step_range), strict=True))
        values["is_smooth"] = int("curvature" in functions)
        values["is_missing"] = " || ".join(f"!{each}" for each in motion.needs) or 0
        stacks = {"motion": max(work.values())}
    else:
        values["is_reversed"] = int("adjoint" in work)
        slopes = sum(sizes.values()) + max(work["derivative"], work.get("adjoint", 0))
        sizes["WORK"] = max(slopes, work["predict"])
        stacks = {"prediction": work["predict"], "gradient": slopes}
        stacks = {"working": 0} | {k: n for k, n in stacks.items() if 8 * n <= MOST_STACK_BYTES}
    stacks["outside"] = work["outside"]
    _check_size(unit, 8 * max(stacks.values()))

    def sections(suffix: str) -> str:
        return "\n".join(
            template(key + suffix, work=max(doubles, 1), kib=doubles // 128 + 1, **values)
            for key, doubles in stacks.items()
        )

    header = template(
        "header.h",
        comment="\n".join(f" * {_in_comment(line)}".rstrip() for line in description(program)),
        constants="\n".join(_constants(program, name.upper(), sizes)),
        declarations=sections(".h"),
        **values,
    )
    top = [
        f"/* {MARK} See the header. */",
        "#include <math.h>",
        "",
        f'#include "{header_file}"',
        "",
    ]
    return "\n".join([*top, *unit.lines(), "", sections(".c")]), header


def absent_forms(name: str, header: str) -> list[str]:
    """The plain functions that a predictor's header leaves out for the stack they would need."""
    functions = (f"{name}_{key}" for key in ("predict", "predict_batch", "gradient", "derivative"))
    return [each for each in functions if f"\nvoid {each}(" not in header]


def _derivatives(program: Program) -> dict[str, Function]:
    """The reverse sweep keeps all its intermediate results, so it may not fit on the stack."""
    if program.motion:
        return {}
    predict = program.functions["predict"]
    functions = {"derivative": without_duplicates(directional(predict))}
    if suits_reverse(predict):
        reverse = without_duplicates(adjoint(predict))
        if 8 * (Schedule.of(reverse).workspace + 2 * len(program.inputs)) <= MOST_STACK_BYTES:
            functions["adjoint"] = reverse
    return functions


def _check_size(unit: Unit, stack: int) -> None:
    for count, most, what in (
        (unit.tables.size, MOST_NUMBERS, "constants"),
        (sum(map(len, unit.functions)), MOST_LINES, "lines of code"),
        (stack, MOST_STACK_BYTES, "bytes of stack"),
    ):
        if count > most:
            raise ValueError(
                f"The model is too large for C: it needs {count:,} {what}, and the limit is "
                f"{most:,}. Export it to a .onnx file, or export one output or fewer points."
            )


def _constants(program: Program, prefix: str, sizes: dict[str, int]) -> Iterator[str]:
    """The sizes, the place of each variable, and the number of each label."""
    pairs = list(sizes.items())
    signals = program.motion.signals if program.motion else ()
    for symbol, variables in (("X", program.inputs), ("U", signals), ("Y", program.outputs)):
        for start, each in with_starts(variables):
            own = f"{symbol}_{identifier(each.name) or start}"
            pairs.append((own, start))
            pairs += [
                (f"{own}_IS_{identifier(text) or n}", n) for n, text in enumerate(each.labels)
            ]
    keys = distinct(f"{prefix}_{key.upper()}" for key, _ in pairs)
    return (f"    {key} = {value}," for key, (_, value) in zip(keys, pairs, strict=True))


def _in_comment(line: str) -> str:
    """With no pair of characters that ends or opens a comment or a trigraph, or joins two lines."""
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", line) + "." * line.rstrip().endswith("\\")
