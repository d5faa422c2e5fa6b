"""Training rows with what the model made of each when it was held out."""

from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.encoding.decoder import NO_ATOM
from surrogate.storage.flatten import stored_as

RANDOM, WORST = 300, 10


def _without_atoms(fields: dict[str, Any]) -> dict[str, Any]:
    count = len(fields["numbers"])
    new = {"atoms": np.full(count, NO_ATOM), "log_odds": np.empty((count, 0))}
    return fields | new | {"runs": np.arange(count)}


@stored_as("examples", _without_atoms)
@final
@attrs.frozen(eq=False)
class Examples:
    """The first `random` rows are a fair sample. Any others were kept for being the worst."""

    numbers: Indices  # in the user's arrays
    table: Array  # (n, d)
    z: Array  # (n, r): the true outputs, encoded; at an atom, the regression's prediction
    residuals: Array  # (n, r), held out
    spread: Array  # (n,), held out
    atoms: Indices  # (n,): the atom that each row hit, or NO_ATOM
    log_odds: Array  # (n, atoms), held out
    runs: Indices  # (n,)
    random: int

    @classmethod
    def of(cls, fit: Fit, samples: Samples, numbers: Indices, table: Array) -> Self:
        """All the rows of a fit, none of them at an atom."""
        count, spread = len(samples), np.maximum(fit.held_out_spread(samples), 1e-60)
        plain = np.full(count, NO_ATOM), np.empty((count, 0))
        return cls(numbers, table, samples.y, fit.residuals, spread, *plain, samples.runs, count)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def predicted(self) -> Array:
        """(n, r), held out."""
        return self.z - self.residuals

    def take(self, rows: Any, random: int | None = None) -> Self:
        arrays = (_widest(array[rows]) for array in attrs.astuple(self, recurse=False)[:-1])
        taken = type(self)(*arrays, 0)  # type: ignore[call-arg]
        return attrs.evolve(taken, random=len(taken) if random is None else random)

    def few(self) -> Self:
        """Those that a model keeps."""
        worst = np.vecdot(self.residuals, self.residuals)[RANDOM:].argsort()[: -WORST - 1 : -1]
        random = min(len(self), RANDOM)
        return self.take(np.append(np.arange(random), RANDOM + worst), random)


def compact(examples: Examples) -> Examples:
    """In half the bytes, for keeping many. `take` gives rows in full precision again."""
    return attrs.evolve(
        examples,
        z=examples.z.astype(np.float32, copy=False),
        residuals=examples.residuals.astype(np.float32, copy=False),
        numbers=_narrowest(examples.numbers),
        atoms=_narrowest(examples.atoms),
        runs=_narrowest(examples.runs),
    )


def _narrowest(numbers: Indices) -> Indices:
    return numbers.astype(np.min_scalar_type(-1 - int(numbers.max(initial=0))), copy=False)


def _widest(array: Any) -> Any:
    return array.astype(np.intp if array.dtype.kind == "i" else float, copy=False)
