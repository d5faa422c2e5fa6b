"""Compositions of components, written on the command line or in a TOML file."""

import ast
import tomllib
from pathlib import Path
from typing import Any

_CONSTANTS = {"none": None, "true": True, "false": False}


def read_refiner(text: str) -> Any:
    """The refiner that a name, a call like `tree(max_depth=3)` or a TOML file stands for."""
    from surrogate.recipes import as_local_model

    try:
        recipe = _from_toml(Path(text)) if text.lower().endswith(".toml") else _from_call(text)
        return as_local_model(recipe)
    except (SyntaxError, TypeError, RecursionError, tomllib.TOMLDecodeError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise ValueError(
            f"Cannot use the refiner {text}: {cause}. Write it like tree(max_depth=3, "
            "local_model=ppca(rank=2)), or in a .toml file."
        ) from error


def _from_toml(path: Path) -> Any:
    table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return _with_none(table["refiner"] if list(table) == ["refiner"] else table)


def _with_none(value: Any) -> Any:
    """TOML has no None, so "none" stands for it."""
    if isinstance(value, dict):
        return {name: _with_none(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(map(_with_none, value))
    return None if value == "none" else value


def _from_call(text: str) -> Any:
    """Only parsed: nothing in it is evaluated."""
    if not set(text) & set("({"):
        return text.strip()
    return _value(ast.parse(text.strip(), mode="eval").body)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name):
            return _CONSTANTS.get(name.lower(), name)
        case ast.Call(func=ast.Name(id=name), args=[], keywords=options):
            return {"name": name} | {str(option.arg): _value(option.value) for option in options}
        case ast.Call(func=ast.Name(id="create"), args=[name], keywords=options):
            return _value(ast.Call(ast.Name(_value(name)), [], options))
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_value, items))
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise SyntaxError(f"{ast.unparse(node)} is not of the form name(option=value)") from None
