"""What a design must meet to be run. Text is parsed as arithmetic, and never run as code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Mask
from surrogate.core.wording import listed

Labels: TypeAlias = Mapping[str, tuple[str, ...]]  # of each input; empty for a number

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "radians")
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "min": np.minimum,
    "max": np.maximum,
    "hypot": np.hypot,
}


def condition_of(given: Any, labels: Labels) -> Callable[[NDArray[Any]], Mask]:
    """Which rows of an X meet it, from text or from a function of one run's inputs."""
    if isinstance(given, str):
        return _Formula.parse(given, labels)
    if not callable(given):
        raise ValueError(
            f"Got condition={given!r}. Give a function of a run's inputs, text such as "
            "'2 * r < w', or a list of those."
        )
    return lambda X: np.array([_verdict(given(x.copy())) for x in X], dtype=bool)


def _verdict(answer: Any) -> bool:
    if np.asarray(answer).dtype != bool:
        raise ValueError(f"The condition returned {answer!r}. Let it return True or False.")
    return bool(np.all(answer))


@final
@attrs.frozen
class _Formula:
    """Comparisons, joined by `and`, `or` and `not`. In the tree, input k is called `_k`."""

    text: str
    tree: ast.expr
    labels: Labels

    @classmethod
    def parse(cls, text: str, labels: Labels) -> "_Formula":
        """Names are replaced first, since they may be `lambda` or `web.t`."""
        stand_ins = {name: f"_{k}" for k, name in enumerate(labels)} | {"^": "**"}
        names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        tokens = rf"""'[^']*'|"[^"]*"|\^|(?<![\w.])(?:{names})(?![\w.])"""
        source = re.sub(tokens, lambda token: stand_ins.get(token[0], token[0]), text)
        try:
            formula = cls(text, ast.parse(source.strip(), mode="eval").body, labels)
        except (SyntaxError, ValueError):
            raise ValueError(
                f"Cannot read the condition '{text}'. Write a comparison such as '2 * r < w - 5', "
                "with == for equality."
            ) from None
        formula(np.empty((0, len(labels))))  # finds the mistakes before any run
        return formula

    def __call__(self, X: NDArray[Any]) -> Mask:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._truth(self.tree, X), len(X))

    def _truth(self, node: ast.expr, X: NDArray[Any]) -> Any:
        match node:
            case ast.BoolOp(op, values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(join, (self._truth(value, X) for value in values))
            case ast.UnaryOp(ast.Not(), operand):
                return np.logical_not(self._truth(operand, X))
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                steps = zip(ops, pairwise([left, *others]), strict=True)
                return reduce(np.logical_and, (self._compare(op, *pair, X) for op, pair in steps))
        raise self._error("It must be a comparison, by <, <=, >, >=, == or !=")

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr, X: NDArray[Any]) -> Any:
        compare = _COMPARISONS[type(op)]
        sides = [left, right]
        known = [label for side in sides for label in self._labels(side)]
        if not known:
            return compare(self._number(left, X), self._number(right, X))
        words = [
            X[:, self._column(side)].astype(str) if self._labels(side) else _word(side)
            for side in sides
        ]
        if not isinstance(op, ast.Eq | ast.NotEq) or any(
            isinstance(word, str) and word not in known for word in words
        ):
            raise self._error(f"Compare that category by == or != with one of {listed(known)}")
        return compare(*words)

    def _number(self, node: ast.expr, X: NDArray[Any]) -> Any:
        match node:
            case ast.Constant(int() | float() as value):
                return np.float64(value)
            case ast.Name() if self._column(node) is not None and not self._labels(node):
                return X[:, self._column(node)].astype(float)
            case ast.Name("pi"):
                return np.pi
            case ast.Name(name) if self._column(node) is None:
                raise self._error(f"No input is called '{name}'. They are {listed(self.labels)}")
            case ast.UnaryOp(sign, operand) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._number(operand, X))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._number(left, X), self._number(right, X))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return getattr(np, name)(self._number(argument, X))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _REDUCTIONS:
                return reduce(_REDUCTIONS[name], (self._number(each, X) for each in arguments))
        raise self._error(
            "Its arithmetic may use numbers, numeric inputs, pi, + - * / % ^ and the functions "
            + ", ".join([*_FUNCTIONS, *_REDUCTIONS])
        )

    def _column(self, node: ast.expr) -> int | None:
        columns = {f"_{k}": k for k in range(len(self.labels))}
        return columns.get(node.id) if isinstance(node, ast.Name) else None

    def _labels(self, node: ast.expr) -> tuple[str, ...]:
        column = self._column(node)
        return () if column is None else list(self.labels.values())[column]

    def _error(self, remedy: str) -> ValueError:
        return ValueError(f"Cannot use the condition '{self.text}'. {remedy}.")


def _word(node: ast.expr) -> str:
    """A label, with or without quotes."""
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
