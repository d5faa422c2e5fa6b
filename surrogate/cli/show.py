"""`surrogate show`: a saved model in words."""

from collections import Counter
from pathlib import Path

import click

from surrogate.cli import shared


@click.command()
@shared.model_argument
def show(model: Path) -> None:
    """Describe a model: its inputs, its structure and its error."""
    from surrogate.cli.accounts import input_lines, output_line
    from surrogate.emulator.emulator import Emulator, read_model
    from surrogate.emulator.summary import description_lines, error_lines
    from surrogate.files.fields import output_fields, saved_mesh
    from surrogate.files.shapes import remeshed_fields
    from surrogate.reduction.dynamics import summary
    from surrogate.reduction.dynamics.fitted import FittedDynamics

    fitted = read_model(model)["fitted"]
    if isinstance(fitted, FittedDynamics):
        inputs = input_lines(fitted.inputs) if fitted.inputs.names else []
        shared.say(summary.title(fitted), *inputs, *summary.model_lines(fitted))
        return
    if not isinstance(fitted, Emulator):  # a classifier
        shared.say(*input_lines(fitted.inputs), *description_lines(fitted.describe()))
        return
    shared.say(f"Fitted on {fitted.rows:,} rows", *input_lines(fitted.inputs))
    fields, remeshed = output_fields(fitted), remeshed_fields(fitted)
    shared.say(output_line(fields, [f.name for f in fields if fitted.field_of(f.name) in remeshed]))
    if mesh := saved_mesh(fitted):
        counts = Counter(kind for kind, block in mesh.cells for _ in range(len(block)))
        title = "The first run's mesh" if remeshed else "Mesh"
        cells = ", ".join(f"{count:,} {kind} cells" for kind, count in counts.items())
        shared.say(f"{title}: {len(mesh.points):,} nodes, {cells}")
    shared.say(*description_lines(fitted.describe()), *error_lines(fitted))
