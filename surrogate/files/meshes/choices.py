"""Which time steps and which arrays of a file the user means."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from surrogate.core.wording import counted, listed
from surrogate.files.meshes.frames import Frame, Label, MeshError, matches, offer
from surrogate.files.meshes.mesh import POINTS, Mesh
from surrogate.files.table import warn


def parse_step(step: int | str) -> int | float | None:
    """An int for a step's number, a float for a time, and None for all steps."""
    text = str(step).strip().lower()
    try:
        if text.startswith("t="):
            return float(text[2:])
        return None if text == "all" else int({"first": "0", "last": "-1"}.get(text, text))
    except ValueError:
        raise ValueError(
            f"Got the step '{step}'. Give first, last, all, a number from 0, or a time like t=0.5."
        ) from None


def choose_steps(times: Sequence[float], step: int | float | None) -> Sequence[int]:
    count = len(times) or 1
    if step is None:
        return range(count)
    if isinstance(step, int):
        if not -count <= step < count:
            raise MeshError(f"it has {counted(count, 'step')}, from 0, so no step {step}")
        return [step % count]
    distances = np.abs(np.subtract(times, step))
    if not times or not distances.min() <= 1e-6 * abs(step):  # times may be in single precision
        known = listed(f"{time:.7g}" for time in times) or "none"
        raise MeshError(f"it has no step at t={step:g}. Its times: {known}")
    return [int(np.flatnonzero(distances == distances.min())[-1])]  # steps may share a time


def choose_fields(frame: Frame, requests: Sequence[str]) -> dict[str, Label]:
    """By the fields' names, which say the location only where two would else be alike."""
    if not requests and len(names := {label.name for label in frame.arrays}) != 1:
        raise MeshError(f"say with --field which data to take. {offer(frame.arrays)}")
    labels = dict.fromkeys(find_field(frame, request) for request in requests or names)
    uses = Counter(label.name for label in labels)
    return {label.name if uses[label.name] == 1 else str(label): label for label in labels}


def find_field(frame: Frame, request: str) -> Label:
    found = matches(request, frame.arrays) or matches(request, frame.components)
    if not found:
        raise MeshError(f"it has no field '{request}'. {offer(frame.arrays)}")
    if len({label.location for label in found}) > 1:
        warn(
            f"'{request}' is both point and cell data, and the point data are taken. Choose with "
            f"{found[0]} or {found[-1]}."
        )
    return found[0]


def field_requests(mesh: Mesh) -> list[str]:
    """What to ask another file for, to get the fields of this mesh."""
    own = mesh.locations.items()
    return [f"{location}:{plain_name(name, location)}" for name, location in own if name != POINTS]


def plain_name(name: str, location: str) -> str:
    """T for a field that is named T or cell:T."""
    return name.removeprefix(f"{location}:")
