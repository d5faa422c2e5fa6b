"""From a definition like `peak(von_mises(S))` to a formula. Text is parsed, and never run."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.core.wording import listed
from surrogate.emulator.formulas import (
    Extreme,
    Fitted,
    Formula,
    Function,
    Reader,
    Reduction,
    absolute,
    norm,
    only,
)

Definition: TypeAlias = str | Callable[..., Any] | tuple[Any, ...]
"""Text; a function whose parameters name outputs; or a function and the texts of its arguments."""

STRESS_ORDERS = {
    3: "xx yy xy",
    4: "xx yy zz xy",
    6: "xx yy zz xy yz zx",
    9: "xx xy xz yx yy yz zx zy zz",
}
FUNCTIONS = ("magnitude", "von_mises", "peak", "max", "min")
MOST_COMPONENTS = max(SEPARATE_OUTPUTS, *STRESS_ORDERS)


def derive_run(definitions: Mapping[str, Definition], run: Mapping[str, Any]) -> dict[str, Any]:
    """The derived outputs of one true run, from its outputs by name. It needs no model."""
    arrays, known, start = [np.asarray(each) * 1.0 for each in run.values()], {}, 0
    for name, array in zip(run, arrays, strict=True):
        numbers, start = start + np.arange(array.size), start + array.size
        axes = guessed_point_axes(array.shape)
        known[name] = Fitted(array.shape, axes, name, numbers, np.iscomplexobj(array))
    read = reader(np.concatenate(arrays, axis=None)[None])
    return {
        name: each.apply(read, each.places).reshape(each.shape)[()]
        for name, each in formulas_of(definitions, known, read).items()
    }


def reader(outputs: Any) -> Reader:
    """Of an array (n, all fitted outputs)."""
    return lambda numbers: outputs[None][..., numbers]


def guessed_point_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Where no points were given: the long axes and those between, or all but the components."""
    if long := [axis for axis, length in enumerate(shape) if length > MOST_COMPONENTS]:
        return tuple(range(long[0], long[-1] + 1))
    return tuple(range(len(shape) - (2 if shape[-2:] in ((2, 2), (3, 3)) else 1)))


def formulas_of(
    definitions: Mapping[str, Definition], fitted: Mapping[str, Formula], example: Reader
) -> dict[str, Formula]:
    """Each may use those before it. The user's functions are tried on the `example` run."""
    known = dict(fitted)
    for name, definition in definitions.items():
        if name in fitted:
            raise ValueError(f"There is an output {name} already. Give the derived one a new name.")
        try:
            if isinstance(definition, str):
                known[name] = _formula(parse(definition), known)
            else:
                known[name] = _function(definition, known, example)
        except SyntaxError as error:
            raise ValueError(f"Cannot derive {name}: {error.msg}.") from None
    return {name: known[name] for name in definitions}


def parse(text: str) -> ast.expr:
    """Raises `SyntaxError` unless it is made of the shipped functions, names and indices."""
    advice = f"Write it like peak(von_mises(S)) or max(U[2]), with {listed(FUNCTIONS)}"
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise SyntaxError(f"{text!r} is no formula. {advice}, and quote odd names") from None

    def check(node: ast.expr) -> None:
        match node:
            case ast.Name() | ast.Constant(value=str()):
                return None
            case ast.Subscript(value=inner, slice=ast.Constant(value=int())):
                return check(inner)
            case ast.Call(func=ast.Name(id=name), args=[_, *_]) if name in FUNCTIONS:
                match name, node.keywords:
                    case (_, []) | ("von_mises", [ast.keyword("order", ast.Constant(str()))]):
                        for argument in node.args:
                            check(argument)
                        return None
        raise SyntaxError(f"{ast.unparse(node)} is not understood. {advice}")

    check(tree)
    return tree


