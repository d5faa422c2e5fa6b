"""What the report says, in order. Every part has a bound on its size."""

from functools import partial

import numpy as np

from surrogate import plots
from surrogate.analysis.highlights import least_accurate, most_missed
from surrogate.analysis.quantities import magnitude, spread
from surrogate.analysis.study import SHOWN, Study
from surrogate.core.wording import counted, listed
from surrogate.plots.style import percent
from surrogate.report import background
from surrogate.report.contours import contours
from surrogate.report.markup import Draw, Passage, Picture, picture
from surrogate.report.wording import (
    OF_THE_PEAK,
    POD_MODES,
    figure,
    half_trained,
    place,
    share,
    star,
    tabulated,
    title,
    unbroken,
)

WORST_RUNS = 8
INPUTS_OF_A_RUN = 4
MAIN_EFFECTS = 4


def purpose(study: Study) -> str:
    outputs = listed((unbroken(study.labelled(each.name)) for each in study.quantities), 8)
    inputs = listed((unbroken(study.labelled(name)) for name in study.emulator.inputs.names), 10)
    date = f" on {study.record['date']}" if "date" in study.record else ""
    rows = counted(study.emulator.rows, "run" if study.record.get("made_runs") else "row")
    return f"Predicts {outputs} from {inputs}. Fitted on {rows}{date}."


def body(study: Study) -> dict[str, list[Passage]]:
    findings = {
        "How close is it to the solver?": contours,
        "How large is the error?": _errors,
        "Where is it worst?": _worst_runs,
        "Do the intervals hold?": _intervals,
        "Which inputs matter?": _influence,
    }
    if not study.is_validated or not study.shown:
        findings = {}
    always = {
        "Where does it apply?": background.ranges,
        "How was it made?": background.origin,
        "What is inside?": background.anatomy,
    }
    return {question: section(study) for question, section in (findings | always).items()}


def _errors(study: Study) -> list[Passage]:
    emulator, evidence = study.emulator, [study.held_out, *filter(None, [study.tested])]
    error, titles = "projection " * emulator.is_basis_only + "RMSE", ["Output", "Std. dev."]
    for kind in ("Validated", "Test")[: len(evidence)]:
        titles += [f"{kind} {error}", "Of std. dev.", "Of value"]
    chosen, rows = tabulated(study), []
    for quantity in chosen:
        sizes = spread(emulator, quantity), magnitude(emulator, quantity)
        steady = "missing" if np.isnan(sizes[1]) else "constant"
        rows.append([title(study, quantity), figure(sizes[0], 4) if sizes[0] else steady])
        for rmse in (runs.rmse(quantity) for runs in evidence):
            rows[-1] += [figure(rmse), *(share(rmse, size) for size in sizes)]
    text = (
        "The typical error is the root mean square error (RMSE). Here it is also set against the "
        "standard deviation over the training runs: always predicting the mean would give 100%. "
        "The typical value is their root mean square. The validated error is what the model "
        "expects of new runs, and may differ from that of the few that are plotted."
    )
    if emulator.submodels[0].decoder.codec.matrix is not None:
        whole = percent(emulator.relative_error)
        text += f" In the fit's inner product, that error is {whole} of the standard deviation."
    if len(chosen) < len(study.quantities):
        text += f" The table has the hardest {len(chosen)} of {len(study.quantities)} outputs."
    if not study.compares_runs:
        return [Passage(text=text, titles=titles, rows=rows)]
    if len(study.hardest(SHOWN + 1)) > SHOWN:
        text += f" Plots and coverage are of the hardest {SHOWN}."
    parts = ((each.decoder.codec.left_out, each.validation.relative) for each in emulator.submodels)
    dropped = [part for part, error in parts if part > max(0.1 * error**2, 1e-10)]
    if dropped and not study.tested:
        text += (
            f" The runs kept for the plots lack {percent(max(dropped) ** 0.5)} of the standard"
            " deviation, so they look better than they are. The table is not affected."
        )
    if study.level:
        text += f" Orange points lie outside their {study.level:.0%} interval."
    pictures = _each(study, plots.predicted_vs_true, "Predicted against true")
    if len(pictures) == 1:
        residuals = partial(plots.predicted_vs_true, error=True)
        has_map = study.shown[0].size > 1 and not study.is_remeshed(study.shown[0])
        pictures += _each(study, plots.error_map if has_map else residuals, "Errors")
    if len(chosen) > SHOWN:
        height = min(0.6 + 0.18 * len(chosen), 4)
        pictures.append(picture("Errors", partial(plots.errors, study), width=1, height=height))
    notes = half_trained(study, study.shown)
    return [Passage(text=text, titles=titles, rows=rows, pictures=pictures, notes=notes)]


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
    inputs, rows = study.leading_inputs(INPUTS_OF_A_RUN), []
    for run in least_accurate(runs, WORST_RUNS):
        miss = study.miss(run, quantity := most_missed(runs, run))
        values = (
            f"{figure(y, 5)} {study.unit(quantity.name)}".strip()
            for y in (miss.true, miss.predicted)
        )
        given = (_value(runs.table[run, i], codec.categories[i]) for i in inputs)
        error = share(miss.error, miss.peak) + star(study, quantity)
        rows.append([str(runs.numbers[run]), *given, place(miss), *values, error])
    titles = [study.row.title(), *(study.labelled(codec.names[i]) for i in inputs)]
    titles += ["Largest miss", "Solver", "Predicted", "Error, of value"]
    in_file = "example_rows" in study.emulator.attachments and not study.tested
    text = f"The {runs.kind} runs of largest RMS error in any output, over its standard deviation."
    if study.row == "run":
        text += " Runs are numbered as in the study's log; any that it was given are 0."
    elif not study.tested:
        text += " Rows are those of the data file." if in_file else " Rows count from 0."
    text += " If they gather in one place, more runs there will help most."
    drawings: dict[str, Draw] = {
        "Errors of the runs": partial(plots.run_errors, study),
        "Where the worst runs lie": partial(plots.worst_runs, study),
    }
    pictures = [picture(about, draw, width=0.5) for about, draw in drawings.items()]
    notes = [OF_THE_PEAK] * any(each.size > 1 for each in study.quantities)
    notes += half_trained(study, study.quantities)
    return [Passage(text=text, titles=titles, rows=rows, notes=notes), Passage(pictures=pictures)]


