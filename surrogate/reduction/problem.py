"""The arguments of `Galerkin`, checked against the model. What is not supported is named here."""

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from scipy import sparse

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.emulator import Emulator
from surrogate.recipes import as_local_model
from surrogate.reduction.elements import Elements
from surrogate.reduction.forms import Assembler, Form, Unknowns
from surrogate.reduction.runs import KeptRuns, as_given


@final
@attrs.frozen(eq=False)
class Problem:
    runs: KeptRuns
    unknowns: Unknowns
    forms: Mapping[str, Form]  # the operator, any damping and mass, and the load
    elements: Elements | None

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
        sample = _sample(emulator, given)
        unknowns = Unknowns.of(_state_shape(emulator, _size(sample, nonlinear)), dirichlet)
        runs = KeptRuns(emulator, unknowns.size)
        if len(masked := unknowns.free[np.isnan(runs.mean[unknowns.free])]):
            raise ValueError(
                f"Unknown {masked[0]} is missing in every snapshot. Fill it in and fit again, or "
                "list it in `dirichlet`."
            )
        zero = sparse.csr_array((unknowns.size, unknowns.size))
        forms = {
            name: Form.of(zero if _is_zero(each) else each, name, unknowns.matrix)
            for name, each in ({"operator": 0} | given).items()
        }
        forms["load"] = Form.of(load, "load", unknowns.vector)
        elements = None if nonlinear is None else Elements.of(nonlinear, unknowns.size)
        if elements is not None and emulator.outputs.is_complex:
            raise ValueError("Nonlinear problems that are complex are not supported.")
        problem = cls(runs, unknowns, forms, elements)
        problem._note_saddle_point(sample)
        return problem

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

    def _note_saddle_point(self, sample: Any) -> None:
        if self.elements is not None or sample is None:
            return
        terms = [term for name in self.matrices for term in self.forms[name].terms]
        constants = [term for term in terms if not isinstance(term, Assembler)]
        if len(constants) < len(terms):
            if len(terms) > 1:
                return
            constants = [self.unknowns.matrix(sample, "operator")]
        diagonal = np.sum([abs(term.diagonal()) for term in constants], axis=0)[self.unknowns.free]
        if diagonal.any() and not diagonal.all():
            unknown = self.unknowns.free[diagonal.argmin()]
            warnings.warn(
                f"The operator's diagonal is zero at unknown {unknown}, as in a saddle-point "
                "problem. Those are not supported: the projection is not stabilised, so check "
                "each solution's indicator.",
                SurrogateWarning,
                stacklevel=4,
            )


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
    emulator: Emulator = getattr(model, "emulator", model).underived
    if not all(placement.is_common for placement in emulator.placements):
        raise ValueError(
            "Runs on meshes of their own are not supported: the equations number one mesh's "
            "unknowns. Morph one mesh to each shape, or predict directly."
        )
    return emulator


def _is_zero(given: Any) -> bool:
    return isinstance(given, int | float | np.number) and given == 0


def _sample(emulator: Emulator, matrices: Mapping[str, Any]) -> Any:
    """One of the matrices, to see its size. An assembler is called only if there is no other."""
    forms = (Form.of(each, name, lambda term, _: term) for name, each in matrices.items())
    terms = [term for form in forms for term in form.terms if not _is_zero(term)]
    term = min(terms, key=lambda term: isinstance(term, Assembler), default=None)
    if not isinstance(term, Assembler):
        return term
    x = as_given(emulator.inputs, emulator.submodels[0].validation.examples.table[0])
    return term(x, 0.0) if term.is_timed else term(x)


def _size(matrix: Any, nonlinear: Any) -> int | None:
    """How many unknowns the equations seem to have."""
    if matrix is None and nonlinear is not None:
        return int(Elements.of(nonlinear, np.iinfo(np.intp).max).dofs.max()) + 1
    return next(iter(getattr(matrix, "shape", ())), None)


def _state_shape(emulator: Emulator, size: int | None) -> tuple[int, ...]:
    """The last axes of a row of outputs that hold so many. Any before them count the states."""
    shape = emulator.outputs.shape
    for first in range(len(shape)):
        if math.prod(shape[first:]) == size:
            return shape[first:]
    if len(shape) > 1 and size == math.prod(shape[:-1]):
        raise ValueError(
            f"The matrices have {size} rows, but the model's rows have the shape {shape}. Fit it "
            f"on trajectories with the times first, {(shape[-1], *shape[:-1])}."
        )
    is_trajectory = len(shape) > 1 and size is not None and size <= math.prod(shape[1:])
    return shape[1:] if is_trajectory else shape
