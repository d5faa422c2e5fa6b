"""What a command saves with a new model, for its report: how it was made, and a few meshes."""

import datetime
import shlex
from collections.abc import Callable, Mapping, Sequence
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


def record(emulator: "Emulator", units: Mapping[str, str], derived: Sequence[str]) -> None:
    """The command, the date and the units."""
    from surrogate.core.wording import listed
    from surrogate.files.cells import key
    from surrogate.files.fields import output_fields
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


def keep_runs_to_draw(
    emulator: "Emulator", meshes: Sequence["Mesh"], outputs: Callable[[int], Mapping[str, Any]]
) -> None:
    """If each row of the fit had its own mesh: that and the fields of a typical and the worst."""
    from surrogate.analysis.comparison import Comparison
    from surrogate.files.fields import run_meshes_attachment
    from surrogate.files.shapes import remeshed_fields

    if not meshes:
        return
    runs, names = Comparison.held_out(emulator), remeshed_fields(emulator)
    fields = (each for each in emulator.outputs.quantities if each.name in names)
    telling = [run for each in fields for run in runs.telling(each).values()]
    rows = sorted(set(emulator.held_out().numbers[telling].tolist()))
    emulator.attachments.update(run_meshes_attachment({row: meshes[row] for row in rows}))
    emulator.attachments["run_fields"] = {
        str(row): {name: values for name, values in outputs(row).items() if name in names}
        for row in rows
    }
