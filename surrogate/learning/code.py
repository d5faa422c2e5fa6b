"""A digest of a Python solver's code, by which a later call can tell that it was edited."""

import dis
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_PLAIN = (int, float, complex, str, bytes, Path, type(None))
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def code_digest(solver: Any) -> str:
    """Of its bytecode, the user's functions and classes that it names, and the constants in them.

    Comments, docstrings and line numbers do not count. Nor does what may change while it runs:
    lists, dicts, arrays, an object's attributes, and names that the code assigns to.
    """
    roots = (getattr(solver, "__code__", None), solver)  # its own code counts wherever it lies
    return hashlib.sha256(ascii(list(_parts(roots, set()))).encode()).hexdigest()


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, _PLAIN):
        yield value
    elif isinstance(value, frozenset):
        yield sorted(ascii(list(_parts(item, seen))) for item in value)
    else:
        for member in _members(value, seen):
            yield from _parts(member, seen)


def _members(value: Any, seen: set[int]) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, *sorted(value.keywords.items())]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [
            (step.opname, _operand(value, step))
            for step in dis.get_instructions(value)
            if step.opname not in ("NOP", "EXTENDED_ARG")
        ]
    if isinstance(value, ModuleType) or id(value) in seen:
        return []
    if isinstance(value, type):
        seen.add(id(value))
        if not _is_users(getattr(sys.modules.get(value.__module__), "__file__", None), value):
            return [value.__qualname__]
        own = vars(value).items()
        return [*value.__bases__, *(v for name, v in own if callable(v) or name[:2] != "__")]
    if isinstance(value, FunctionType) and _is_users(value.__code__.co_filename, value):
        seen.add(id(value))
        defaults = (value.__defaults__, *sorted((value.__kwdefaults__ or {}).items()))
        return [value.__code__, defaults, *_named(value)]
    if isinstance(value, property):
        return [value.fget]
    for attribute in ("__wrapped__", "__func__"):  # a decorator's, as of functools.cache
        if (inner := inspect.getattr_static(value, attribute, None)) is not None:
            return [inner if inspect.isfunction(inner) else getattr(value, attribute, None)]
    return [value.__qualname__ if isinstance(value, FunctionType) else type(value)]


def _operand(code: CodeType, step: dis.Instruction) -> Any:
    if step.opcode in dis.hasconst:
        return code.co_consts[step.arg or 0]
    return step.arg if step.opcode in dis.hasjrel else step.argrepr


def _named(function: FunctionType) -> list[Any]:
    """What it reads from its closure and its module, and from the user's modules that it names."""
    steps = list(_instructions(function.__code__))
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    read = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
    names = {step.argval: step.opname for step in steps if step.opname in read[:2]}
    attributes = sorted({step.argval for step in steps if step.opname in read[2:]})
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            scope[name] = cell.cell_contents
    values = [scope[name] for name in names if name in scope and name not in assigned]
    modules = [
        vars(value)
        for value in values
        if isinstance(value, ModuleType) and _is_users(vars(value).get("__file__"), value)
    ]
    return values + [module[name] for module in modules for name in attributes if name in module]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)


def _is_users(file: str | None, owner: Any) -> bool:
    if file is None:
        return getattr(owner, "__module__", None) == "__main__"  # as in a notebook
    return not file.startswith((*_LIBRARIES, "<frozen"))
