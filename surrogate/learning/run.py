"""The record of one call of the solver."""

import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, pairwise
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.migrations import added
from surrogate.encoding.columns import as_array
from surrogate.encoding.snapshots import blanked
from surrogate.files.cells import key, spelled
from surrogate.files.derivatives import identify, stacked
from surrogate.files.meshes.mesh import Mesh
from surrogate.storage.flatten import stored_as

Fields: TypeAlias = dict[str, tuple[int, ...]]
"""The shape of each named output. If there are several, y holds them flat, side by side."""


class RunFailedError(Exception):
    """A failure whose message says it all, with no traceback worth showing."""


@stored_as(
    "run", added(points=None), added(mesh=None, time=None, is_unread=False), added(gradients=None)
)
@final
@attrs.frozen(eq=False)
class Run:
    """One call of the solver. It has either `y` or the `reason` why not."""

    number: int | None  # counts from 1; None for a run that the user gave
    x: Array  # (d,)
    y: NDArray[Any] | None = None
    reason: str | None = None
    seconds: float = 0.0
    traceback: str = attrs.field(default="", repr=False)
    fields: Fields = attrs.field(factory=dict, repr=False)
    points: Array | None = attrs.field(default=None, repr=False)  # of its curves, along an `axis`
    mesh: Mesh | None = attrs.field(default=None, repr=False)  # of its fields
    time: float | None = attrs.field(default=None, repr=False)  # of those, if it had several
    is_unread: bool = attrs.field(default=False, repr=False)  # failed after its program ended well
    # (size, d) for each output that has them, by its name; that of an unnamed y is "".
    gradients: dict[str, NDArray[Any]] | None = attrs.field(default=None, repr=False)

    @classmethod
    def attempt(cls, number: int | None, x: Array, solver: Callable[[Array], Any]) -> Self:
        """Call the solver. Only Ctrl-C gets through."""
        began = time.perf_counter()
        try:
            result, slopes = _split(solver(x.copy()))
            y, fields = _outputs(result)
            gradients = None if slopes is None else _gradients(slopes, y, fields, len(x))
        except RunFailedError as error:
            return cls(number, x, None, str(error), time.perf_counter() - began)
        except (Exception, SystemExit) as error:
            reason, seconds = f"{type(error).__name__}: {error}", time.perf_counter() - began
            return cls(number, x, None, reason, seconds, traceback.format_exc())
        seconds = time.perf_counter() - began
        return cls(number, x, y, None, seconds, fields=fields, gradients=gradients).screened()

    def screened(self, marks: Sequence[float] = ()) -> Self:
        """With NaN in place of the marks of failure. It has failed if no value is left."""
        if self.y is None:
            return self
        if np.isfinite(y := blanked(self.y, marks)).any():
            return attrs.evolve(self, y=y)
        first = self.y.flat[0]
        value = "NaN" if np.isnan(first) else "infinity" if np.isinf(first) else f"{first:g}"
        verb = "was given with" if self.number is None else "returned"
        return attrs.evolve(self, y=None, reason=f"it {verb} {value}", fields={})

    def along(self, axis: str | None) -> Self:
        """With the output of that name as the `points` of the others that are as long."""
        if axis is None or self.y is None or self.points is not None:
            return self
        parts = self.outputs
        points = parts.pop(spelled(axis, parts) or "", None)
        if points is None or points.shape not in {y.shape[:1] for y in parts.values() if y.ndim}:
            reason = f"it gave no curve along '{axis}'. Its outputs have the shapes {self.fields}"
            return attrs.evolve(self, y=None, reason=reason, fields={})
        return self.giving(parts, points=np.asarray(points.real, dtype=float))

    def differentiated(self, requests: Sequence[str], inputs: Sequence[str]) -> Self:
        """With the outputs of those names or patterns as the `gradients` of the others."""
        if not requests or self.y is None or self.gradients is not None:
            return self
        parts = self.outputs
        names = [name for name in parts if any(fnmatchcase(key(name), key(r)) for r in requests)]
        slopes = {name: parts.pop(name) for name in names}
        if not (slopes and parts):
            return self
        shapes, own = ({n: y.shape for n, y in each.items()} for each in (parts, slopes))
        found = {to: slopes[name][None] for name, to in identify(own, shapes, inputs).items()}
        gradients = {name: each[0] for name, each in stacked(found, shapes, inputs).items()}
        return self.giving(parts, gradients=gradients)

    @property
    def outputs(self) -> dict[str, NDArray[Any]]:
        """By name, each in its own shape; empty if they have no names."""
        flat, at = np.ravel([] if self.y is None else self.y), places(self.fields)
        return {n: flat[at[n].start : at[n].stop].reshape(self.fields[n]) for n in at}

    def giving(self, outputs: Mapping[str, Any], **changes: Any) -> Self:
        """The same run with other outputs."""
        y, fields = _outputs(outputs)
        return attrs.evolve(self, y=y, fields=fields, **changes)


def by_name(data: Any) -> Any:
    """A Series whose labels are all text as a dict, and anything else as it is."""
    if getattr(data, "ndim", None) == 1 and hasattr(data, "items"):
        named = dict(data.items())
        if len(named) == len(data) and all(isinstance(name, str) for name in named):
            return named
    return data


def places(fields: Fields) -> dict[str, range]:
    """Where each output stands in a flat y."""
    ends = pairwise(accumulate(map(math.prod, fields.values()), initial=0))
    return {name: range(*pair) for name, pair in zip(fields, ends, strict=True)}


def _split(result: Any) -> tuple[Any, Any]:
    """A solver's outputs and their gradients, which it gives as a pair with one axis more."""
    if isinstance(result, tuple) and len(result) == 2:
        y, slopes = by_name(result[0]), result[1]
        if isinstance(y, Mapping) or np.ndim(slopes) == np.ndim(y) + 1:
            return y, slopes
    return by_name(result), None


def _gradients(given: Any, y: NDArray[Any], fields: Fields, inputs: int) -> dict[str, NDArray[Any]]:
    shapes = fields or {"": y.shape}
    if not isinstance(given, Mapping):
        if len(shapes) > 1:
            raise RunFailedError("its outputs are a dict, but their gradients are not")
        given = {next(iter(shapes)): given}
    gradients = {str(name): _values(each) for name, each in given.items() if each is not None}
    for name, each in gradients.items():
        if name not in shapes:
            raise RunFailedError(f"it returned gradients of '{name}', which is not an output")
        if each.shape != (shape := (*shapes[name], inputs)):
            raise RunFailedError(f"it returned gradients of shape {each.shape}, and not {shape}")
    return {name: each.reshape(-1, inputs) for name, each in gradients.items()}


def _outputs(result: Any) -> tuple[NDArray[Any], Fields]:
    """A copy of what the solver returned, since it may use the same array again."""
    if isinstance(result, Mapping) and result:
        parts = {str(k): _values(np.nan if v is None else v) for k, v in result.items()}
        arrays = list(parts.values())
        y = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)
        return y, {name: part.shape for name, part in parts.items()}
    return _values(result), {}


def _values(result: Any) -> NDArray[Any]:
    if result is None:
        raise RunFailedError("it returned None")
    y = np.array(as_array(result, "The solver's result"))
    if not y.size:
        raise RunFailedError("it returned no values")
    return y
