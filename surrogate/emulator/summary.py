"""A fitted model in words."""

from collections.abc import Iterator

import numpy as np

from surrogate.core.fitted import Description
from surrogate.core.wording import listed
from surrogate.emulator.emulator import Emulator

LISTED = 12  # outputs, each with an error of its own
LEARNED_NOTHING = 0.97  # of the outputs' spread


def summarize(emulator: Emulator) -> str:
    """The data, the model that was chosen, and last its validated error."""
    model = description_lines(emulator.describe())
    return "\n".join([*data_lines(emulator), *model, *error_lines(emulator)])


def description_lines(description: Description) -> Iterator[str]:
    """Its own lines, then those of its parts, indented."""
    yield from description["lines"]
    indent = "  " if description["lines"] else ""
    for part in description["parts"]:
        yield from (indent + line for line in description_lines(part))


def data_lines(emulator: Emulator) -> list[str]:
    inputs, outputs = emulator.inputs, emulator.outputs
    size = " x ".join(map(str, outputs.shape)) or "1"
    kind = "complex " if outputs.is_complex else ""
    return [
        f"Fitted on {emulator.validation.rows} rows",
        f"Inputs ({len(inputs.names)}): {listed(inputs.names)}",
        f"Outputs ({size}): {listed(outputs.names) if outputs.names else f'{kind}numbers'}",
    ]


def error_lines(emulator: Emulator) -> list[str]:
    """The cross-validated error, in the user's units."""
    outputs, validation = emulator.outputs, emulator.validation
    if validation.calibration.runs < 2:
        return ["Validated error: unknown, since one run cannot be held out. Add runs."]
    parts = 2 if outputs.is_complex else 1
    errors, spreads = (
        np.linalg.norm(flat.reshape(-1, parts), axis=1)
        for flat in (validation.rmse, outputs.spread)
    )
    lines = []
    if validation.relative > LEARNED_NOTHING:
        lines.append("The model learned nothing: it does no better than the mean of the outputs.")
    if few := [emulator.inputs.names[column] for column in emulator.levels]:
        lines.append(f"Between the few tested values of {listed(few)}, errors can be larger.")
    if outputs.matrix is not None:
        lines.append(f"Validated error in the inner product: {_percent(validation.relative)}")
    if 1 < len(errors) <= LISTED:
        names = outputs.names or [f"y{number}" for number in range(1, len(errors) + 1)]
        each = zip(names, errors, spreads, strict=True)
        return lines + [f"Validated RMSE of {name}: {_against(e, s)}" for name, e, s in each]
    error, spread = (float(np.sqrt(np.mean(values**2))) for values in (errors, spreads))
    return [*lines, f"Validated RMSE: {_against(error, spread)}"]


def _against(error: float, spread: float) -> str:
    return f"{error:.4g} ({_percent(error / spread)})" if spread else "0 (constant)"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}% of the spread"
