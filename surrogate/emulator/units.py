"""The units of a model's inputs and outputs. They are only shown, never converted."""

from collections.abc import Mapping

from surrogate.emulator.definitions import names_in
from surrogate.emulator.emulator import Emulator


def unit_of(emulator: Emulator, name: str, given: Mapping[str, str]) -> str:
    """As `given`, or else as saved with the model. A shipped formula keeps that of its source."""
    units = {**emulator.attachments.get("study", {}).get("units", {}), **given}
    text = emulator.definitions.get(name)
    sources = names_in(text) if isinstance(text, str) else ()
    inherited = {unit_of(emulator, source, given) for source in sources}
    return str(units.get(name) or (inherited.pop() if len(inherited) == 1 else ""))
