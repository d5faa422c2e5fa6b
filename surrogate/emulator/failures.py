"""What a model keeps of where its runs failed, as plain data among its attachments."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.emulator import Emulator
from surrogate.validation.examples import RANDOM

WHOLE_RUN = ""  # in place of a submodel's name
FEWEST_KEPT = 10


def note_failures(emulator: Emulator, table: Array, name: str = WHOLE_RUN) -> None:
    """Keep the inputs of runs that gave no usable value to the submodel of that name.

    Of many runs a model keeps only some as examples, so failed ones are thinned at that rate.
    """
    table = table[np.isfinite(table).all(axis=1)]
    if len(table):
        count = math.ceil(len(table) * min(RANDOM / max(emulator.rows - len(table), 1), 1))
        kept = np.random.default_rng(0).permutation(table)[: np.clip(count, FEWEST_KEPT, RANDOM)]
        emulator.attachments.setdefault("failed", {})[name] = kept


def failures(emulator: Emulator, names: set[str]) -> Array:
    """(k, d): the kept runs that failed wholly, or for one of these submodels."""
    noted = emulator.attachments.get("failed", {})
    tables = [table for name, table in noted.items() if name == WHOLE_RUN or name in names]
    return np.unique(np.vstack([np.empty((0, len(emulator.inputs.names))), *tables]), axis=0)
