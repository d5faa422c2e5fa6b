"""What a fit knows of its surroundings: seed, cores, observer, checkpoint and when to stop."""

import math
import time
import zlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self, TypeVar, final

import attrs
import numpy as np

from surrogate.runtime.executor import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")
Path = tuple[str, ...]


@final
@attrs.frozen(eq=False)
class Step:
    """News from a refinement loop: before each step, and once more when the loop has ended."""

    refiner: object
    path: Path
    number: int
    state: Any
    done: bool


class Memory(Protocol):
    """Where loops leave their states."""

    def get(self, path: Path) -> Any: ...

    def put(self, path: Path, value: object) -> None: ...


def ignore(step: Step) -> None:
    """The observer of a fit that nobody watches."""


@final
@attrs.frozen
class Context:
    """A place in the tree of components.

    Seeds and checkpoints derive from the `path`, so nested, parallel and resumed fits agree.

    Attributes:
        tolerance: A held-out RMS error, over the outputs' standard deviation, that is good enough.
        deadline: When to stop refining, as a `time.time()`, which other processes share.
        started: When the whole fit began.
        share: The part of the whole fit's time that is this model's, as one of several.
    """

    seed: int = 0
    executor: Executor = attrs.Factory(Executor)
    observer: Callable[[Step], object] = ignore
    checkpoint: Memory | None = None
    path: Path = ()
    tolerance: float = 0.0
    deadline: float = math.inf
    started: float = attrs.field(factory=time.time, eq=False)
    share: float = 1.0

    @property
    def is_late(self) -> bool:
        """Has the deadline passed?"""
        return time.time() > self.deadline

    def within(self, seconds: float) -> Self:
        """With a deadline, for a whole fit that may take that long."""
        due = min(self.started + seconds, time.time() + self.share * seconds)
        return attrs.evolve(self, deadline=min(self.deadline, due))

    def child(self, name: str | int) -> Self:
        """The context of a nested fit. Siblings need different names."""
        return attrs.evolve(self, path=(*self.path, str(name)))

    def rng(self) -> np.random.Generator:
        """A new generator, always the same for this seed and path."""
        return np.random.default_rng([self.seed, zlib.crc32("/".join(self.path).encode())])

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply in threads: for work that is mostly inside NumPy."""
        return self.executor.map(function, items)

    def distribute(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply in other processes, or on Dask's workers: for a second of work or more."""
        return self.executor.distribute(function, items)

    def warm_up(self, component: type) -> None:
        """Have the processes of a later `distribute` start and import a class. Does not wait."""
        self.executor.warm_up(component)

    def recall(self) -> Any:
        """What was last recorded at this path, by this fit or an interrupted one; else None."""
        return None if self.checkpoint is None else self.checkpoint.get(self.path)

    def record(self, value: object) -> None:
        """Leave a value for a resumed fit, in place of all that is recorded below this path."""
        if self.checkpoint is not None:
            self.checkpoint.put(self.path, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process gets one core, and leaves watching and recording to its parent.
        limits = self.tolerance, self.deadline, self.started, self.share
        return Context, (self.seed, Executor(), ignore, None, self.path, *limits)
