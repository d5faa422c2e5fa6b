"""The arguments of `Galerkin`, checked against the model. What is not supported is named here."""

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from scipy import sparse

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.recipes import as_local_model
from surrogate.reduction.elements import Elements
from surrogate.reduction.forms import Assembler, Form, Unknowns
from surrogate.reduction.runs import KeptRuns, as_given

ROUNDING = 1e-12


@final
@attrs.frozen(eq=False)
class Problem:
    runs: KeptRuns
    unknowns: Unknowns
    forms: Mapping[str, Form]  # the operator, any damping and mass, and the load
    elements: Elements | None
    stiffness: Any  # the sum of the operator's terms, with assemblers at the inputs of one run

    @classmethod
    def of(
        cls, model: Any, matrices: Mapping[str, Any], load: Any, nonlinear: Any, dirichlet: Any
    ) -> Self:
        emulator = _emulator(model)
        given = {name: each for name, each in matrices.items() if each is not None}
        if "operator" not in given and nonlinear is None:
            raise ValueError("Give an operator, or the forces of elements as `nonlinear`.")
        if "damping" in given and "mass" not in given:
            raise ValueError("damping needs a mass. For C u' + A u = f, give C as the mass.")
        samples = {name: _samples(emulator, each, name) for name, each in given.items()}
        first = next((term for terms in samples.values() for term in terms), None)
        shape = _state_shape(emulator, _size(first, nonlinear))
        runs = KeptRuns(emulator, math.prod(shape))
        unknowns = Unknowns.of(
            shape, _held(runs, "mass" in given) if dirichlet is None else dirichlet
        )
        if len(masked := unknowns.free[np.isnan(runs.mean[unknowns.free])]):
            raise ValueError(
                f"Unknown {masked[0]} is missing in every snapshot. Fill it in and fit again, or "
                "list it in `dirichlet`."
            )
        zero = sparse.csr_array((unknowns.size, unknowns.size))
        forms = {
            name: Form.of(zero if _is_zero(each) else each, name, unknowns.matrix, 2)
            for name, each in ({"operator": 0} | given).items()
        }
        forms["load"] = Form.of(load, "load", unknowns.vector)
        if "mass" in given:
            forms["load"].check_time_is_second()
        elements = None if nonlinear is None else Elements.of(nonlinear, unknowns.size)
        if elements is not None and emulator.outputs.is_complex:
            raise ValueError("Nonlinear problems that are complex are not supported.")
        matrices = {
            name: [unknowns.matrix(term, name) for term in terms] for name, terms in samples.items()
        }
        if elements is None:
            _note_saddle_point([term for terms in matrices.values() for term in terms], unknowns)
        return cls(runs, unknowns, forms, elements, sum(matrices.get("operator", []), zero))

    @cached_property
    def matrices(self) -> list[str]:
        """Those of u, u' and u'', as far as there are any."""
        return [name for name in self.forms if name != "load"]

    @cached_property
    def is_affine(self) -> bool:
        return self.elements is None and not any(form.assemblers for form in self.forms.values())

    def in_time(self, has_velocity: bool) -> list[str]:
        """The `matrices`, if they make an equation that can be stepped through time."""
        if "mass" not in self.forms:
            raise ValueError("simulate needs the mass matrix. Give Galerkin(..., mass=M).")
        if has_velocity and "damping" not in self.forms:
            raise ValueError(
                "velocity is for M u'' + C u' + A u = f, and without damping the equation is "
                "M u' + A u = f. For an undamped structure, give Galerkin(..., damping=0)."
            )
        for name in self.matrices[1:]:
            if self.forms[name].is_timed:
                raise ValueError(f"A {name} that changes in time is not supported.")
        return self.matrices


def is_automatic(model: Any) -> bool:
    """Did `auto` choose its bases? They hold only what it could predict, and may be none at all."""
    return not isinstance(model, Emulator) and as_local_model(model.refiner).separates_quantities


def check_count(name: str, given: Any, least: int, otherwise: str = "") -> None:
    if not isinstance(given, int | np.integer) or given < least:
        raise ValueError(f"Got {name}={given!r}. Give a whole number from {least}{otherwise}.")


