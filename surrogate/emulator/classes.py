"""A fitted classifier from end to end."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.fitted import Description, Gate
from surrogate.encoding.inputs import InputCodec
from surrogate.storage.flatten import stored_as


@stored_as("classifier")
@final
@attrs.frozen(eq=False)
class ClassGates:
    """A gate for each class against the rest. Of one or two classes, the first needs none."""

    inputs: InputCodec
    labels: tuple[Any, ...]  # sorted, as plain values
    dtype: str  # of the user's labels
    gates: tuple[Gate, ...]

    @classmethod
    def of(cls, inputs: InputCodec, classes: NDArray[Any], gates: Sequence[Gate]) -> Self:
        plain = classes.astype(np.int64) if classes.dtype.kind in "mM" else classes
        dtype = "U" if classes.dtype.kind == "U" else str(classes.dtype)
        return cls(inputs, tuple(plain.tolist()), dtype, tuple(gates))

    @cached_property
    def classes(self) -> NDArray[Any]:
        return np.array(self.labels, self.dtype)

    def log_odds(self, table: Array) -> Array:
        """(n, d) -> (n, classes)."""
        x = self.inputs.encode(table)
        columns = [gate.log_odds(x) for gate in self.gates] or [np.full(len(x), np.inf)]
        return np.column_stack([-columns[0], *columns] if len(self.labels) == 2 else columns)

    def log_probabilities(self, table: Array) -> Array:
        """(n, d) -> (n, classes): each class against the rest, scaled to sum to 1."""
        logs: Array = -np.logaddexp(0, -self.log_odds(table))
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        return logs

    def describe(self) -> Description:
        parts = [
            {
                "kind": "class",
                "lines": [f"Class {label} against the rest"],
                "parts": [gate.describe(self.inputs.column_names)],
            }
            for label, gate in zip(self.classes[-len(self.gates) :], self.gates, strict=False)
        ]
        lines = [f"Classes ({len(self.labels)}): {', '.join(map(str, self.classes))}"]
        return {"kind": "classifier", "lines": lines, "parts": parts}

    def check(self) -> None:
        """Raise if the parts do not fit together, as in a file that was tampered with."""
        z = self.log_odds(self.inputs.low[None])
        if z.shape != (1, *self.classes.shape) or np.isnan(z).any():
            raise ValueError("its gates do not fit its classes")
