"""What the report says, in order. Every part has a bound on its size."""

from functools import partial
from itertools import islice

import numpy as np

from surrogate import plots
from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import description_lines
from surrogate.plots import Study
from surrogate.plots.quantities import Quantity
from surrogate.plots.structure import MOST_INDICES, longest
from surrogate.plots.study import SHOWN
from surrogate.plots.style import percent
from surrogate.report.markup import Draw, Passage, Picture, picture

MOST_ROWS = 30  # of a table
WORST_RUNS = 8
INPUTS_OF_A_RUN = 4
MAIN_EFFECTS = 4
MOST_FIELDS = 3
MOST_LINES = 150


def purpose(study: Study) -> str:
    inputs, outputs = study.emulator.inputs.names, map(_title, study.quantities)
    return f"Predicts {listed(outputs, 8)} from {listed(inputs, 10)}."


def body(study: Study) -> dict[str, list[Passage]]:
    findings = {
        "How large is the error?": _errors,
        "Do the intervals hold?": _intervals,
        "Where is it worst?": _worst_runs,
        "Which inputs matter?": _influence,
        "What do the fields look like?": _fields,
    }
    if not study.is_validated or not study.shown:
        findings = {}
    always = {"Where does it apply?": _ranges, "What is inside?": _structure}
    return {title: section(study) for title, section in (findings | always).items()}


def _errors(study: Study) -> list[Passage]:
    evidence = [study.held_out, *filter(None, [study.tested])]
    titles = ["Output", "Spread", "Validated RMSE", "Of spread", "Test RMSE", "Of spread"]
    chosen = study.quantities if len(study.quantities) <= MOST_ROWS else study.hardest(MOST_ROWS)
    rows = []
    for quantity in chosen:
        rows.append([_title(quantity), f"{quantity.spread:.4g}" if quantity.spread else "constant"])
        for runs in evidence:
            rows[-1] += [f"{quantity.rms(runs.rmse):.3g}", percent(quantity.relative(runs.rmse))]
    text = "The spread is the standard deviation over the training runs, in the output's unit."
    if study.emulator.outputs.matrix is not None:
        share = percent(study.emulator.validation.relative)
        text += f" In the inner product of the fit, the validated error is {share} of it."
    if len(chosen) < len(study.quantities):
        text += f" The table has the hardest {len(chosen)} of {len(study.quantities)} outputs."
    if len(study.hardest(SHOWN + 1)) > SHOWN:
        text += f" Plots and coverage are of the hardest {SHOWN}."
    outputs, validation = study.emulator.outputs, study.emulator.validation
    if not study.tested and outputs.left_out > max(0.1 * validation.relative**2, 1e-10):
        text += (
            f" The runs kept for the plots lack {percent(outputs.left_out**0.5)} of the spread, so"
            " they look better than they are. The table is not affected."
        )
    if study.level:
        text += f" Orange points lie outside their {study.level:.0%} interval."
    pictures = _each(study, plots.predicted_vs_true, "Predicted against true")
    if len(pictures) == 1:
        residuals = partial(plots.predicted_vs_true, error=True)
        pictures += _each(
            study, plots.error_map if study.shown[0].size > 1 else residuals, "Errors"
        )
    if len(chosen) > SHOWN:
        pictures.append(picture("Errors", partial(plots.errors, study), width=1, height=4.0))
    return [Passage(text=text, titles=titles[: len(rows[0])], rows=rows, pictures=pictures)]


def _intervals(study: Study) -> list[Passage]:
    if not study.coverages:
        return [Passage(text="There are too few runs for intervals.")]
    text = (
        "The test runs had no part in setting the intervals, so this is an independent check."
        if study.tested
        else "The intervals were sized on these same held-out runs, so the share of all values "
        "is right by construction and proves nothing. What tells is whether the groups keep it too."
    )
    text += " Each pair of groups is the lowest and the highest third of the runs. A dot on its bar"
    text += " is within chance of the promise."
    sized = partial(picture, height=max(0.9 + 0.22 * len(study.coverages), 2.6))
    pictures = [sized("Coverage by group", partial(plots.coverage, study), width=0.62)]
    if study.tested:
        pictures.append(sized("Calibration", partial(plots.calibration, study), width=0.38))
    return [Passage(text=text, pictures=pictures)]


def _worst_runs(study: Study) -> list[Passage]:
    runs, codec = study.runs, study.emulator.inputs
    inputs = np.sort(study.sensitivity(study.hardest(1)[0]).inputs[:INPUTS_OF_A_RUN])
    rows = []
    for run in runs.worst(WORST_RUNS):
        column = int(runs.misses.places[run])
        quantity = next(q for q in study.quantities if column < q.columns.stop)
        values = (f"{value:.5g}" for value in runs.values(column, run))
        given = (_value(runs.table[run, i], codec.categories[i]) for i in inputs)
        error = percent(runs.misses.relative[run])
        rows.append([str(runs.numbers[run]), *given, error, quantity.place(column), *values])
    titles = [
        "Row",
        *(codec.names[i] for i in inputs),
        "Error",
        "Largest miss",
        "True",
        "Predicted",
    ]
    in_file = "example_rows" in study.emulator.attachments and not study.tested
    text = f"The {runs.kind} runs of largest RMS error, as a share of the spread."
    if not study.tested:
        text += " Rows are those of the data file." if in_file else " Rows count from 0."
    text += " If they gather in one place, more runs there will help most."
    drawings: dict[str, Draw] = {
        "Errors of the runs": partial(plots.run_errors, study),
        "Where the worst runs lie": partial(plots.worst_runs, study),
    }
    if (hardest := study.hardest(1)[0]).size > 1:
        drawings["The worst run"] = partial(plots.worst_field, study, hardest.name)
        drawings["Its error"] = partial(plots.worst_field, study, hardest.name, error=True)
    pictures = [picture(about, draw, width=0.5) for about, draw in drawings.items()]
    return [Passage(text=text, titles=titles, rows=rows, pictures=pictures)]


