"""The user's forms on the reduced spaces: what is done once, and what for each x."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.affine import AffineTerms
from surrogate.reduction.forms import Assembler, Form, Numbers
from surrogate.reduction.norms import ResidualNorm
from surrogate.reduction.spaces import Space, Spaces


@final
@attrs.frozen(eq=False)
class Term:
    """A matrix A, or a load as a matrix of one column, at one x and on one space, of basis B."""

    tested: Numbers  # (q, p), or one for each time: the modes times A B
    measured: Callable[[], Numbers]  # (k, p), or one for each time: the norm's test vectors too
    missed: Callable[[], Numbers] | None = None  # (j, p): the same for its interpolation's error


@final
@attrs.frozen(eq=False)
class ReducedForm:
    """A `Form` at one x, and at some times or frequencies."""

    terms: list[Term]
    coefficients: Numbers  # (times or 1, K)

    @property
    def is_constant(self) -> bool:
        return len(self.coefficients) == 1 and all(term.tested.ndim == 2 for term in self.terms)

    def at(self, time: int = 0) -> Numbers:
        """(q, p)."""
        coefficients = self.coefficients[time if len(self.coefficients) > 1 else 0]
        tested = [t.tested if t.tested.ndim == 2 else t.tested[time] for t in self.terms]
        return np.asarray(coefficients @ np.reshape(tested, (len(tested), -1))).reshape(
            tested[0].shape
        )

    def times(self, weights: Numbers) -> Numbers:
        """(n, p) -> (n, q)."""
        return self._apply([term.tested for term in self.terms], weights, slice(None))

    def measure(self, weights: Numbers, times: Any) -> Numbers:
        """(n, p) -> (n, k): its share of the residual at some of the times."""
        return self._apply([term.measured() for term in self.terms], weights, times)

    def approximation(self, weights: Numbers, times: Any) -> Array:
        """(n,): the size of the residual that interpolation adds."""
        sizes = np.zeros(len(weights))
        for term, factors in zip(self.terms, self._coefficients(times).T, strict=True):
            if term.missed is not None:
                sizes += abs(factors) * np.linalg.norm(weights @ term.missed().T, axis=1)
        return sizes

    def _apply(self, matrices: list[Numbers], weights: Numbers, times: Any) -> Numbers:
        products = (
            weights @ each.T if each.ndim == 2 else (each[times] @ weights[..., None])[..., 0]
            for each in matrices
        )
        pairs = zip(self._coefficients(times).T, products, strict=True)
        return np.asarray(sum(factors[:, None] * product for factors, product in pairs))

    def _coefficients(self, times: Any) -> Numbers:
        return self.coefficients[times] if len(self.coefficients) > 1 else self.coefficients


@final
@attrs.frozen(eq=False)
class Projection:
    """Projects constant terms when a leaf is first met, and finds affine terms for the others.

    Residuals are measured exactly if all terms are constant, and otherwise by a random sketch.
    """

    forms: Mapping[str, Form]
    spaces: Spaces
    norm: ResidualNorm
    is_sketched: bool
    _affine: dict[Assembler, AffineTerms | None] = attrs.field(factory=dict, init=False)
    _tested: dict[tuple[int, str, int], Term] = attrs.field(factory=dict, init=False)
    _measured: dict[int, dict[tuple[str, int], Numbers]] = attrs.field(factory=dict, init=False)

    def find_affine_terms(self, budget: int) -> None:
        """For each assembler that is a function of x alone, on all leaves at once."""
        every = (each for form in self.forms.values() for each in form.assemblers.values())
        for assembler in (each for each in every if budget and not each.is_timed):
            found = AffineTerms.find(assembler, self.spaces, self.norm.sketch, budget)
            self._affine[assembler] = found

    def reduce(
        self, name: str, space: Space, x: Any, row: Array, times: Array | None
    ) -> ReducedForm:
        form, terms = self.forms[name], []
        for number, term in enumerate(form.terms):
            if not isinstance(term, Assembler):
                terms.append(self._constant(name, number, space))
            elif (affine := self._affine.get(term)) and affine.holds_at(
                at := affine.box.point(row)
            ):
                terms.append(_interpolated(affine, space.leaf, at))
            else:
                terms.append(self._assembled(term, space, x, times))
        return ReducedForm(terms, form.coefficients(x, times))

    def _constant(self, name: str, number: int, space: Space) -> Term:
        if (key := (space.leaf, name, number)) not in self._tested:
            tested = space.modes.conj().T @ space.image(self.forms[name].terms[number])
            self._tested[key] = Term(tested, lambda: self._measure(space)[name, number])
        return self._tested[key]

    def _measure(self, space: Space) -> dict[tuple[str, int], Numbers]:
        if space.leaf not in self._measured:
            images = {
                (name, number): space.image(term)
                for name, form in self.forms.items()
                for number, term in enumerate(form.terms)
                if not isinstance(term, Assembler)
            }
            columns = np.hstack(list(images.values()))
            tested = self.norm.sketch @ columns if self.is_sketched else self.norm.triangle(columns)
            parts = np.hsplit(tested, np.cumsum([each.shape[1] for each in images.values()])[:-1])
            self._measured[space.leaf] = dict(zip(images, parts, strict=True))
        return self._measured[space.leaf]

    def _assembled(self, assembler: Assembler, space: Space, x: Any, times: Array | None) -> Term:
        project = partial(space.project, sketch=self.norm.sketch)
        if assembler.is_timed and times is not None:
            pairs = [project(assembler(x, time)) for time in times.tolist()]
            tested, sketched = (np.array(each) for each in zip(*pairs, strict=True))
        else:
            tested, sketched = project(assembler(x))
        return Term(tested, lambda: sketched)


def _interpolated(affine: AffineTerms, leaf: int, point: Array) -> Term:
    expansion, weights = affine.expansions[leaf], affine.weights(point)
    return Term(
        expansion.tested(weights),
        partial(np.tensordot, weights, expansion.sketches, 1),
        lambda: expansion.misses * affine.growth(point),
    )
