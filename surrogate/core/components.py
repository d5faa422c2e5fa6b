"""The four kinds of component, and the one refinement loop.

A component is a frozen attrs class of settings. Fitting it changes nothing and returns a
separate object from `surrogate.core.fitted`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar, final

from surrogate.core.arrays import Array
from surrogate.core.context import Context, Step
from surrogate.core.fitted import Features, Fit, Gate
from surrogate.core.samples import Samples

State = TypeVar("State")


class LocalModel(ABC):
    """Settings of a regression method.

    With `separates_quantities`, as `auto` has, `Surrogate` fits it to each quantity in turn, and
    may map the values. Otherwise all outputs share one fit and one linear basis.
    """

    separates_quantities: ClassVar[bool] = False

    @abstractmethod
    def fit(self, samples: Samples, context: Context) -> Fit:
        """Fit the rows. Give each nested fit a context of its own: `context.child(name)`."""


class Refiner(LocalModel, Generic[State]):
    """A local model that refines where it pays most, until that stops paying.

    A state is never changed, and holds only what can be saved, since it is the checkpoint.
    """

    @abstractmethod
    def start(self, samples: Samples, context: Context) -> State:
        """The coarsest state."""

    @abstractmethod
    def step(self, state: State, samples: Samples, context: Context) -> State | None:
        """The next state, or None when no refinement pays."""

    @abstractmethod
    def finish(self, state: State, samples: Samples, context: Context) -> Fit:
        """The model of the last state, which under a time limit can be any."""

    def budget(self, context: Context) -> Context:
        """The context of the loop and of all fits within it: a place to set a deadline."""
        return context

    @final
    def fit(self, samples: Samples, context: Context) -> Fit:
        """Run the loop, from where the checkpoint left it if there is one."""
        return run_refinement(self, samples, self.budget(context), self.finish)


def run_refinement(
    refiner: Refiner[State],
    samples: Samples,
    context: Context,
    finish: Callable[[State, Samples, Context], Fit],
) -> Fit:
    """The loop behind `Refiner.fit`: `start`, `step` while it pays and time is left, `finish`."""
    saved = context.recall()
    if isinstance(saved, Fit):
        return saved
    if saved is None:
        saved = (0, refiner.start(samples, context.child("start")))
        context.record(saved)
    number, state = saved
    try:
        while True:
            context.observer(Step(refiner, context.path, number, state, done=False))
            refined = (
                None if context.is_late else refiner.step(state, samples, context.child(number))
            )
            if refined is None:
                break
            number, state = number + 1, refined
            context.record((number, state))
        fit = finish(state, samples, context.child("finish"))
        context.record(fit)
        return fit
    finally:
        context.observer(Step(refiner, context.path, number, state, done=True))


class Classifier(ABC):
    """Settings of a two-class method."""

    @abstractmethod
    def fit(self, samples: Samples, labels: Array, context: Context) -> Gate:
        """Fit soft `labels`, (n,) in [0, 1].

        `samples.y` holds the simulation's outputs inside a tree, and the labels outside one.
        """


class Basis(ABC):
    """Settings of a family of basis functions."""

    @abstractmethod
    def fit(self, samples: Samples, context: Context) -> Features:
        """Place the functions for these rows."""