def _influence(study: Study) -> list[Passage]:
    if study.emulator.is_basis_only:
        return []
    text = (
        "Bars are Sobol indices: the variance due to an input alone (dark), and with its "
        "interactions (pale). A line bounds the latter, given the model's error. Curves are the "
        "mean effect of the leading inputs. All inputs are "
        "taken as independent, and uniform over the training range."
    )
    remeshed = list(filter(study.is_remeshed, study.explained))
    if remeshed or any(each.size == 1 for each in study.explained):
        text += " A band holds 80% of the predictions as the other inputs vary."
    if remeshed:
        text += " A field whose mesh varies is taken at the places that all shapes share."
    if any(each.size > 1 and each not in remeshed for each in study.explained):
        text += f" A field is shown by the amplitudes of its leading POD modes. {POD_MODES}"
    if others := [each.name for each in study.shown if each not in study.explained]:
        text += f" Left out, since it would take a mesh of each shape: {listed(others)}."
    rows = []
    for quantity in study.explained:
        shares = study.sensitivity(quantity)
        leading = shares.inputs[: int(np.clip(np.sum(shares.total > 0.005), 1, MAIN_EFFECTS))]
        name, sized = quantity.name, partial(picture, height=2.3 if len(shares.inputs) < 8 else 2.9)
        effects = [partial(plots.main_effect, study, number, name) for number in leading.tolist()]
        bars = sized(f"Sobol indices: {name}", partial(plots.sobol, study, name), width=0.32)
        curves = sized(f"Main effects: {name}", *effects, width=min(0.34 * len(effects), 0.68))
        rows.append(Passage(pictures=[bars, curves]))
    return [Passage(text=text), *rows]


def _each(study: Study, plot: Draw, about: str) -> list[Picture]:
    width = 1 / 2 if len(study.shown) in (1, 2, 4) else 1 / 3
    return [
        picture(f"{about}: {q.name}", partial(plot, study, q.name), width=width, height=3.0)
        for q in study.shown
    ]


def _value(number: float, labels: tuple[str, ...] | None) -> str:
    return labels[int(number)] if labels else figure(number, 5)
