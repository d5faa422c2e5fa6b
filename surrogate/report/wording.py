"""Outputs, amounts and places, as the report writes them."""

from collections.abc import Iterable

import numpy as np

from surrogate.analysis.quantities import is_complex
from surrogate.analysis.run_field import Miss
from surrogate.analysis.study import Study
from surrogate.core.wording import listed
from surrogate.encoding.outputs import Quantity
from surrogate.plots.style import percent

MOST_ROWS = 30  # of a table
POD_MODES = (
    "POD modes are the main patterns by which a field differs from run to run: its principal "
    "components. They are not vibration modes, and have no frequencies."
)
OF_THE_PEAK = "The largest error in a field or a curve is set against its peak in that run."


def half_trained(study: Study, quantities: Iterable[Quantity]) -> list[str]:
    """The note for those of them, if any, whose held-out runs do not show the final model."""
    names = [each.name for each in quantities if study.is_half_trained(each)]
    note = (
        f"* The runs shown for {listed(names)} were predicted when the neural networks were half "
        "trained, since after that they learn from every run. The final model is closer, often "
        "by several times, and the typical error allows for that. Test runs would show it."
    )
    return [note] * bool(names)


def star(study: Study, quantity: Quantity) -> str:
    return "*" * study.is_half_trained(quantity)


def unbroken(text: str) -> str:
    """For a name with its value or its unit."""
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def tabulated(study: Study) -> list[Quantity]:
    return study.quantities if len(study.quantities) <= MOST_ROWS else study.hardest(MOST_ROWS)


def title(study: Study, quantity: Quantity) -> str:
    """With its unit and its size."""
    name, kind = study.labelled(quantity.name), "complex " * is_complex(study.emulator, quantity)
    if study.is_remeshed(quantity):
        return f"{name} (on each run's mesh)"
    shape = " × ".join(map(str, quantity.shape))
    return f"{name} ({shape} {kind}values)" if quantity.size > 1 else name


def figure(value: float, digits: int = 3) -> str:
    """1,230 rather than 1.23e+03."""
    if np.isnan(value):
        return "n/a"
    text = f"{value:.{digits}g}"
    return f"{float(text):,.0f}" if "e+" in text and abs(value) < 1e7 else text


def amount(study: Study, quantity: Quantity, value: float) -> str:
    return f"{figure(value)} {study.unit(quantity.name)}".strip()


def share(part: float, whole: float) -> str:
    if not (whole > 0 and part >= 0):
        return "n/a"
    return percent(part / whole) if part < 10 * whole else "over 1000%"


def place(miss: Miss) -> str:
    """Such as S[0] at (40.1, 9.3, 0). Rounding beside the largest coordinate is shown as 0."""
    if miss.position is None:
        return miss.name
    position = np.where(
        np.abs(miss.position) > 1e-9 * np.abs(miss.position).max(), miss.position, 0
    )
    text = ", ".join(f"{each:.4g}" for each in position)
    return f"{miss.name} at ({text})" if len(position) > 1 else f"{miss.name} at {text}"
