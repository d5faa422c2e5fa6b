"""Models of format version 1, which had one model and one linear basis for all outputs."""

import math
from typing import Any

import numpy as np

from surrogate.emulator.submodel import Submodel
from surrogate.encoding.decoder import Decoder
from surrogate.encoding.division import by_names
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.outputs import OutputLayout, Quantity, flat_columns
from surrogate.storage.flatten import retire
from surrogate.validation.region import Region
from surrogate.validation.validation import Validation

for gone in ("outputs", "validation"):
    retire(gone, lambda fields: (fields,))  # the emulator's migration takes them apart


def into_submodel(fields: dict[str, Any]) -> dict[str, Any]:
    """The migration of a `core.emulator`."""
    (outputs,), (errors,) = fields["outputs"], fields["validation"]
    inputs, attachments = fields["inputs"], fields["attachments"]
    shape, is_complex, names = (outputs.pop(key) for key in ("shape", "is_complex", "names"))
    codec = ModalCodec(std=outputs.pop("spread"), **outputs)
    if len(codec.mean) != math.prod(shape) * (1 + is_complex):
        raise ValueError("its arrays disagree on the number of outputs")

    found = list(by_names(names, shape))
    if "fields" in attachments:
        found = [
            (f["name"], f["shape"], f["start"] + np.arange(math.prod(f["shape"])))
            for f in attachments["fields"]
        ]
    quantities = (Quantity(name, own, flat_columns(at, is_complex)) for name, own, at in found)
    calibration, examples = errors["calibration"], errors["examples"]
    region = Region.fit(inputs, examples.table[: examples.random], calibration.runs)
    learned = errors["relative"] <= 0.97
    validation = Validation(
        errors["rmse"], errors["relative"], learned, False, calibration, region, examples
    )
    columns, model = np.arange(len(codec.mean)), fields["model"]
    only = Submodel("y", columns, inputs, Decoder(codec), codec.mean, codec.std, validation, model)
    return {
        "inputs": inputs,
        "outputs": OutputLayout(
            shape, is_complex, names, tuple(quantities), "fields" in attachments
        ),
        "submodels": (only,),
        "rows": errors["rows"],
        "attachments": attachments,
    }