def _influence(study: Study) -> list[Passage]:
    text = (
        "Bars are Sobol indices: the variance due to an input alone (dark), and with its "
        "interactions (pale). Curves are the mean effect of the leading inputs. All inputs are "
        "taken as independent, and uniform over the training range."
    )
    if any(quantity.size == 1 for quantity in study.shown):
        text += " A band holds 80% of the predictions as the other inputs vary."
    rows = []
    for quantity in study.shown:
        shares = study.sensitivity(quantity)
        leading = shares.inputs[: int(np.clip(np.sum(shares.total > 0.005), 1, MAIN_EFFECTS))]
        name, sized = quantity.name, partial(picture, height=2.3 if len(shares.inputs) < 8 else 2.9)
        effects = [partial(plots.main_effect, study, number, name) for number in leading.tolist()]
        bars = sized(f"Sobol indices: {name}", partial(plots.sobol, study, name), width=0.32)
        curves = sized(f"Main effects: {name}", *effects, width=min(0.34 * len(effects), 0.68))
        rows.append(Passage(pictures=[bars, curves]))
    return [Passage(text=text), *rows]


def _fields(study: Study) -> list[Passage]:
    parts = []
    for quantity in [quantity for quantity in study.shown if quantity.size > 1][:MOST_FIELDS]:
        drawings = {"Mean": partial(plots.mode, study, 0)}
        if len(study.shown) > 1:  # that of a lone field stands beside its error
            drawings["Error"] = partial(plots.error_map, study)
        for number in range(1, len(quantity.modes.shares) + 1):
            drawings[f"Mode {number}"] = partial(plots.mode, study, number)
        width = 1 / 2 if len(drawings) in (2, 4) else 1 / 3
        pictures = [
            picture(f"{about}: {quantity.name}", partial(draw, quantity.name), width=width)
            for about, draw in drawings.items()
        ]
        parts.append(Passage(heading=_title(quantity), pictures=pictures))
    text = "A field is its mean plus a sum of modes, each times an amplitude that the inputs set."
    return [Passage(text=text), *parts] if parts else []


def _ranges(study: Study) -> list[Passage]:
    codec = study.emulator.inputs
    chosen = np.arange(min(len(codec.names), MOST_ROWS))
    text = "Outside these ranges the model extrapolates, and none of the figures above hold."
    if len(codec.names) > MOST_ROWS:
        if study.shown:
            chosen = np.sort(study.sensitivity(study.hardest(1)[0]).inputs[: MOST_ROWS // 2])
        text += f" Listed: the leading {len(chosen)} of {counted(len(codec.names), 'input')}."
    rows = [
        [
            codec.names[i],
            listed(labels, 8) if labels else f"{codec.low[i]:.5g} to {codec.high[i]:.5g}",
        ]
        for i in chosen
        for labels in [codec.categories[i]]
    ]
    constants = study.emulator.attachments.get("constants", {})
    rows += [[name, f"always {value}"] for name, value in islice(constants.items(), MOST_ROWS)]
    return [Passage(text=text, titles=["Input", "Training range"], rows=rows)]


def _structure(study: Study) -> list[Passage]:
    parts = []
    if len(nodes := longest(study.description, "nodes")) > 1:
        height = min(1.6 + 0.2 * max(node["depth"] for node in nodes), 5)
        text = (
            "The runs are split among local models. Each split names the input that it weighs most."
        )
        drawn = picture("The tree", partial(plots.tree, study), width=1, height=height)
        parts.append(Passage(text=text, pictures=[drawn]))
    if (size := len(longest(study.description, "indices"))) > 1:
        height = 1.6 + 0.2 * min(size, MOST_INDICES)
        text = (
            "Each row is a term of the sparse grid. Joined dots are inputs that interact; the "
            "number is the level of detail, with 0 a straight line."
        )
        drawn = picture("Index set", partial(plots.index_set, study), width=0.6, height=height)
        parts.append(Passage(text=text, pictures=[drawn]))
    lines = list(islice(description_lines(study.description), MOST_LINES + 1))
    account = lines[:MOST_LINES] + ["..."] * (len(lines) > MOST_LINES)
    return [*parts, Passage(account=account)] if lines else parts


def _each(study: Study, plot: Draw, about: str) -> list[Picture]:
    width = 1 / 2 if len(study.shown) in (1, 2, 4) else 1 / 3
    return [
        picture(f"{about}: {q.name}", partial(plot, study, q.name), width=width, height=3.0)
        for q in study.shown
    ]


def _title(quantity: Quantity) -> str:
    kind, shape = "complex " * quantity.field.is_complex, " × ".join(map(str, quantity.field.shape))
    return f"{quantity.name} ({shape} {kind}values)" if quantity.size > 1 else quantity.name


def _value(number: float, labels: tuple[str, ...] | None) -> str:
    return labels[int(number)] if labels else f"{number:.5g}"
