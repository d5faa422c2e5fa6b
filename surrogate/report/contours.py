"""The solver's fields beside the model's, for a typical and the worst run."""

from functools import partial

import attrs
import numpy as np

from surrogate import plots
from surrogate.analysis.run_field import RunField
from surrogate.analysis.study import Study
from surrogate.core.wording import listed
from surrogate.encoding.outputs import Quantity
from surrogate.files.meshes import POINTS
from surrogate.plots.fields import VIEWS, canvas_of
from surrogate.report import wording
from surrogate.report.markup import Passage, Picture, picture

MOST_FIELDS = 3
NAMED_INPUTS = 8
WIDTH = 4.1  # inches of a panel, without its colour bar


def drawn_fields(study: Study) -> list[Quantity]:
    """Derived ones first, in place of their sources: a von Mises stress says more than a tensor."""
    emulator = study.emulator
    fields = [each for each in study.hardest(len(study.quantities)) if each.size > 1]
    derived = [each for each in fields if each.name in emulator.definitions]
    left_out = {POINTS, *emulator.definitions, *(emulator.field_of(each.name) for each in derived)}
    others = [each for each in fields if each.name not in left_out]
    others.sort(key=study.runs.relative_rmse, reverse=True)
    return [*derived, *others][:MOST_FIELDS]


def contours(study: Study) -> list[Passage]:
    if not study.compares_runs or not (quantities := drawn_fields(study)):
        return []
    text = (
        f"Two {study.runs.kind} runs, which the model had not seen: a typical one, with the median "
        "error, and the one with the largest error anywhere. The difference has a scale of its own."
    )
    passages = [Passage(text=text, notes=wording.half_trained(study, quantities))]
    for quantity in quantities:
        fields = study.telling_fields(quantity)
        pictures = [_picture(study, quantity, run, field) for run, field in fields.items()]
        heading = study.labelled(quantity.name) + wording.star(study, quantity)
        passages.append(Passage(heading=heading, pictures=pictures))
    return passages


def _picture(study: Study, quantity: Quantity, run: str, field: RunField) -> Picture:
    canvas, views, height = canvas_of(field), list(VIEWS), 2.0
    if canvas.surface:
        height = 0.4 + float(np.clip(WIDTH * canvas.aspect, 0.9, 2.3))
    elif canvas.reduce(field.true)[0].ndim == 1:
        views.remove("prediction")  # it is drawn over the solver's curve
    panels = [partial(plots.contours, study, quantity.name, run, view) for view in views]
    about = f"The {run} run: {quantity.name}"
    drawn = picture(about, *panels, width=0.5, height=height * len(views), stacked=True)
    return attrs.evolve(drawn, caption=_caption(study, quantity, field))


def _caption(study: Study, quantity: Quantity, field: RunField) -> str:
    codec, miss = study.emulator.inputs, field.largest_miss()
    inputs = (
        f"{name} = {labels[int(x)] if labels else wording.figure(x, 4)} {study.unit(name)}".strip()
        for name, labels, x in zip(codec.names, codec.categories, field.inputs, strict=True)
    )
    given = listed(map(wording.unbroken, inputs), NAMED_INPUTS)
    run = f"{study.row.title()} {field.number}: {given}"
    error = wording.unbroken(wording.amount(study, quantity, miss.error))
    share = wording.share(miss.error, miss.peak)
    return f"{run}. The largest error, in {wording.place(miss)}, is {error}: {share} of the peak."
