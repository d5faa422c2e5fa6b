"""A fitted regression from end to end: encode, predict, decode. It needs no scikit-learn."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import FileFormatError
from surrogate.core.fitted import Description, Subspace
from surrogate.core.migrations import added
from surrogate.core.tracing import is_traced
from surrogate.emulator import (  # noqa: F401 (stored names)
    bases,
    classes,
    density,
    derived_outputs,
    deriving,
    format_1,
    narrowing,
    pointwise,
)
from surrogate.emulator.definitions import Definition
from surrogate.emulator.derived import Derived
from surrogate.emulator.part import Evaluated, Part
from surrogate.emulator.predictions import HeldOut, Predictions, side_by_side
from surrogate.emulator.streaming import predict_lazily
from surrogate.encoding.columns import as_array
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import ALL
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.placement import Placement
from surrogate.runtime import blocks
from surrogate.storage import hdf5
from surrogate.storage.flatten import stored_as


@stored_as("emulator", format_1.into_submodel, added(placements=()))
@final
@attrs.frozen(eq=False)
class Emulator:
    """What `Surrogate.fit` produces and `save` stores. `Surrogate` documents the methods.

    A *table* holds inputs as numbers, and a *flat* row holds all outputs as real numbers.
    """

    inputs: InputCodec
    outputs: OutputLayout
    submodels: tuple[Part, ...]  # each with a `model` of some outputs, and its `validation`
    rows: int  # that it was given
    attachments: dict[str, Any] = attrs.Factory(dict)  # plain data to keep with it, like a mesh
    placements: tuple[Placement, ...] = ()  # of the outputs for which it was given points
    base: "Emulator | None" = None  # the model as it was fitted, if this one has derived outputs

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved `Surrogate` without importing scikit-learn."""
        saved = read_model(path)
        if not isinstance(fitted := saved["fitted"], cls):
            raise FileFormatError(
                f"{path} holds a {saved['estimator']} model. Open it in Python with surrogate.load."
            )
        return fitted

    @cached_property
    def mean(self) -> Array:
        """(m,): of each flat output, over the runs."""
        return self._side_by_side(lambda each: each.mean)

    @cached_property
    def std(self) -> Array:
        """(m,): their standard deviations."""
        return self._side_by_side(lambda each: each.std)

    @cached_property
    def rmse(self) -> Array:
        """(m,): their stated errors."""
        return self._side_by_side(lambda each: each.validation.rmse)

    @property
    def relative_error(self) -> float:
        """The stated error over the standard deviation, of the submodel where that is greatest."""
        return max(each.validation.relative for each in self.submodels)

    @property
    def highest_coverage(self) -> float:
        """The most that the runs can vouch for in any output; 0 if nothing could be validated."""
        return max(each.validation.calibration.highest_coverage for each in self.submodels)

    @property
    def is_basis_only(self) -> bool:
        """Is the stated error that of a projection, since the model predicts no coordinates?"""
        return any(each.validation.projects for each in self.submodels)

    @property
    def underived(self) -> "Emulator":
        """With the fitted outputs alone. They come first in a flat row, and keep their places."""
        return self.base or self

    @property
    def derived(self) -> list[Derived]:
        return [each for each in self.submodels if isinstance(each, Derived)]

    @property
    def definitions(self) -> dict[str, Definition]:
        return {each.name: each.definition for each in self.derived}

    @property
    def meshless(self) -> "Emulator":
        """With no model, and so NaN, for the derived outputs that would need a new shape's mesh."""
        kept = (each for each in self.submodels if not getattr(each, "lacks_mesh", None))
        return attrs.evolve(self, submodels=tuple(kept))

    @cached_property
    def all_placements(self) -> dict[str, Placement]:
        """By name, with those of the derived fields."""
        return derived_outputs.placements(self.derived, self.placements)

    def field_of(self, name: str) -> str:
        """The fitted field on whose points a derived one sits. Any other name is returned."""
        return next((e.formula.field or name for e in self.derived if e.name == name), name)

    def derive(
        self,
        definitions: Mapping[str, Definition],
        statistics: Callable[[Derived], deriving.Statistics] | None = None,
    ) -> "Emulator":
        """With these derived outputs, and no others."""
        if not definitions:
            return self.underived
        base = self.underived
        parts = deriving.derived_parts(definitions, base, statistics or deriving.measured)
        outputs = deriving.extended_layout(base.outputs, parts)
        return attrs.evolve(base, outputs=outputs, submodels=(*base.submodels, *parts), base=base)

    def stored(self) -> "Emulator":
        """As a file holds it: derived outputs are text, with their stated errors."""
        kept = derived_outputs.as_text(self.derived)
        attachments = self.attachments | ({"derived": kept} if kept else {})
        return attrs.evolve(self.underived, attachments=attachments)

    def flatten(self, Y: Any) -> Array:
        """(n, m), from the true outputs of runs. Derived ones that `Y` lacks are worked out."""
        if self.base is None or getattr(Y, "shape", ())[1:] == self.outputs.shape:
            return self.outputs.flatten(Y)
        return self.completed(self.base.outputs.flatten(Y))

    def completed(self, fitted: Array) -> Array:
        """(n, m), from flat rows of the fitted outputs."""
        if self.base is None:
            return fitted
        return derived_outputs.completed(self.derived, fitted, self.outputs.size)

    def at(self, table: Array, n_jobs: int | None = -1) -> Predictions:
        """The predictions for a table, with their `values(columns)` and `interval(coverage)`."""
        found: dict[int, Evaluated] = {}
        for each in self.submodels:
            found[id(each)] = each.after(found, table, n_jobs)
        return Predictions(table, self.outputs.size, list(found.values()), [ALL] * len(found))

    def held_out(self) -> HeldOut:
        """The few hundred training rows that are kept, as they were predicted in validation."""
        examples = [each.validation.examples for each in self.submodels]
        numbers = np.concatenate([each.numbers for each in examples])
        fair = np.concatenate([each.numbers[: each.random] for each in examples])
        _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        order = np.lexsort([firsts, ~np.isin(numbers[firsts], fair)])
        rows = np.split(np.argsort(order)[inverse], np.cumsum(list(map(len, examples)))[:-1])
        table = np.vstack([each.table for each in examples])[firsts[order]]
        evaluations = [each.held_out() for each in self.submodels]
        predictions = Predictions(table, self.outputs.size, evaluations, rows)
        return HeldOut(numbers[firsts[order]], len(np.unique(fair)), predictions)

    def predict(self, X: Any, n_jobs: int | None = -1) -> Any:
        if type(X) is not np.ndarray and blocks.is_lazy(X):
            return predict_lazily(
                self._predict_table, self.inputs, self.outputs, as_array(X, "X"), n_jobs
            )
        return self._predict_table(self.inputs.table(X), n_jobs)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, n_jobs: int | None = -1
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        low, high = self.at(self.inputs.table(X), n_jobs).interval(coverage)
        return self.outputs.restore(low), self.outputs.restore(high)

    def sample(self, X: Any, count: int, seed: int = 0, n_jobs: int | None = -1) -> NDArray[Any]:
        if not isinstance(count, Integral) or count < 0:
            raise ValueError(f"Got count={count!r}. Give the number of draws, such as 100.")
        predictions = self.at(self.inputs.table(X), n_jobs).vouching(0.5)
        return self.outputs.restore(predictions.sample(count, seed))

    def gradient(self, X: Any, n_jobs: int | None = -1) -> NDArray[Any]:
        flat = self.flat_gradient(self.inputs.table(X), n_jobs)
        return np.moveaxis(self.outputs.restore(flat), 0, -1)

    def flat_predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        """(n, m)."""
        if self.base is not None and not is_traced(table):  # so that each source is evaluated once
            return self.at(table, n_jobs).values()
        return self._side_by_side(lambda each: each.predict(table, n_jobs))

    def flat_gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        """(d, n, m)."""
        return self._side_by_side(lambda each: each.gradient(table, n_jobs))

    def log_density(self, X: Any, Y: Any) -> Array:
        table, flat = self._paired(X, Y)
        total = np.zeros(len(table))
        for each in self.underived.submodels:
            y = flat[:, each.place]
            total += np.where(np.isnan(y).all(axis=1), 0, density.log_density(each, table, y))
        return total

    def locate(self, X: Any) -> Indices:
        """(n,): the number of the basis that each row selects."""
        return bases.locate(self.submodels, self.inputs.table(X))

    def subspace(self, number: int) -> Subspace:
        """One of the model's bases, in flat outputs."""
        return bases.subspace(self.submodels, number, self.outputs.size)

    def basis(self, x: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        if hasattr(x, "to_dict") and np.ndim(x) == 1:  # a row of a DataFrame
            x = x.to_dict()
        located = self.locate([x] if np.ndim(x) == 1 else x)
        if len(located) != 1:
            raise ValueError(f"basis takes the inputs of one run, and got {len(located)} rows.")
        lifted = self.subspace(int(located[0]))
        size = int(np.prod(self.outputs.shape))
        modes = self.outputs.restore(lifted.modes.T).reshape(lifted.modes.shape[1], size)
        return self.outputs.restore(lifted.mean).reshape(size), modes.T

    def project(self, X: Any, Y: Any) -> NDArray[Any]:
        return self.outputs.restore(self.project_flat(*self._paired(X, Y)))

    def project_flat(self, table: Array, flat: Array) -> Array:
        if self.base is not None:
            return self.completed(self.base.project_flat(table, flat))
        return self._side_by_side(lambda each: bases.project(each, table, flat[:, each.place]))

    def describe(self) -> Description:
        """The models' accounts of themselves, with the user's names for the inputs."""
        if len(self.submodels) == 1:
            return self.submodels[0].describe()
        parts = [
            {"kind": "submodel", "lines": [f"Model of {each.name}"], "parts": [each.describe()]}
            for each in self.submodels
        ]
        return {"kind": "submodels", "lines": [], "parts": parts}

    def check(self) -> None:
        """Raise if the parts do not fit together, as in a file that was tampered with."""
        self.inputs.check()
        self.outputs.check()
        for each in self.submodels:
            each.check()
        if max(each.columns[-1] for each in self.submodels) >= self.outputs.size:
            raise ValueError("its arrays disagree on the number of outputs")

    def _side_by_side(self, function: Callable[[Part], Array]) -> Array:
        parts = ((each.place, function(each)) for each in self.submodels)
        return side_by_side(parts, self.outputs.size)

    def _paired(self, X: Any, Y: Any) -> tuple[Array, Array]:
        table, flat = self.inputs.table(X), self.flatten(Y)
        if len(flat) != len(table):
            raise ValueError(f"X has {len(table)} rows, but Y has {len(flat)}. Give as many.")
        return table, flat

    def _predict_table(self, table: Array, n_jobs: int | None) -> NDArray[Any]:
        return self.outputs.restore(self.flat_predict(table, n_jobs))


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A model file: the `estimator`'s name, its `settings`, and what it `fitted`."""
    saved: dict[str, Any] = hdf5.read(path, "model")
    try:
        if set(saved) != {"estimator", "settings", "fitted"}:
            raise ValueError("it lacks a part")
        (fitted := saved["fitted"]).check()
        if isinstance(fitted, Emulator) and (kept := fitted.attachments.pop("derived", None)):
            texts = {name: str(text) for name, (text, _) in kept.items()}
            saved["fitted"] = fitted.derive(texts, lambda part: kept[part.name][1])
    except Exception as error:
        raise hdf5.damaged(path, error) from error
    return saved
