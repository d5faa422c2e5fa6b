"""`surrogate calibrate`: the inputs of a saved model that explain measurements."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import deciding, shared
from surrogate.cli.inputs import condition_option

if TYPE_CHECKING:
    from surrogate.decisions.match import Match
    from surrogate.decisions.posterior import Posterior
    from surrogate.emulator import Emulator


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "--noise",
    metavar="[NAME=]SIZE",
    multiple=True,
    required=True,
    help="The standard deviation of a measurement, for all outputs or for one: 0.01, T=0.5.",
)
@deciding.input_option("A prior, nu=0.2:0.4 or 'E=norm(210,5)'; or a known value, F=500.")
@condition_option
@click.option(
    "--positions",
    metavar="COLUMNS",
    multiple=True,
    help="Where each row was measured.  [default: the model's axis, and x, y, z]",
)
@shared.missing_option
@click.option("--coverage", type=shared.PROBABILITY, default=0.9, help="Of the intervals shown.")
@click.option("--count", default=1000, show_default=True, help="The fewest effective samples.")
@deciding.output_option
@deciding.plot_option
@deciding.seed_option
@shared.table_options
def calibrate(
    model: Path,
    data: Path,
    noise: tuple[str, ...],
    inputs: tuple[str, ...],
    conditions: tuple[str, ...],
    positions: tuple[str, ...],
    missing: tuple[float, ...],
    coverage: float,
    count: int,
    output: Path | None,
    plot: Path | None,
    seed: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Find the inputs of MODEL that explain the measurements in DATA.

    DATA has a column for each measured output, and for any known input. Its rows are repeats of
    one experiment or, if it has positions, the steps of a curve or the sensors in a field.

    \b
        surrogate calibrate beam.h5 test.csv --noise 0.01 --input F=500 -o posterior.csv
    """
    from surrogate.decisions import calibration
    from surrogate.emulator import Emulator, relocated
    from surrogate.files.formats import read_table
    from surrogate.files.measurements import Readings

    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    readings = Readings.of(table, emulator, positions, missing)
    priors = readings.known | deciding.input_entries(emulator, inputs)
    there = relocated(emulator, readings.points) if readings.points else emulator
    match = _match(there, readings.observed, noise)
    with deciding.results(output, plot, model, data) as write:
        options = conditions, count, readings.points
        posterior = calibration.calibrate(emulator, match, priors, *options, seed=seed)
        shared.say(*posterior.summary(coverage).splitlines())
        write(deciding.input_columns(posterior.names, posterior.samples), partial(_draw, posterior))


def _match(there: "Emulator", observed: dict[str, Any], texts: tuple[str, ...]) -> "Match":
    """`there` is the model at the sensors."""
    from surrogate.decisions.match import Match

    sizes: dict[str, float] = {}
    for text in sorted(texts, key=lambda text: "=" in text):  # a named one overrides
        name, _, size = text.rpartition("=")
        names = [deciding.spelt(name.strip(), observed, "measured output")] if name else observed
        try:
            sizes |= dict.fromkeys(names, float(size))
        except ValueError:
            raise ValueError(f"Got --noise {text}. Write it like 0.01 or T=0.5.") from None
    if lacking := [name for name in observed if name not in sizes]:
        raise ValueError(f"Give the noise of {lacking[0]} too, as in --noise {lacking[0]}=0.01.")
    layout = there.outputs
    known = {*(layout.names or ()), *(quantity.name for quantity in layout.quantities)}
    if bare := [name for name in observed if name not in known]:  # fitted as one array
        if len(observed) > 1:
            raise ValueError(f"Give the measurements of {bare[0]} alone, or those of the others.")
        return Match(observed[bare[0]], sizes[bare[0]])
    return Match(observed, sizes)


def _draw(result: "Posterior", ax: Any) -> None:
    from surrogate.plots import posterior

    posterior(result, ax=ax)
