"""`surrogate export`: a saved model as C, ONNX or an FMU."""

from pathlib import Path
from typing import Any

import click

from surrogate.cli import shared
from surrogate.cli.meshing import on_mesh
from surrogate.cli.overwriting import publishing
from surrogate.cli.record import units_option


@click.command()
@shared.model_argument
@click.option(
    "-o",
    "--output",
    type=shared.NEW_FILE,
    required=True,
    help="A .c file, which gets a header beside it; a .onnx file; or a .fmu file.",
)
@click.option(
    "--fmi", type=click.Choice([2, 3]), default=2, show_default=True, help="The version of an FMU."
)
@units_option
@click.option("--only", metavar="NAME", help="Export this output alone.")
@click.option("--mesh", type=shared.EXISTING_FILE, help="Give the fields on this mesh.")
def export(
    model: Path, output: Path, fmi: int, units: dict[str, str], only: str | None, mesh: Path | None
) -> None:
    """Write MODEL as C, ONNX or an FMU, for use without Python."""
    from surrogate import Surrogate, load
    from surrogate.export.writing import check_suffix

    check_suffix(output)
    with publishing(output, model, mesh) as draft:
        loaded, options = load(model), dict[str, Any]()
        if isinstance(loaded, Surrogate):
            options = {"output": only}
            if mesh:
                loaded.fitted_ = on_mesh(loaded.emulator, mesh)
            elif not only and not all(each.is_common for each in loaded.emulator.placements):
                raise ValueError(
                    f"Each run of {model} had points of its own. Say where to give the fields: "
                    "with --mesh, or in Python with points=."
                )
        elif only or mesh:
            raise ValueError(f"{model} holds no regression model. Leave out --only and --mesh.")
        written = loaded.export(draft, fmi=fmi, units=units, **options)
    shared.say(
        f"Wrote {' and '.join(str(output.with_name(file.name)) for file in written.files)}",
        f"It differs from predict by at most {written.deviation:.1e} of an output's range",
    )
