"""`surrogate predict`: a saved model's outputs for new inputs."""

import sys
from pathlib import Path

import click

from surrogate.cli import shared


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "-o",
    "--output",
    type=shared.NEW_FILE,
    help="A .csv, .tsv, .parquet, .npz, .h5 or .mat file; or .vtu, .vtk or .xdmf for a mesh.  "
    "[default: CSV on standard output]",
)
@click.option(
    "--coverage",
    type=shared.PROBABILITY,
    help="Add intervals that hold this share of true values, such as 0.9.",
)
@shared.jobs_option
@shared.table_options
def predict(
    model: Path,
    data: Path,
    output: Path | None,
    coverage: float | None,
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
    from surrogate.files.meshes import MESH_SUFFIXES, companion
    from surrogate.files.output import ARRAY_WRITERS, WRITERS, write_csv, write_table

    suffix = output.suffix.lower() if output else ".csv"
    if output:
        shared.check_output(output, model, data)
    if suffix not in (*WRITERS, *MESH_SUFFIXES):
        choices = ", ".join([*WRITERS, *MESH_SUFFIXES])
        raise ValueError(f"Cannot write {output}. End its name in one of {choices}.")
    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    sources = set(emulator.attachments.get("sources", ()))
    if output is None:
        write_csv(sys.stdout, predictions.as_table(emulator, table, coverage, jobs))
    elif suffix in MESH_SUFFIXES:
        paths = predictions.numbered(output, len(table))
        for path in paths:
            shared.check_output(path, model, data)
            if (arrays := companion(path)) and arrays.exists() and not path.exists():
                raise ValueError(f"Writing {path} would overwrite {arrays}. Choose another name.")
            shared.check_output(arrays or path, model, data)
        shared.check_results(paths, sources)
        predictions.write_meshes(paths, emulator, table, coverage, jobs)
    else:
        shared.check_results([output], sources)
        matrix = suffix in ARRAY_WRITERS and bool(table.inputs)
        write_table(output, predictions.as_table(emulator, table, coverage, jobs, matrix))
