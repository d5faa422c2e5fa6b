"""Conformance checks for plugin authors: one call in a test holds a component to its contract.

Each function takes a component or its name, runs many small checks, and raises one AssertionError
that names all that failed. `skip` names those that a component cannot meet by its nature. With
`must_export`, one that cannot be exported fails too.
"""

from collections.abc import Collection, Sequence

from surrogate.checks import common, gates, regression
from surrogate.checks.subject import Check, Subject
from surrogate.core.components import Basis, Classifier, LocalModel, Refiner
from surrogate.recipes import Recipe, as_basis, as_classifier, as_local_model
from surrogate.runtime.executor import serial_blas


def check_local_model(
    component: LocalModel | Recipe, *, skip: Collection[str] = (), must_export: bool = False
) -> None:
    """Check shapes, seeding, saving, awkward rows, derivatives and held-out residuals."""
    _run(
        Subject(as_local_model(component), must_export), (*common.CHECKS, *regression.CHECKS), skip
    )


def check_refiner(
    component: LocalModel | Recipe, *, skip: Collection[str] = (), must_export: bool = False
) -> None:
    """Check all that `check_local_model` does, and that the loop resumes from saved states."""
    refiner = as_local_model(component)
    if not isinstance(refiner, Refiner):
        raise AssertionError(f"{refiner!r} is not a Refiner. Use check_local_model.")
    _run(
        Subject(refiner, must_export),
        (*common.CHECKS, *regression.CHECKS, *regression.LOOP_CHECKS),
        skip,
    )


def check_classifier(
    component: Classifier | Recipe, *, skip: Collection[str] = (), must_export: bool = False
) -> None:
    """Check shapes, seeding, saving, awkward rows, derivatives and soft labels."""
    _run(Subject(as_classifier(component), must_export), (*common.CHECKS, *gates.CHECKS), skip)


def check_basis(
    component: Basis | Recipe, *, skip: Collection[str] = (), must_export: bool = False
) -> None:
    """Check shapes, seeding, saving and awkward rows."""
    _run(Subject(as_basis(component), must_export), common.CHECKS, skip)


def _run(subject: Subject, checks: Sequence[Check], skip: Collection[str]) -> None:
    names = [check.__name__ for check in checks]
    if unknown := [name for name in skip if name not in names]:
        raise ValueError(f"No check is called {unknown[0]!r}. They are {', '.join(names)}.")
    failures: dict[str, Exception] = {}
    with serial_blas():
        for check in checks:
            try:
                if check.__name__ not in skip:
                    check(subject)
            except Exception as error:
                failures[check.__name__] = error
    if failures:
        lines = [f"{subject.component!r} failed {len(failures)} of {len(checks)} checks:"]
        lines += [f"  {name}: {_explain(error)}" for name, error in failures.items()]
        raise AssertionError("\n".join(lines)) from next(iter(failures.values()))


def _explain(error: Exception) -> str:
    text = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
    return " ".join([text, *getattr(error, "__notes__", ())])
