"""`surrogate propagate`: what uncertain inputs do to the outputs of a saved model."""

from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import deciding, meshing, shared
from surrogate.cli.goals import read_limits

if TYPE_CHECKING:
    from surrogate.emulator import Emulator
    from surrogate.uncertainty.digest import Digest, Shown


def _read_levels(context: click.Context, option: click.Parameter, text: str) -> list[float]:
    return [shared.PROBABILITY(word, option, context) for word in text.split(",")]


@click.command()
@shared.model_argument
@deciding.input_option("A distribution, 'E=norm(210,5)'; a range, nu=0.2:0.4; or a value, F=500.")
@click.option(
    "--samples", type=shared.EXISTING_FILE, help="A table of inputs, in place of distributions."
)
@click.option("--outputs", metavar="NAMES", multiple=True, help="Between commas.  [default: all]")
@click.option(
    "--exceedance",
    "events",
    metavar="EVENT",
    multiple=True,
    help="What to find the chance of: 'stress>250' or 'f1<90'.",
)
@click.option(
    "--quantiles",
    default="0.05,0.5,0.95",
    show_default=True,
    metavar="LEVELS",
    callback=_read_levels,
)
@click.option("--coverage", type=shared.PROBABILITY, help="Of a chance's bounds.  [default: 0.9]")
@meshing.mesh_option
@deciding.output_option
@deciding.seed_option
@shared.jobs_option
@shared.table_options
def propagate(
    model: Path,
    inputs: tuple[str, ...],
    samples: Path | None,
    outputs: tuple[str, ...],
    events: tuple[str, ...],
    quantiles: list[float],
    coverage: float | None,
    mesh: Path | None,
    output: Path | None,
    seed: int,
    jobs: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Give moments, quantiles, Sobol indices and chances, for uncertain inputs.

    Inputs are independent. Those that are not named are uniform over the bounds of the study, or
    over the range of the runs.

    \b
        surrogate propagate plate.h5 --input 'F=norm(500,50)' --input t=2 --exceedance 'stress>250'
    """
    import attrs
    import numpy as np

    from surrogate import uncertainty
    from surrogate.emulator import Emulator
    from surrogate.files.formats import read_table
    from surrogate.uncertainty.digest import Digest

    if samples and inputs:
        raise click.UsageError("Give --samples or --input, not both.")
    emulator = Emulator.load(model)
    given = None if samples else _distributions(emulator, inputs)
    emulator = meshing.on_mesh(emulator, mesh) if mesh else emulator
    limits = [_event(emulator, text) for text in events]
    shown = _shown(emulator, outputs)
    wanted = np.concatenate([each.columns for each in (*shown, *(own for own, _, _ in limits))])
    parts = (each for each in emulator.submodels if np.isin(each.columns, wanted).any())
    emulator = attrs.evolve(emulator, submodels=tuple(parts))
    with deciding.results(output, None, model, samples, mesh) as write:
        sobol = None
        if samples:
            given = _rows(emulator, read_table(samples, sheet=sheet, decimal=decimal))
        else:
            sobol = uncertainty.sobol_indices(emulator, given, seed, jobs)
        propagation = uncertainty.propagate(emulator, given, seed, jobs)
        digest = Digest(emulator, shown, propagation, sobol, quantiles)
        shared.say(*digest.moment_lines())
        if sobol:
            shared.say("", "Sobol indices: shares of the variance", *digest.sobol_lines())
        if limits:
            shared.say("", *_chance_lines(digest, limits, coverage))
        write(digest.columns() if output else {}, None)


def _distributions(emulator: "Emulator", texts: tuple[str, ...]) -> dict[str, Any]:
    """Says which inputs were left to their usual range."""
    import numpy as np

    from surrogate.core.wording import listed
    from surrogate.decisions.space import entries_of
    from surrogate.learning.axes import axis_of

    given = deciding.input_entries(emulator, texts)
    entries, usual = entries_of(emulator, given), []
    for name, entry in entries.items():
        axis = axis_of(f"input {name!r}", entry)
        if name not in given and len(axis.choices) != 1:
            usual.append(name)
        if not (axis.labels or hasattr(entry, "ppf")):
            entries[name] = SimpleNamespace(ppf=lambda u, axis=axis: axis.value(np.asarray(u)))
    if usual:
        shared.say(f"Taken as uniform over the range of the runs: {listed(usual)}", "")
    return entries


def _rows(emulator: "Emulator", table: Any) -> Any:
    import numpy as np

    from surrogate.files.matching import match_inputs

    codec, X = emulator.inputs, np.asarray(match_inputs(table, emulator, np.empty(0, np.intp)))
    columns = zip(codec.names, codec.categories, X.T, strict=True)
    return {name: np.take(labels, x.astype(int)) if labels else x for name, labels, x in columns}


def _shown(emulator: "Emulator", requests: tuple[str, ...]) -> "list[Shown]":
    """By default, all that can be predicted without a new shape's mesh."""
    from surrogate.decisions.responses import without_points
    from surrogate.files.fields import output_fields

    fields = output_fields(emulator)
    whole = [field.name for field in fields]
    names = [n for text in requests for n in ([text] if text in whole else text.split(","))]
    shown = [_output(emulator, name) for name in names] or [_field(emulator, f) for f in fields]
    unplaced = set(without_points(emulator).tolist())
    kept = [each for each in shown if unplaced.isdisjoint(each.columns[:1].tolist())]
    if not kept or (names and len(kept) < len(shown)):
        name = next(each.name for each in shown if each not in kept)
        raise ValueError(f"Each run had a mesh of its own, so {name} takes one. Give --mesh.")
    return kept


def _output(emulator: "Emulator", text: str) -> "Shown":
    import attrs
    import numpy as np

    from surrogate.files.cells import key
    from surrogate.files.fields import output_fields

    fields = output_fields(emulator)
    if len(named := [field for field in fields if key(field.name) == key(text)]) == 1:
        return _field(emulator, named[0])
    columns = emulator.outputs.columns_of(deciding.output_named(emulator, text))
    every = [_field(emulator, field) for field in fields]
    titles = np.concatenate([each.titles for each in every])[columns].tolist()
    return attrs.evolve(every[0], name=text.strip(), titles=titles, columns=columns)


def _field(emulator: "Emulator", field: Any) -> "Shown":
    import numpy as np

    from surrogate.encoding.outputs import flat_columns
    from surrogate.files.views import scalar_names
    from surrogate.uncertainty.digest import Shown

    is_complex = emulator.outputs.is_complex
    parts = (" (real)", " (imaginary)") if is_complex else ("",)
    titles = [name + part for name in scalar_names(field.name, field.shape) for part in parts]
    return Shown(field.name, titles, flat_columns(np.r_[field.part], is_complex))


def _event(emulator: "Emulator", text: str) -> "tuple[Shown, str, float]":
    """The output, > or <, and the limit."""
    ((name, (low, high)),) = read_limits((text,)).items()
    if None not in (low, high):
        raise ValueError(f"Got --exceedance {text}. Give one limit, as in 'stress>250'.")
    (output,) = _shown(emulator, (str(name),))
    return (output, "<", high) if low is None else (output, ">", low)


def _chance_lines(
    digest: "Digest", events: "list[tuple[Shown, str, float]]", coverage: float | None
) -> list[str]:
    """Of a field, the value that is likeliest to pass."""
    import numpy as np

    from surrogate.core.wording import aligned
    from surrogate.files.predictions import usual_coverage
    from surrogate.uncertainty.digest import leading

    layout, coverage = digest.emulator.outputs, coverage or usual_coverage(digest.emulator)
    grid = [["Event", "Chance", "Bounds, with the model's error"]]
    for output, sign, limit in events:
        flat = np.full(layout.size, np.inf)
        flat[output.columns] = limit if sign == ">" else np.nextafter(limit, -np.inf)
        limits = layout.restore(flat)
        bounds = digest.propagation.exceedance_interval(limits, coverage) if coverage else ()
        found = np.array(
            [digest.flat(each) for each in (digest.propagation.exceedance(limits), *bounds)]
        )
        chances, *ends = found if sign == ">" else 1 - found
        for title, column in leading(output, chances):
            span = " to ".join(f"{p:.3g}" for p in sorted(end[column] for end in ends))
            grid.append([f"{title} {sign} {limit:g}", f"{chances[column]:.3g}", span or "-"])
    return aligned(grid)
