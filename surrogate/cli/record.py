"""What a command saves with a new model, for its report: how it was made, and a few meshes."""

import datetime
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from surrogate.emulator import Emulator
    from surrogate.files import Mesh

ARGUMENTS = "surrogate.arguments"  # the key of the command's words in click's `meta`


def _read_units(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    units = {}
    for entry in (entry for text in texts for entry in text.split(",")):
        name, _, unit = (part.strip() for part in entry.partition("="))
        if not name or not unit:
            raise click.BadParameter(f"Got '{entry}'. Write them like r=mm,STRESS=MPa.")
        units[name] = unit
    return units


units_option = click.option(
    "--units",
    metavar="NAME=UNIT",
    multiple=True,
    callback=_read_units,
    help="Of inputs and outputs, between commas, for the report: r=mm,STRESS=MPa.",
)


def record(
    emulator: "Emulator", units: Mapping[str, str], derived: Sequence[str], meshes: Sequence["Mesh"]
) -> None:
    """`meshes` has that of each row of the fit, if they had their own."""
    from surrogate.core.wording import listed
    from surrogate.files.cells import key
    from surrogate.files.fields import output_fields, run_meshes_attachment
    from surrogate.files.table import warn

    fields = (field.name for field in output_fields(emulator))
    names = [*emulator.inputs.names, *fields, *derived, emulator.attachments.get("axis", "")]
    spellings = {key(name): name for name in names}
    units = {n if n in names else spellings.get(key(n), n): unit for n, unit in units.items()}
    if unknown := [name for name in units if name not in names]:
        warn(
            f"--units names {listed(unknown)}, but the model has {listed(filter(None, names), 24)}."
        )
    emulator.attachments["study"] = {
        "command": shlex.join(["surrogate", *click.get_current_context().meta[ARGUMENTS]]),
        "date": datetime.date.today().isoformat(),
        "units": units,
    }
    if meshes:
        shown = {row: meshes[row] for row in _telling_rows(emulator)}
        emulator.attachments.update(run_meshes_attachment(shown))


def _telling_rows(emulator: "Emulator") -> set[int]:
    """For each field, the held-out runs with the median and the largest error."""
    import numpy as np

    from surrogate.analysis.comparison import Comparison
    from surrogate.files.shapes import remeshed_fields

    held, rows = emulator.held_out(), set()
    runs = Comparison(emulator, held.numbers, held.fair, held.predictions)
    for quantity, errors in runs.errors.items():
        if quantity.name in remeshed_fields(emulator) and len(own := np.flatnonzero(errors.counts)):
            order = own[np.argsort(errors.squares[own] / errors.counts[own])]
            rows |= set(held.numbers[order[[(len(order) - 1) // 2, -1]]].tolist())
    return rows
