"""What the report says, in order. Every part has a bound on its size."""

from functools import partial
from itertools import islice

import numpy as np

from surrogate import plots
from surrogate.analysis.comparison import ratio
from surrogate.analysis.quantities import column_name, is_complex, magnitude, spread
from surrogate.analysis.study import SHOWN, Study
from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import description_lines, untested_warning
from surrogate.encoding.outputs import Quantity
from surrogate.plots.structure import MOST_INDICES, largest_part
from surrogate.plots.style import percent
from surrogate.report.markup import Draw, Passage, Picture, picture

MOST_ROWS = 30  # of a table
WORST_RUNS = 8
INPUTS_OF_A_RUN = 4
MAIN_EFFECTS = 4
MOST_FIELDS = 3
MOST_LINES = 150


def purpose(study: Study) -> str:
    inputs, outputs = study.emulator.inputs.names, (_title(study, q) for q in study.quantities)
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
    emulator, evidence = study.emulator, [study.held_out, *filter(None, [study.tested])]
    error, titles = "projection " * emulator.is_basis_only + "RMSE", ["Output", "Spread"]
    for kind in ("Validated", "Test")[: len(evidence)]:
        titles += [f"{kind} {error}", "Of spread", "Of size"]
    chosen = study.quantities if len(study.quantities) <= MOST_ROWS else study.hardest(MOST_ROWS)
    rows = []
    for quantity in chosen:
        sizes = np.array([spread(emulator, quantity), magnitude(emulator, quantity)])
        steady = "missing" if np.isnan(sizes[1]) else "constant"
        rows.append([_title(study, quantity), f"{sizes[0]:.4g}" if sizes[0] else steady])
        for rmse in (runs.rmse(quantity) for runs in evidence):
            shares = ("n/a" if np.isnan(share) else percent(share) for share in ratio(rmse, sizes))
            rows[-1] += ["n/a" if np.isnan(rmse) else f"{rmse:.3g}", *shares]
    text = (
        "The spread is the standard deviation over the training runs, in the output's unit, and "
        "the size is the root mean square. The validated error is that expected of new runs like "
        "the training ones, and may differ from that of the few that are plotted."
    )
    if emulator.submodels[0].decoder.codec.matrix is not None:
        share = percent(emulator.relative_error)
        text += f" In the inner product of the fit, the validated error is {share} of the spread."
    if len(chosen) < len(study.quantities):
        text += f" The table has the hardest {len(chosen)} of {len(study.quantities)} outputs."
    if not study.compares_runs:
        return [Passage(text=text, titles=titles, rows=rows)]
    if len(study.hardest(SHOWN + 1)) > SHOWN:
        text += f" Plots and coverage are of the hardest {SHOWN}."
    parts = ((each.decoder.codec.left_out, each.validation.relative) for each in emulator.submodels)
    dropped = [share for share, error in parts if share > max(0.1 * error**2, 1e-10)]
    if dropped and not study.tested:
        text += (
            f" The runs kept for the plots lack {percent(max(dropped) ** 0.5)} of the spread, so"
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
    return [Passage(text=text, titles=titles, rows=rows, pictures=pictures)]


def _intervals(study: Study) -> list[Passage]:
    if study.emulator.is_basis_only:
        return []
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
    if not study.compares_runs:
        return []
    runs, codec = study.runs, study.emulator.inputs
    inputs = np.sort(study.sensitivity(study.hardest(1)[0]).inputs[:INPUTS_OF_A_RUN])
    rows = []
    for run in runs.worst(WORST_RUNS):
        quantity, column = runs.largest_miss(run)
        values = (f"{each[run, 0]:.5g}" for each in runs.values(np.array([column])))
        given = (_value(runs.table[run, i], codec.categories[i]) for i in inputs)
        error, place = (
            percent(runs.relative_errors[run]),
            column_name(study.emulator, quantity, column),
        )
        rows.append([str(runs.numbers[run]), *given, error, place, *values])
    titles = [
        "Row",
        *(codec.names[i] for i in inputs),
        "Error",
        "Largest miss",
        "True",
        "Predicted",
    ]
    in_file = "example_rows" in study.emulator.attachments and not study.tested
    text = f"The {runs.kind} runs of largest RMS error in any output, as a share of its spread."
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
    if study.emulator.is_basis_only:
        return []
    text = (
        "Bars are Sobol indices: the variance due to an input alone (dark), and with its "
        "interactions (pale). A line bounds the latter, given the model's error. Curves are the "
        "mean effect of the leading inputs. All inputs are "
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
        if (
            len(study.shown) > 1 or not study.compares_runs
        ):  # that of a lone field stands beside its error
            drawings["Error"] = partial(plots.error_map, study)
        for number in range(1, len(study.components(quantity).shares) + 1):
            drawings[f"Mode {number}"] = partial(plots.mode, study, number)
        width = 1 / 2 if len(drawings) in (2, 4) else 1 / 3
        pictures = [
            picture(f"{about}: {quantity.name}", partial(draw, quantity.name), width=width)
            for about, draw in drawings.items()
        ]
        parts.append(Passage(heading=_title(study, quantity), pictures=pictures))
    text = "Modes are the principal components of the runs: the main patterns by which they differ."
    return [Passage(text=text), *parts] if parts else []


def _ranges(study: Study) -> list[Passage]:
    codec = study.emulator.inputs
    chosen = np.arange(min(len(codec.names), MOST_ROWS))
    text = "Outside these ranges the model extrapolates, and none of the figures above hold."
    if study.is_validated and study.shown:
        text += f" {untested_warning(study.emulator) or 'The runs test most of this box.'}"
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
    trees: dict[str, Picture] = {}
    grids: dict[str, Picture] = {}
    for name in (quantity.name for quantity in study.shown):
        nodes, whose = largest_part(study, name, "nodes")
        if len(nodes) > 1 and whose not in trees:
            height = min(1.6 + 0.2 * max(node["depth"] for node in nodes), 5)
            draw = partial(plots.tree, study, name)
            trees[whose] = picture(f"The tree{whose}", draw, width=1, height=height)
        indices, whose = largest_part(study, name, "indices")
        if len(indices) > 1 and whose not in grids:
            height = 1.6 + 0.2 * min(len(indices), MOST_INDICES)
            draw = partial(plots.index_set, study, name)
            grids[whose] = picture(f"Index set{whose}", draw, width=0.5, height=height)
    texts = (
        "The runs are split among local models. Each split names the input that it weighs most.",
        "Each row is a term of the sparse grid. Joined dots are inputs that interact; the "
        "number is the level of detail, with 0 a straight line.",
    )
    drawn = zip(texts, (trees, grids), strict=True)
    parts = [Passage(text=text, pictures=list(each.values())) for text, each in drawn if each]
    lines = list(islice(description_lines(study.emulator.describe()), MOST_LINES + 1))
    account = lines[:MOST_LINES] + ["..."] * (len(lines) > MOST_LINES)
    return [*parts, Passage(account=account)] if lines else parts


def _each(study: Study, plot: Draw, about: str) -> list[Picture]:
    width = 1 / 2 if len(study.shown) in (1, 2, 4) else 1 / 3
    return [
        picture(f"{about}: {q.name}", partial(plot, study, q.name), width=width, height=3.0)
        for q in study.shown
    ]


def _title(study: Study, quantity: Quantity) -> str:
    kind, shape = (
        "complex " * is_complex(study.emulator, quantity),
        " × ".join(map(str, quantity.shape)),
    )
    return f"{quantity.name} ({shape} {kind}values)" if quantity.size > 1 else quantity.name


def _value(number: float, labels: tuple[str, ...] | None) -> str:
    return labels[int(number)] if labels else f"{number:.5g}"
