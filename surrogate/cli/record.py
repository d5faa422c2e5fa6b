"""What a command saves with a new model, for its report: how it was made, and a few meshes."""

import datetime
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
    help="Of inputs and outputs, between commas, for reports and exports: r=mm,STRESS=MPa.",
)


def spelled_units(
    emulator: "Emulator", units: Mapping[str, str], derived: Sequence[str] = ()
) -> dict[str, str]:
    """By the model's own names, in whichever case they were typed."""
    from surrogate.core.wording import listed
    from surrogate.files.cells import spelled
    from surrogate.files.fields import output_fields
    from surrogate.files.table import warn

    fields = (field.name for field in output_fields(emulator))
    names = [*emulator.inputs.names, *fields, *derived, emulator.attachments.get("axis", "")]
    units = {spelled(name, names) or name: unit for name, unit in units.items()}
    if unknown := [name for name in units if name not in names]:
        known = listed(filter(None, names), 24)
        warn(f"--units names {listed(unknown)}, but the model has {known}.")
    return units


def record(emulator: "Emulator", units: Mapping[str, str], derived: Sequence[str]) -> None:
    """The command, the date and the units."""
    emulator.attachments["study"] = {
        "command": shlex.join(["surrogate", *click.get_current_context().meta[ARGUMENTS]]),
        "date": datetime.date.today().isoformat(),
        "units": spelled_units(emulator, units, derived),
    }


def number_runs(emulator: "Emulator", numbers: Sequence[int | None]) -> None:
    """Have the report name each row of the fit as the log does. A given run has no number."""
    import numpy as np

    rows = np.array([number or 0 for number in numbers])
    emulator.attachments["example_rows"] = rows[emulator.held_out().numbers]
    emulator.attachments["study"]["made_runs"] = True


def keep_runs_to_draw(
    emulator: "Emulator",
    meshes: Sequence["Mesh"],
    outputs: Callable[[int], Mapping[str, Any]],
    derived: Mapping[str, str],
) -> None:
    """If each row of the fit had its own mesh: that and the fields of a typical and the worst.

    A derived field is drawn in place of its source, and so chooses the runs. Of all meshes, it
    keeps enough to tell a mesh of another shape.
    """
    from surrogate.analysis.comparison import Comparison
    from surrogate.analysis.highlights import telling_runs
    from surrogate.files.fields import run_meshes_attachment
    from surrogate.files.likeness import shape_attachment
    from surrogate.files.shapes import remeshed_fields

    if not meshes:
        return
    emulator.attachments.update(shape_attachment(emulator, meshes))
    whole, names = emulator, remeshed_fields(emulator)
    with suppress(ValueError):  # which is reported when the model is saved
        whole = emulator.derive(derived)
    runs, sources = Comparison.held_out(whole), set(map(whole.field_of, whole.definitions))
    drawn = {name for name in whole.all_placements if whole.field_of(name) in names} - sources
    fields = (each for each in whole.outputs.quantities if each.name in drawn)
    telling = [run for each in fields for run in telling_runs(runs, each).values()]
    rows = sorted(set(whole.held_out().numbers[telling].tolist()))
    emulator.attachments.update(run_meshes_attachment({row: meshes[row] for row in rows}))
    emulator.attachments["run_fields"] = {
        str(row): {name: _to_draw(y) for name, y in outputs(row).items() if name in names}
        for row in rows
    }


def _to_draw(values: Any) -> Any:
    return values.astype("complex64" if values.dtype.kind == "c" else "float32")