def checked_axis(given: Any, name: str, must_rise: bool) -> Array:
    axis = np.atleast_1d(given)
    if (
        axis.ndim != 1
        or not len(axis)
        or axis.dtype.kind not in "iuf"
        or not np.isfinite(axis).all()
    ):
        raise ValueError(f"Got {name}={axis}. Give a list of finite real numbers.")
    if must_rise and not (len(axis) > 1 and (axis[1:] > axis[:-1]).all()):
        raise ValueError(f"Got {name}={axis}. Give at least two, rising from the initial one.")
    return axis.astype(float)


def _emulator(model: Any) -> Emulator:
    if not (isinstance(model, Emulator) or hasattr(type(model), "emulator")):
        raise TypeError(f"Galerkin takes a fitted Surrogate, and got a {type(model).__name__}.")
    emulator: Emulator = (model if isinstance(model, Emulator) else model.emulator).underived
    if not all(placement.is_common for placement in emulator.placements):
        raise ValueError(
            "Runs on meshes of their own are not supported: the equations number one mesh's "
            "unknowns. Morph one mesh to each shape, or predict directly."
        )
    return emulator


def _held(runs: KeptRuns, has_mass: bool) -> Indices:
    """The fixed unknowns of a user who lists none. A basis keeps zeros by itself."""
    held = np.flatnonzero(runs.spread < ROUNDING * abs(runs.mean))
    if has_mass and len(held):  # a wave may just not have come so far
        raise ValueError(
            f"Unknown {held[0]} is {runs.mean[held[0]]:g} in every snapshot. List the fixed "
            "unknowns as `dirichlet`, or give dirichlet=[] if there are none."
        )
    return held


def _is_zero(given: Any) -> bool:
    return isinstance(given, int | float | np.number) and given == 0


def _samples(emulator: Emulator, given: Any, name: str) -> list[Any]:
    """The terms of a matrix, unchecked. Assemblers are called at the inputs of the first run."""

    def sample(term: Any) -> Any:
        if not isinstance(term, Assembler):
            return term
        x = as_given(emulator.inputs, emulator.submodels[0].validation.examples.table[0])
        return term(x, 0.0) if term.is_timed else term(x)

    terms = Form.of(given, name, lambda term, _: term, 2).terms
    return [sample(term) for term in terms if not _is_zero(term)]


def _note_saddle_point(matrices: list[Any], unknowns: Unknowns) -> None:
    diagonals = (abs(matrix.diagonal()) for matrix in matrices)
    diagonal = sum(diagonals, np.zeros(unknowns.size))[unknowns.free]
    if diagonal.any() and not diagonal.all():
        warnings.warn(
            f"The operator's diagonal is zero at unknown {unknowns.free[diagonal.argmin()]}, as in "
            "a saddle-point problem. Those are not supported: the projection is not stabilised, "
            "so check each solution's indicator.",
            SurrogateWarning,
            stacklevel=4,
        )


def _size(matrix: Any, nonlinear: Any) -> int | None:
    """How many unknowns the equations seem to have."""
    if matrix is None and nonlinear is not None:
        return int(Elements.of(nonlinear, np.iinfo(np.intp).max).dofs.max()) + 1
    return next(iter(getattr(matrix, "shape", ())), None)


def _state_shape(emulator: Emulator, size: int | None) -> tuple[int, ...]:
    """The last axes of a row of outputs that hold so many. Any before them count the states."""
    shape = emulator.outputs.shape
    if len(quantities := emulator.outputs.quantities) == 1 == len(shape):  # the one entry of a dict
        shape = quantities[0].shape or shape
    for first in range(len(shape)):
        if math.prod(shape[first:]) == size:
            return shape[first:]
    if len(shape) > 1 and size == math.prod(shape[:-1]):
        raise ValueError(
            f"The matrices have {size} rows, but the model's rows have the shape {shape}. Fit it "
            f"on trajectories with the times first, {(shape[-1], *shape[:-1])}."
        )
    if size and len(shape) == 1 and size < shape[0]:
        if emulator.outputs.from_dict and len(quantities) > 1:
            raise ValueError(
                f"The matrices have {size} rows, but the model holds "
                f"{listed([each.name for each in quantities])}, {shape[0]} values in all. Outputs "
                "beside the unknowns are not supported: fit the states alone, as one array."
            )
        if shape[0] % size == 0:
            raise ValueError(
                f"The matrices have {size} rows, but the model's rows have {shape[0]} values. If "
                f"those are trajectories, reshape Y to (runs, {shape[0] // size}, {size})."
            )
    is_trajectory = len(shape) > 1 and size is not None and size <= math.prod(shape[1:])
    return shape[1:] if is_trajectory else shape
