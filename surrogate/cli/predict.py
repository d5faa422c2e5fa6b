"""`surrogate predict`: a saved model's outputs for new inputs."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli import shared
from surrogate.cli.overwriting import publishing

if TYPE_CHECKING:
    from surrogate.files import Table


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "-o",
    "--output",
    type=shared.NEW_FILE,
    help="A .csv, .tsv, .xlsx, .parquet, .npz, .h5 or .mat file; or .vtu, .vtk or .xdmf for a "
    "mesh.  [default: CSV on standard output]",
)
@click.option(
    "--coverage",
    type=shared.PROBABILITY,
    help="Add intervals that hold this share of true values, such as 0.9.",
)
@click.option(
    "--mesh",
    metavar="FILE",
    help="The mesh of the new shape. For one for each row, a quoted pattern or a column of names.",
)
@shared.axis_option
@shared.jobs_option
@shared.table_options
def predict(
    model: Path,
    data: Path,
    output: Path | None,
    coverage: float | None,
    mesh: str | None,
    axis: str | None,
    jobs: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Predict the outputs for each row of DATA.

    Columns are matched with the inputs of MODEL by name.
    """
    from surrogate.emulator import Emulator
    from surrogate.files import predictions
    from surrogate.files.formats import read_table
    from surrogate.files.meshes import MESH_SUFFIXES
    from surrogate.files.output import ARRAY_WRITERS, WRITERS, write_csv, write_table
    from surrogate.files.shapes import with_axis
    from surrogate.files.table import warn

    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in (*WRITERS, *MESH_SUFFIXES):
        choices = ", ".join([*WRITERS, *MESH_SUFFIXES])
        raise ValueError(f"Cannot write {output}. End its name in one of {choices}.")
    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    emulator = with_axis(emulator, axis and table.name(axis))
    meshes = _mesh_files(table, mesh) if mesh else []
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # as with -o, so that names read back
        write_csv(sys.stdout, predictions.as_table(emulator, table, coverage, jobs, meshes))
    elif suffix in MESH_SUFFIXES:
        with publishing(output, model, data, *meshes) as draft:
            paths = predictions.numbered(draft, len(table))
            predictions.write_meshes(paths, emulator, table, coverage, jobs, meshes)
        if len(paths) > 1:
            first, last = (output.with_name(path.name) for path in (paths[0], paths[-1]))
            warn(f"Wrote a file for each row: {first} to {last}.")
    else:
        chunks = predictions.as_table(
            emulator, table, coverage, jobs, meshes, holds_arrays=suffix in ARRAY_WRITERS
        )
        with publishing(output, model, data, *meshes) as draft:
            write_table(draft, chunks)


def _mesh_files(table: "Table", request: str) -> list[Path]:
    """One for all rows, or one for each."""
    from surrogate.files.pairing import Pairing

    if Path(request).exists():
        return [Path(request)]
    pairing = Pairing.of(table, request)
    if None in pairing.by_row:
        place = table.place(list(pairing.by_row).index(None), pairing.column or "")
        raise ValueError(f"{place} is empty. Give a mesh for each row.")
    return pairing.files
