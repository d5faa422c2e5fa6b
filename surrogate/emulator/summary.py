"""A fitted model in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Description
from surrogate.core.wording import listed
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.part import Part
from surrogate.encoding.outputs import Quantity
from surrogate.validation.validation import Validation

MOST_LISTED = 30  # quantities, each with an error of its own
MUCH_OF_THE_BOX = 1 / 3
ROUGH_RUNS = 20
SUGGESTED_VALUES = 6  # in all the runs that a warning spells out


class _Survey(NamedTuple):
    validation: Validation
    probes: Array  # (k, d): inputs in its box that a user may ask for
    share: float  # of those, that are untested


def summarize(emulator: Emulator) -> str:
    """The data, the model that was chosen, and last its validated error."""
    model = description_lines(emulator.describe())
    return "\n".join([*data_lines(emulator), *model, *error_lines(emulator)])


def description_lines(description: Description) -> Iterator[str]:
    """Its own lines, then those of its parts, indented."""
    yield from description["lines"]
    indent = "  " if description["lines"] else ""
    for part in description["parts"]:
        yield from (indent + line for line in description_lines(part))


def data_lines(emulator: Emulator) -> list[str]:
    inputs, outputs = emulator.inputs, emulator.outputs
    size = " x ".join(map(str, outputs.shape)) or "1"
    return [
        f"Fitted on {emulator.rows} rows",
        f"Inputs ({len(inputs.names)}): {listed(inputs.names)}",
        f"{'Complex outputs' if outputs.is_complex else 'Outputs'} ({size}): "
        + listed(quantity.name for quantity in outputs.quantities),
    ]


def error_lines(emulator: Emulator) -> list[str]:
    """Where the stated error holds, and that of each quantity in the user's units."""
    if not emulator.highest_coverage:
        return ["Validated error: unknown, since one run cannot be held out. Add runs."]
    lines, first = list(caveats(emulator)), emulator.submodels[0]
    kind = "projection " * first.validation.projects
    if first.decoder.codec.matrix is not None:
        share = _percent(emulator.relative_error)
        lines.append(f"Validated {kind}error in the inner product: {share} of the std. dev.")
    quantities = emulator.outputs.quantities
    hardest = sorted(quantities, key=lambda each: -np.nan_to_num(relative_error(emulator, each)))
    for quantity in (each for each in quantities if each in hardest[:MOST_LISTED]):
        is_anonymous = quantity.name in ("y", "Y") and len(quantities) == 1
        name = "" if is_anonymous else f" of {quantity.name}"
        lines.append(f"Validated {kind}RMSE{name}: {_against(emulator, quantity)}")
    if len(quantities) > MOST_LISTED:
        lines.append(f"The other {len(quantities) - MOST_LISTED} outputs have smaller shares.")
    return lines


def relative_error(emulator: Emulator, quantity: Quantity) -> float:
    """Its stated RMSE over its standard deviation; 0 for a constant."""
    std = quantity.rms(emulator.std)
    return quantity.rms(emulator.rmse) / std if std else 0.0


def caveats(emulator: Emulator) -> Iterator[str]:
    """Sentences on what the model failed to learn, and on where its error does not hold."""
    failed = [each.name for each in emulator.submodels if not each.validation.learned]
    if failed and emulator.highest_coverage:
        of = f" of {listed(failed)}" if len(failed) < len(emulator.submodels) else ""
        yield f"The model learned nothing{of}: it does no better than the mean of the outputs."
    calibrations = (each.validation.calibration for each in emulator.submodels)
    if (runs := min((c.runs for c in calibrations if c.has_tail), default=ROUGH_RUNS)) < ROUGH_RUNS:
        from scipy.special import chdtri

        yield (
            f"The validated error rests on {runs} runs of the finest level, so the true one may be "
            f"{math.sqrt((runs - 1) / chdtri(runs - 1, 0.95)):.1f} times as large."
        )
    if survey := _least_tested(emulator):
        yield (
            f"The validated error holds only near the runs, which leave "
            f"{survey.share:.0%} of their box untested: {_causes(survey)}."
        )


def untested_warning(emulator: Emulator) -> str | None:
    """For runs that do not fill their box: why, and which would help."""
    if (survey := _least_tested(emulator)) is None:
        return None
    validation, probes, share = survey
    box, causes = validation.region.box, validation.causes(probes)
    named = [n for n, name in enumerate(box.names) if any(name in each for each in causes)]
    if validation.region.unseen or not named:
        named = list(range(len(box.names)))

    def setting(number: int, value: float) -> str:
        labels = box.categories[number]
        return f"{box.names[number]}={labels[int(value)] if labels else format(value, '.4g')}"

    runs = validation.region.suggestions(probes, min(SUGGESTED_VALUES // len(named), 3))
    examples = ", ".join(f"({listed(setting(n, run[n]) for n in named)})" for run in runs)
    return (
        f"The runs leave {share:.0%} of their box untested: {_causes(survey)}. Intervals are wider "
        f"there. To predict there, add runs such as {examples or 'a Latin hypercube'}."
    )


def _least_tested(emulator: Emulator) -> _Survey | None:
    study = emulator.attachments.get("bounds", {}).get("inputs", {})
    surveys = (_survey(each.validation, study) for each in emulator.submodels if each.std.any())
    lacking = (s for s in surveys if s.share > MUCH_OF_THE_BOX or s.validation.region.unseen)
    return max(lacking, key=lambda survey: survey.share, default=None)


def _survey(validation: Validation, study: Mapping[str, Any]) -> _Survey:
    """An input that the `study` declared as whole or listed is probed only at its levels."""
    region = validation.region
    probes = region.probes.copy()
    for name, labels, values in zip(region.box.names, region.box.categories, probes.T, strict=True):
        kind, *levels = study.get(name, ("",))
        if kind == "listed" and not labels:
            values[:] = np.take(levels, np.abs(values[:, None] - levels).argmin(axis=1))
        elif "int" in kind.split():
            values[:] = np.rint(values)
    share = float(validation.untested(probes).mean()) if region.aliases else 0.0
    return _Survey(validation, probes, share)


def _causes(survey: _Survey) -> str:
    causes = survey.validation.causes(survey.probes)
    alone = [names[0] for names in causes if len(names) == 1]
    together = [f"({listed(names, 4)})" for names in causes if len(names) > 1]
    phrases = [f"they have few or uneven values of {listed(alone, 4)}"] * bool(alone)
    phrases += [f"they do not vary {listed(together, 2)} independently"] * bool(together)
    if unseen := survey.validation.region.unseen:
        phrases.append(f"an output has no usable run with {listed(unseen)}")
    return ", and ".join(phrases) or "they do not vary the inputs independently"


def _unvalidated(emulator: Emulator) -> list[Part]:
    return [each for each in emulator.submodels if not each.validation.calibration.highest_coverage]


def _against(emulator: Emulator, quantity: Quantity) -> str:
    if any(np.isin(quantity.columns, each.columns).all() for each in _unvalidated(emulator)):
        return "unknown, since one run cannot be held out"
    error, std, mean = map(quantity.rms, (emulator.rmse, emulator.std, emulator.mean))
    if not std > 0:
        return "0 (constant)" if std == 0 else "unknown (missing in every run)"
    size = _percent(error / math.hypot(mean, std))
    return f"{error:.4g} ({_percent(error / std)} of its std. dev., {size} of its RMS)"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