def names_in(text: str) -> set[str]:
    """The outputs that a formula takes."""
    nodes = list(ast.walk(parse(text)))
    others = [node.func for node in nodes if isinstance(node, ast.Call)]
    others += [node.value for node in nodes if isinstance(node, ast.keyword)]
    others += [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    return {_name(n) for n in nodes if isinstance(n, ast.Name | ast.Constant) and n not in others}


def _name(node: ast.Name | ast.Constant) -> str:
    return node.id if isinstance(node, ast.Name) else str(node.value)


def _formula(node: Any, known: Mapping[str, Formula]) -> Formula:
    if isinstance(node, ast.Name | ast.Constant):
        return _named(_name(node), known)
    if isinstance(node, ast.Subscript):
        return _component(_formula(node.value, known), ast.literal_eval(node.slice))
    arguments = [_formula(each, known) for each in node.args]
    match node.func.id:
        case "magnitude":
            return _pointwise(arguments, lambda count: partial(norm, np.eye(count)))
        case "von_mises":
            is_square = _component_shape(arguments[0]) == (2, 2)
            order = node.keywords[0].value.value if node.keywords else "xx xy yx yy" * is_square
            return _pointwise(arguments, lambda count: partial(norm, von_mises_form(count, order)))
        case "peak":
            arguments = list(map(_absolute, arguments))
    whole = tuple((each, each.places) for each in arguments)
    return Extreme((), (), None, whole, -1 if node.func.id == "min" else 1)


def von_mises_form(count: int, order: str = "") -> Array:
    """Q, for which sᵀ Q s = 3/2 dev(σ) : dev(σ). Components that are not in the order are 0."""
    names = (order or STRESS_ORDERS.get(count, "")).lower().replace(",", " ").split()
    are_axes = all(len(name) == 2 and set(name) <= set("xyz") for name in names)
    if not (are_axes and len(names) == len(set(names)) == count):
        raise SyntaxError(
            f"von_mises got {count} component{'s' * (count != 1)} at each point. Give it a stress "
            "tensor of 3, 4, 6 or 9, or name each, as in order='xx xy xz yy yz zz'"
        )
    tensors = np.zeros((count, 3, 3))
    for tensor, name in zip(tensors, names, strict=True):
        i, j = map("xyz".index, name)
        tensor[i, j] = tensor[j, i] = 0.5 if i != j and name[::-1] in names else 1
        tensor -= np.trace(tensor) / 3 * np.eye(3)
    form: Array = 1.5 * np.einsum("aij,bij->ab", tensors, tensors)
    return form


def _named(name: str, known: Mapping[str, Formula]) -> Formula:
    if name not in known:
        raise SyntaxError(f"there is no output {name!r}. Give one of: {listed(known)}")
    return known[name]


def _component_shape(formula: Formula) -> tuple[int, ...]:
    return tuple(n for axis, n in enumerate(formula.shape) if axis not in formula.point_axes)


def _by_point(formula: Formula) -> tuple[tuple[int, ...], Indices]:
    """The shape of its points, and its places as (points, components)."""
    axes = formula.point_axes
    places = np.moveaxis(formula.places.reshape(formula.shape), axes, range(len(axes)))
    return places.shape[: len(axes)], places.reshape(math.prod(places.shape[: len(axes)]), -1)


def _pointwise(arguments: Sequence[Formula], reduction: Callable[[int], Any]) -> Formula:
    """Over the components of all the arguments, by the `reduction` for that many."""
    shapes, places = zip(*map(_by_point, arguments), strict=True)
    if len(set(shapes)) > 1:
        raise SyntaxError(f"its arguments sit on {listed(shapes)} points. Give them the same ones")
    reduce = reduction(sum(each.shape[1] for each in places))
    axes, pairs = tuple(range(len(shapes[0]))), tuple(zip(arguments, places, strict=True))
    return Reduction(shapes[0], axes, arguments[0].field, pairs, reduce)


def _absolute(formula: Formula) -> Formula:
    each = ((formula, formula.places[:, None]),)
    return Reduction(formula.shape, (), None, each, absolute)


def _component(formula: Formula, number: int) -> Formula:
    shape, places = _by_point(formula)
    if number >= places.shape[1]:
        raise SyntaxError(f"there is no component {number}. Give 0 to {places.shape[1] - 1}")
    chosen = ((formula, places[:, [number]]),)
    return Reduction(shape, tuple(range(len(shape))), formula.field, chosen, only)


def _function(definition: Any, known: Mapping[str, Formula], example: Reader) -> Formula:
    function, *texts = definition if isinstance(definition, tuple) else (definition,)
    if not callable(function):
        raise SyntaxError(f"got {definition!r}. Give text like 'peak(S)', or a function")
    arguments = [known.get(text) or _formula(parse(text), known) for text in texts]
    arguments = arguments or _by_parameters(function, known)
    values = (each.apply(example, each.places).reshape(each.shape)[()] for each in arguments)
    with np.errstate(all="ignore"):
        result = np.asarray(function(*values))
    if result.dtype.kind not in "biufc" or not result.size:
        raise SyntaxError(f"its function returned {result!r}. Return a number or an array")
    for each in arguments:
        if (points := _by_point(each)[0]) and result.shape[: len(points)] == points:
            axes = tuple(range(len(points)))
            return Function(result.shape, axes, each.field, function, tuple(arguments))
    axes = guessed_point_axes(result.shape)
    return Function(result.shape, axes, None, function, tuple(arguments))


def _by_parameters(function: Callable[..., Any], known: Mapping[str, Formula]) -> list[Formula]:
    """Those that its parameters name. A lone parameter takes a lone output, by any name."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    fitted = [each for each in known.values() if isinstance(each, Fitted)]
    if len(names) <= len(fitted) == 1 and not set(names) & set(known):
        return list(fitted)
    if not names:
        raise SyntaxError("its function takes no output. Name them, as in (function, 'S', 'U')")
    return [_named(name, known) for name in names]
