"""`surrogate export`: a saved model as C, ONNX or an FMU."""

from pathlib import Path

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
    from surrogate.emulator.emulator import Emulator, read_model
    from surrogate.emulator.views import view
    from surrogate.export import writing

    writing.check_suffix(output)
    with publishing(output, model, mesh) as draft:
        fitted, whole = read_model(model)["fitted"], None
        if isinstance(fitted, Emulator):
            whole = on_mesh(fitted, mesh) if mesh else fitted
            if not (mesh or only or all(each.is_common for each in whole.placements)):
                raise ValueError(
                    f"Each run of {model} had points of its own. Say where to give the fields: "
                    "with --mesh, or in Python with points=."
                )
            fitted = view(whole, None, only)
        elif only or mesh:
            raise ValueError(f"{model} holds no regression model. Leave out --only and --mesh.")
        written = writing.export(fitted, draft, fmi, units, whole)
    shared.say(
        f"Wrote {' and '.join(str(output.with_name(file.name)) for file in written.files)}",
        f"It differs from predict by at most {written.deviation:.1e} of an output's range",
    )
