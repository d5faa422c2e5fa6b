"""What the commands say about a model."""

from collections.abc import Sequence

import numpy as np

from surrogate.core.wording import listed
from surrogate.emulator import Emulator, summary
from surrogate.encoding.inputs import InputCodec
from surrogate.files.fields import Field, output_fields
from surrogate.files.training import Training


def source_lines(training: Training) -> list[str]:
    """The inputs with their categories, the outputs with their shapes, and the other columns."""
    X, fields, unused = training.X, training.fields, training.unused
    inputs = zip(X.columns or training.table.inputs, X.categories or (), strict=True)
    named = [f"{name} ({listed(labels, 6)})" if labels else name for name, labels in inputs]
    lines = [f"Inputs: {listed(named, 60)}", output_line(fields)]
    reasons = [f"{name} ({reason})" for name, reason in unused.items()]
    return lines + [f"Not used: {listed(reasons)}"] * bool(unused)


def input_lines(inputs: InputCodec, most: int = 30) -> list[str]:
    """What each input was in training."""
    if len(inputs.names) > most:
        return [f"Inputs: {listed(inputs.names, 24)}"]
    each = zip(inputs.names, inputs.categories, inputs.low, inputs.high, strict=True)
    return ["Inputs:"] + [
        f"  {name}: {listed(labels) if labels else f'{low:.6g} to {high:.6g}'}"
        for name, labels, low, high in each
    ]


def output_line(fields: Sequence[Field]) -> str:
    return f"Outputs: {listed(map(_title, fields))}"


def _title(field: Field) -> str:
    kind = "complex " * field.is_complex
    size = " x ".join(map(str, field.shape))
    return f"{field.name} ({size} {kind}values)" if field.shape else field.name


def error_lines(emulator: Emulator) -> list[str]:
    """The validated error in the user's units: of each field, since they share no unit."""
    fields, lines = output_fields(emulator), summary.error_lines(emulator)
    bare = len(fields) == 1 and (not fields[0].shape or fields[0].name in ("y", "Y"))
    if bare or emulator.validation.calibration.runs < 2:
        return lines
    lines = [line for line in lines if not line.startswith("Validated RMSE")]
    errors, spreads = (
        np.abs(emulator.outputs.restore(flat[None]))
        for flat in (emulator.validation.rmse, emulator.outputs.spread)
    )
    for field in related(fields):
        error, spread = (
            np.sqrt(np.mean(field.of(values) ** 2)).real for values in (errors, spreads)
        )
        share = f"{100 * error / spread:.3g}% of the spread" if spread else "constant"
        lines.append(f"Validated RMSE of {field.name}: {error:.4g} ({share})")
    return lines


def related(fields: Sequence[Field], most: int = 30) -> Sequence[Field]:
    """The fields to report on. Very many columns are the points of a curve, and count as one."""
    if len(fields) <= most:
        return fields
    name, size = f"{fields[0].name}..{fields[-1].name}", fields[-1].part.stop
    return [Field(name, (size,), 0, any(field.is_complex for field in fields))]
