"""Galerkin projection of a user's equations on the bases of a fitted model.

The split into an offline and an online part is that of Hesthaven, Rozza and Stamm (2016).
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.reduction.elements import Quadrature
from surrogate.reduction.equations import Equations
from surrogate.reduction.forms import Numbers
from surrogate.reduction.newton import NoSolutionError
from surrogate.reduction.norms import ResidualNorm
from surrogate.reduction.problem import Problem, check_count, checked_axis, is_automatic
from surrogate.reduction.projection import Projection
from surrogate.reduction.runs import as_given
from surrogate.reduction.solution import Solution
from surrogate.reduction.spaces import Space, Spaces
from surrogate.reduction.stepping import Collocation

STRAY_START = 0.01  # the share of the runs' spread by which the basis may miss an initial state


@final
@attrs.frozen(eq=False)
class _Query:
    """The inputs of one run, for the user's functions and as a row, and the space they select."""

    x: Any
    row: Array
    space: Space


@final
class Galerkin:
    """Solves M u'' + C u' + A u + N(u) = f on a model's basis, at a cost that is free of the mesh.

    Without `damping` the equation is M u' + A u + N(u) = f. Each matrix and vector is a constant,
    a function of x, or a pair `(terms, theta)` of such terms, for Σ theta(x)[k] terms[k].
    Functions for the operator, the load and the values may take the time as a second argument.

    Args:
        model: A `Surrogate` fitted on solutions with all m unknowns, the fixed ones included: one
            state in each row, or one trajectory of shape (times, m).
        operator: A: sparse (m, m), as assembled, with no Dirichlet conditions imposed.
        load: f: (m,).
        mass: M, for `simulate` and `sweep`.
        damping: C, which makes the equation one of second order. Give 0 for none.
        nonlinear: N, as `(dofs, function)`. `dofs` is (elements, k), and `function(x, u, elements)`
            returns the forces (e, k) of some elements from their unknowns (e, k). It may return
            a tuple of those and their tangents (e, k, k).
        dirichlet: The numbers of the fixed unknowns, or a mask. By default, in a steady problem,
            those that have one value, other than 0, in all the snapshots.
        values: Of the fixed unknowns: a number, one for each, or (m,). By default those that
            all the snapshots share.
        norm: Sparse (m, m), real, symmetric, and definite on the free unknowns. The residual
            is measured in its dual norm. By default the norm is Euclidean.
        rank: Use no more than this many modes of each basis, beside its mean.
        assemblies: The most terms with which a function of x is interpolated, at one assembly
            each. With 0, each solve assembles.
    """

    def __init__(
        self,
        model: Any,
        operator: Any = None,
        load: Any = 0.0,
        *,
        mass: Any = None,
        damping: Any = None,
        nonlinear: Any = None,
        dirichlet: Any = None,
        values: Any = None,
        norm: Any = None,
        rank: int | None = None,
        assemblies: int = 400,
    ) -> None:
        check_count("rank", 1 if rank is None else rank, 1, ", or None for all")
        check_count("assemblies", assemblies, 0)
        if values is not None and dirichlet is None:
            raise ValueError("Got values, but no `dirichlet`. List the unknowns that have them.")
        matrices = {"operator": operator, "damping": damping, "mass": mass}
        self._problem = problem = Problem.of(model, matrices, load, nonlinear, dirichlet)
        runs, unknowns = problem.runs, problem.unknowns
        self._spaces = Spaces(
            runs, unknowns, problem.stiffness, values, rank, is_automatic(model), mass is not None
        )
        self._values = self._spaces.values
        norm = ResidualNorm.of(unknowns, norm)
        self._projection = Projection(problem.forms, self._spaces, norm, not problem.is_affine)
        self._projection.find_affine_terms(assemblies)
        self._quadratures: dict[int, Quadrature] = {}

    def solve(self, x: Any) -> Solution:
        """The steady state for the inputs of one run."""
        for form in (self._problem.forms["operator"], self._problem.forms["load"], self._values):
            if form.is_timed:
                raise ValueError(f"{form.what} takes a time as well as x. Call simulate or sweep.")
        query = self._query(x, "solve")
        equations = self._equations(query, ["operator"], None)
        with _named_failures(x):
            if self._problem.elements is None:
                weights = equations.steady()
            else:
                place = self._problem.runs.emulator.inputs.encode(query.row[None])
                start = self._quadrature(query.space).nearest_run(place)
                weights = equations.steady(start[query.space.known :], self._problem.runs.scale)

        def measure() -> tuple[float, float]:
            total, part = self._measure(query, equations, [weights[None]], slice(None))
            return float(total[0]), float(part[0])

        return self._solution(query, weights, measure)

    def simulate(
        self,
        x: Any,
        times: Any,
        initial: Any = None,
        velocity: Any = None,
        *,
        scheme: str | None = None,
        substeps: int = 1,
    ) -> Solution:
        """The states at rising `times`, which are also the steps, and need not be even.

        Args:
            x: The inputs of one run.
            times: The first is that of the initial state.
            initial: A number, or (m,). By default the runs' first state if they share it, else 0.
            velocity: The same for u' in an equation of second order. By default 0.
            scheme: By default "radau", of order 3, for an equation of first order, and "gauss",
                of order 4, which conserves energy, for one of second order. To match a solver,
                give "trapezoidal" (Crank-Nicolson, Newmark), "midpoint" or "euler".
            substeps: Into how many steps each interval is divided.
        """
        names = self._problem.in_time(velocity is not None)
        times = checked_axis(times, "times", must_rise=True)
        check_count("substeps", substeps, 1)
        method = Collocation.named(scheme or ("gauss" if "damping" in names else "radau"))
        between = times[:-1, None] + np.outer(np.diff(times), np.arange(substeps) / substeps)
        grid, query = np.append(between, times[-1]), self._query(x, "simulate")
        initial = self._problem.runs.start if initial is None else initial
        starts = [self._start(query.space, initial, "initial")]
        if "damping" in names:
            starts.append(self._start(query.space, 0 if velocity is None else velocity, "velocity"))
        equations = self._equations(query, names, np.append(grid, method.stage_times(grid)))
        with _named_failures(x):
            found = equations.transient(method, grid, starts, self._problem.runs.scale)
        kept = slice(0, len(grid), substeps)
        derivatives = [each[kept] for each in found]
        measure = partial(self._measure, query, equations, derivatives, kept)
        # The first state is the given one, even where the Dirichlet values jump away from it.
        weights = np.vstack([starts[0], derivatives[0][1:]])
        return self._solution(query, weights, measure, derivatives[1])

    def sweep(self, x: Any, omega: Any) -> Solution:
        """The complex amplitudes of u exp(iωt) at the angular frequencies `omega`.

        The load and the values are amplitudes too. Functions get ω in place of the time.
        """
        if self._problem.elements is not None:
            raise ValueError("A sweep of a nonlinear problem is not supported. Call simulate.")
        omega, query = checked_axis(omega, "omega", must_rise=False), self._query(x, "sweep")
        equations = self._equations(query, self._problem.matrices, omega)
        with _named_failures(x):
            weights = equations.harmonic(omega)
        derivatives = [(1j * omega[:, None]) ** order * weights for order in range(3)]
        used = derivatives[: len(equations.matrices)]
        measure = partial(self._measure, query, equations, used, slice(None))
        return self._solution(query, weights, measure, derivatives[1])

    def _query(self, x: Any, method: str) -> _Query:
        if hasattr(x, "iloc") and x.ndim == 2 and len(x) == 1:
            x = x.iloc[0]
        given = x.to_dict() if hasattr(x, "to_dict") and np.ndim(x) == 1 else x
        is_named, inputs = isinstance(given, dict), self._problem.runs.emulator.inputs
        if not is_named and np.ndim(given) != 1:
            raise ValueError(
                f"{method} takes the inputs of one run, and got shape {np.shape(x)}. Give a list "
                f"or a dict of {listed(inputs.names)}."
            )
        rows = given if is_named else given[None] if type(given) is np.ndarray else [given]
        table = inputs.table(rows)
        if len(table) != 1:
            raise ValueError(f"{method} takes the inputs of one run, and got {len(table)} rows.")
        space = self._spaces[int(self._spaces.locate(table)[0])]
        row = table[0].copy()
        # Assemblers and elements must see x just as they did while they were prepared.
        return _Query(x if self._problem.is_affine else as_given(inputs, row), row, space)

    def _equations(self, query: _Query, names: Sequence[str], times: Array | None) -> Equations:
        x, space = query.x, query.space
        *matrices, load = (
            self._projection.reduce(name, space, x, query.row, times) for name in (*names, "load")
        )
        known = space.known_weights(self._values.coefficients(x, times))
        forces = None if self._problem.elements is None else partial(self._quadrature(space), x)
        return Equations(matrices, load, known, forces)

    def _quadrature(self, space: Space) -> Quadrature:
        assert self._problem.elements is not None
        if space.leaf not in self._quadratures:
            trained = Quadrature.train(self._problem.elements, self._spaces, space)
            self._quadratures[space.leaf] = trained
        return self._quadratures[space.leaf]

    def _start(self, space: Space, given: Any, what: str) -> Numbers:
        is_number = np.isscalar(given) and np.isfinite(given)
        weights, missed = space.fit_one(
            given if is_number else self._problem.unknowns.vector(given, what)
        )
        size = self._problem.runs.scale if what == "initial" else 0
        if missed > STRAY_START * (size := max(size, float(np.linalg.norm(weights)), missed)):
            warnings.warn(
                f"The basis misses {missed / size:.0%} of `{what}`, and the simulation starts "
                "without that part. Fit the model on runs that start like this one.",
                SurrogateWarning,
                stacklevel=3,
            )
        return weights

    def _measure(
        self, query: _Query, equations: Equations, derivatives: Sequence[Numbers], times: slice
    ) -> tuple[Array, Array]:
        """The indicator and its part from interpolation, at each time."""
        residuals = equations.residuals(derivatives, times)
        if (elements := self._problem.elements) is not None:
            fields = (query.space.basis @ weights for weights in derivatives[0])
            forces = (elements.assemble(elements.forces(query.x, field)) for field in fields)
            residuals = residuals + [self._projection.norm.sketch @ each for each in forces]
        added = equations.approximation(derivatives, times)
        return np.linalg.norm(residuals, axis=1) + added, added

    def _solution(
        self, query: _Query, weights: Numbers, measure: Any, rates: Numbers | None = None
    ) -> Solution:
        space = query.space
        return Solution(
            space.leaf, weights, space.basis, self._problem.unknowns.shape, measure, rates
        )


@contextmanager
def _named_failures(x: Any) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise ValueError(
            f"The reduced operator is singular at {x}. Check its coefficients there, and "
            "that `dirichlet` lists the fixed unknowns."
        ) from error
    except NoSolutionError:
        raise NoSolutionError(
            f"Newton's method did not converge at {x}. Check the tangents, add runs near these "
            "inputs, or take more `substeps`. Paths with a snap-through are not supported."
        ) from None
