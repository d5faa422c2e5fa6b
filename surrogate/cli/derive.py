"""`surrogate derive`: more outputs for a saved model, worked out from those that it has."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli import shared
from surrogate.cli.overwriting import check_model_target

if TYPE_CHECKING:
    from surrogate.estimators.plain import PlainSurrogate


@click.command()
@shared.model_argument
@click.argument(
    "derived", metavar="NAME=FORMULA...", nargs=-1, required=True, callback=shared.read_derived
)
@click.option("-o", "--output", type=shared.NEW_FILE, help="Where to save it.  [default: MODEL]")
def derive(model: Path, derived: dict[str, str], output: Path | None) -> None:
    """Add outputs to MODEL that are worked out from the others.

    A formula is made of magnitude, von_mises, peak, max, min and components like U[2].

    \b
        surrogate derive plate.h5 'mises=von_mises(S)' 'peak=peak(mises)'
    """
    from surrogate.emulator.emulator import Emulator, read_model
    from surrogate.emulator.own_runs import with_derived
    from surrogate.emulator.summary import error_lines
    from surrogate.storage import hdf5

    check_model_target(output := output or model)
    if not isinstance(fitted := (saved := read_model(model))["fitted"], Emulator):
        raise ValueError(f"{model} holds no regression model, and so no outputs to derive from.")
    fitted = with_derived(fitted, fitted.definitions | derived)
    hdf5.write(output, "model", saved | {"fitted": fitted.stored()})
    shared.say(f"Saved as {output}", *error_lines(fitted))


def save_derived(model: "PlainSurrogate", derived: dict[str, str], path: Path) -> None:
    """Save a new model with its derived outputs. A mistake in those does not lose the fit."""
    try:
        model.derive(**derived)
    except ValueError as error:
        remedy = f"The model is saved as {path} without them: add them with surrogate derive."
        raise ValueError(f"{error} {remedy}") from error
    finally:
        model.save(path)
