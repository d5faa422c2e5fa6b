"""The end of the report: where the model applies, how it was made, and its anatomy."""

from functools import partial
from itertools import islice

from surrogate import plots
from surrogate.analysis.study import Study
from surrogate.core.wording import counted, listed
from surrogate.emulator.summary import description_lines, untested_warning
from surrogate.plots.structure import MOST_INDICES, largest_part
from surrogate.report.contours import MOST_FIELDS
from surrogate.report.markup import Passage, Picture, picture
from surrogate.report.wording import MOST_ROWS, POD_MODES, figure, title

MOST_LINES = 150


def ranges(study: Study) -> list[Passage]:
    codec = study.emulator.inputs
    chosen = study.leading_inputs(MOST_ROWS // (1 + (len(codec.names) > MOST_ROWS)))
    text = "Outside these ranges the model extrapolates, and none of the figures above hold."
    if study.is_validated and study.shown:
        text += f" {untested_warning(study.emulator) or 'The runs test most of this box.'}"
    if len(codec.names) > MOST_ROWS:
        text += f" Listed: the leading {len(chosen)} of {counted(len(codec.names), 'input')}."
    rows = [
        [
            study.labelled(codec.names[i]),
            listed(labels, 8)
            if labels
            else f"{figure(codec.low[i], 5)} to {figure(codec.high[i], 5)}",
        ]
        for i in chosen
        for labels in [codec.categories[i]]
    ]
    constants = study.emulator.attachments.get("constants", {})
    rows += [[name, f"always {value}"] for name, value in islice(constants.items(), MOST_ROWS)]
    return [Passage(text=text, titles=["Input", "Training range"], rows=rows)]


def origin(study: Study) -> list[Passage]:
    passages = []
    if command := study.record.get("command"):
        passages.append(
            Passage(text=f"On {study.record['date']}, by this command:", command=command)
        )
    if derived := study.emulator.derived:
        rows = [[each.name, each.formula_text] for each in derived]
        text = "These outputs are not fitted, but worked out from the predictions of the others."
        passages.append(Passage(text=text, titles=["Output", "Derived as"], rows=rows))
    return passages


def anatomy(study: Study) -> list[Passage]:
    text = "This part is for those who maintain the model."
    return [
        Passage(text=text),
        *(_pod_modes(study) if study.is_validated else ()),
        *_structure(study),
    ]


def _pod_modes(study: Study) -> list[Passage]:
    """Fields on meshes of their own have none."""
    fields = [
        each
        for each in study.shown
        if each.size > 1
        and not (study.is_remeshed(each) or each.name in study.emulator.definitions)
    ]
    parts = []
    for quantity in fields[:MOST_FIELDS]:
        drawings = {"Mean": partial(plots.mode, study, 0)}
        if len(study.shown) > 1 or not study.compares_runs:  # else it stands beside the errors
            drawings["Error"] = partial(plots.error_map, study)
        for number in range(1, len(study.components(quantity).shares) + 1):
            drawings[f"Mode {number}"] = partial(plots.mode, study, number)
        width = 1 / 2 if len(drawings) in (2, 4) else 1 / 3
        pictures = [
            picture(
                f"{about}: {quantity.name}", partial(draw, quantity.name), width=width, height=2.2
            )
            for about, draw in drawings.items()
        ]
        parts.append(Passage(heading=title(study, quantity), pictures=pictures))
    return [Passage(text=POD_MODES), *parts] if parts else []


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
