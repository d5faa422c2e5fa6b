"""The user's matrices and vectors, checked, each as a sum of terms with coefficients."""

import inspect
from collections.abc import Callable, Sequence, Set
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from surrogate.core.arrays import Array, Indices

Numbers: TypeAlias = NDArray[Any]  # real or complex
Check: TypeAlias = Callable[[Any, str], Any]  # of a term and its name


@final
@attrs.frozen(eq=False)
class Assembler:
    """A term that is a function of x, or of x and the time."""

    function: Callable[..., Any]
    what: str
    check: Check
    is_timed: bool

    def __call__(self, x: Any, *time: float) -> Any:
        return self.check(self.function(x, *time), f"At {x}, {self.what}")


@final
@attrs.frozen(eq=False)
class Form:
    """Σ θ_k(x, t) terms[k], where a term is a constant or an `Assembler`."""

    what: str
    terms: Sequence[Any]
    theta: Callable[..., Any] | None  # None for a single term as it is
    theta_is_timed: bool = False

    @classmethod
    def of(cls, given: Any, what: str, check: Check, ndim: int = 1) -> Self:
        """Each term has `ndim` axes."""

        def term(each: Any, name: str) -> Any:
            if callable(each) and not hasattr(each, "shape"):
                return Assembler(each, name, check, takes_time(each))
            return check(each, name)

        if not (isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])):
            return cls(what, [term(given, what)], None)
        terms, theta = given
        if sparse.issparse(terms) or callable(terms) or getattr(terms, "ndim", None) == ndim:
            return cls(what, [term(terms, what)], theta, takes_time(theta))
        if np.isscalar(terms) or not len(terms):
            raise ValueError(f"Give {what} as (terms, theta), with a list of at least one term.")
        checked = [term(each, f"Term {k} of {what}") for k, each in enumerate(terms)]
        return cls(what, checked, theta, takes_time(theta))

    @property
    def assemblers(self) -> dict[int, Assembler]:
        return {k: term for k, term in enumerate(self.terms) if isinstance(term, Assembler)}

    @property
    def is_timed(self) -> bool:
        return self.theta_is_timed or any(each.is_timed for each in self.assemblers.values())

    def check_time_is_second(self) -> None:
        """A function of the time alone would be given x, and might well return numbers."""
        functions = [self.theta, *(each.function for each in self.assemblers.values())]
        for function in filter(None, functions):
            if [each.name for each in _parameters(function)] in (["t"], ["time"]):
                raise ValueError(
                    f"A function for {self.what} takes only the time, but would be given the "
                    "inputs. Write it as lambda x, t: ..."
                )

    def coefficients(self, x: Any, times: Array | None = None) -> Numbers:
        """(len(times), K), or (1, K) if they are the same at all times."""
        if self.theta is None:
            return np.ones((1, 1))
        if not self.theta_is_timed:
            return self._checked(self.theta(x), x)[None]
        assert times is not None
        found = [self.theta(x, time) for time in times.tolist()]
        try:
            values = np.array(found).reshape(len(times), len(self.terms))
            if all_finite(values):
                return values
        except ValueError:
            pass
        places = (f"{x} and {time:g}" for time in times)
        return np.array(list(map(self._checked, found, places)))

    def _checked(self, found: Any, place: Any) -> Numbers:
        values = np.ravel(found)
        if len(values) != len(self.terms) or not all_finite(values):
            raise ValueError(
                f"The coefficients of {self.what} are {values} at {place}. "
                f"Return one finite number for each of its {len(self.terms)} terms."
            )
        return values


def takes_time(function: Callable[..., Any]) -> bool:
    """Has it a second argument that has no default, or that is named like a time?"""
    if isinstance(function, np.ufunc):
        return function.nin > 1
    if len(parameters := _parameters(function)) < 2:
        return False
    second = parameters[1]
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    is_wanted = second.default is second.empty or second.name in ("t", "time", "omega")
    return is_positional and is_wanted


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in that does not tell
        return []


@final
@attrs.frozen(eq=False)
class Unknowns:
    """How many there are, which are fixed, and the checks of what is given for them."""

    shape: tuple[int, ...]
    size: int
    fixed: Indices
    free: Indices

    @classmethod
    def of(cls, shape: tuple[int, ...], dirichlet: Any) -> Self:
        size = int(np.prod(shape))
        numbers = np.ravel(sorted(dirichlet) if isinstance(dirichlet, Set) else dirichlet)
        is_mask = numbers.dtype == bool or (size > 2 and np.isin(numbers, (0, 1)).all())
        if is_mask and len(numbers) == size:
            numbers = np.flatnonzero(numbers)
        elif len(numbers) and (
            numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= size
        ):
            raise ValueError(
                f"Got dirichlet={numbers}. Give whole numbers from 0 to {size - 1}, "
                f"or a mask of {size}."
            )
        fixed = numbers.astype(np.intp)
        return cls(shape, size, fixed, np.delete(np.arange(size), fixed))

    def matrix(self, given: Any, what: str) -> Any:
        shape = given.shape if hasattr(given, "shape") else type(given).__name__
        if shape != (self.size, self.size):
            remedy = "Give several as a pair: (terms, theta)."
            if shape == (len(self.free),) * 2:
                remedy = "Give it as assembled, before the fixed unknowns are eliminated."
            elif shape == (self.size,):
                remedy = "For a diagonal one, give scipy.sparse.diags_array of these values."
            raise ValueError(
                f"{what} must be a {self.size} x {self.size} matrix, since the model's fields "
                f"have as many values, and got {shape}. {remedy}"
            )
        if not (sparse.issparse(given) or isinstance(given, np.ndarray)):
            raise ValueError(
                f"{what} is a {type(given).__name__}. Operators that give no entries are not "
                "supported: give a SciPy sparse matrix, or use Dynamics, which needs none."
            )
        matrix = sparse.csr_array(given) * 1.0
        if not all_finite(matrix.data):
            raise ValueError(f"{what} contains NaN or infinity. Check its assembly.")
        return matrix

    def vector(self, given: Any, what: str, sizes: tuple[int, ...] = ()) -> Numbers:
        vector = np.ravel(given.toarray() if sparse.issparse(given) else given)
        if np.ndim(given) == 0:
            vector = np.repeat(vector, self.size)
        if len(vector) not in (self.size, *sizes) or not all_finite(vector):
            allowed = " or ".join(map(str, (self.size, *sizes)))
            remedy = "Give one for each unknown, the fixed ones included."
            if len(vector) > self.size and len(vector) % self.size == 0:
                remedy = "Give one vector. A load or values may be a pair: (vectors, theta)."
            raise ValueError(
                f"{what} must hold {allowed} finite numbers, and has the shape {np.shape(given)}. "
                + remedy
            )
        return vector * 1.0

    def on_boundary(self, given: Any, what: str) -> Numbers:
        vector = self.vector(given, what, (len(self.fixed),))
        return vector[self.fixed] if len(vector) == self.size else vector


def all_finite(values: Numbers) -> bool:
    return values.dtype.kind in "biufc" and bool(np.isfinite(values).all())
