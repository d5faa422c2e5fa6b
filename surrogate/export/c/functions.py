"""Graphs as C functions: a nest of loops for each stored node."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import final

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.export.branches import Condition
from surrogate.export.c.schedule import SUMS, Schedule
from surrogate.export.c.tables import COUNTERS, Tables
from surrogate.export.graph import Function, Node
from surrogate.export.interpreter import lanes

STATEMENTS = 128  # in a function: a compiler takes more than twice as long for twice as many
INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
CALLS = {"power": "pow", "absolute": "fabs", "negative": "-"}  # the others keep their names
HELPERS = {"maximum": "a < b || b != b ? b : a", "minimum": "b < a || b != b ? b : a"}  # keep NaN


@final
class Unit:
    """The tables and the functions of one source file."""

    def __init__(self) -> None:
        self.tables, self.helpers = Tables(), set[str]()
        self.functions: list[list[str]] = []

    def define(self, name: str, function: Function, names: Sequence[str]) -> int:
        """Add `name(inputs..., output, w)`, and return the doubles that it needs in `w`."""
        body = _Body(self, function, names)
        given = "".join(f"const double *{each}, " for each in names[:-1])
        parameters = f"({given}double *restrict {names[-1]}, double *restrict w)"

        def call(lines: list[str]) -> str:
            part = f"part{len(self.functions) + 1}"
            self._add(part + parameters, lines)
            return f"{part}({', '.join(names)}, w);"

        nodes = list(body.schedule.conditions)
        starts = range(0, len(nodes), STATEMENTS)
        parts = [body.lines(nodes[start : start + STATEMENTS]) for start in starts]
        self._add(name + parameters, parts[0] if len(parts) == 1 else list(map(call, parts)))
        return body.schedule.workspace + body.deepest_call

    def _add(self, signature: str, lines: Iterable[str]) -> None:
        self.functions.append([f"static void {signature}", *block("", lines)])

    def lines(self) -> Iterator[str]:
        yield from self.tables.lines()
        for name in sorted(self.helpers):
            yield f"\nstatic inline double {name}(double a, double b) {{ return {HELPERS[name]}; }}"
        for function in self.functions:
            yield from ("", *function)


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"    {line}" for line in lines), "}"]


def loops(shape: Sequence[int], lines: list[str]) -> list[str]:
    """Around `lines`. An axis of length 1 needs none."""
    for counter, count in reversed(list(zip(COUNTERS, shape, strict=False))):
        if count > 1:
            lines = block(f"for (int {counter} = 0; {counter} < {count}; ++{counter})", lines)
    return lines


@final
class _Body:
    def __init__(self, unit: Unit, function: Function, names: Sequence[str]) -> None:
        self.unit, self.schedule = unit, Schedule.of(function)
        self.parameters = dict(zip(function.inputs, names, strict=False))
        self.result, self.deepest_call = names[-1], 0

    def lines(self, nodes: list[Node]) -> list[str]:
        """The statements for some of the stored nodes."""
        lines = []
        for conditions, group in groupby(nodes, self.schedule.conditions.get):
            own = [line for node in group for line in self._statement(node)]
            test = " && ".join(map(self._holds, conditions or ()))
            lines += block(f"if ({test})", own) if test else own
        used = set(re.findall(r"(\w+)\[", "".join(lines)))
        names = (*self.parameters.values(), self.result, "w")
        return [*(f"(void){name};" for name in names if name not in used), *lines]

    def _holds(self, condition: Condition) -> str:
        value = self._read(condition.node, np.array(condition.position))
        return f"{value} {'!=' if condition.holds else '=='} 0"

    def _statement(self, node: Node) -> list[str]:
        match node.operation:
            case "product":
                return self._product(node)
            case "each":
                return self._each(node)
            case "join":
                starts = np.cumsum([0, *(part.size for part in node.operands)])
                pairs = zip(starts, node.operands, strict=False)
                return [line for start, part in pairs for line in self._copy(part, node, start)]
        own = node.positions()
        return loops(node.shape, [f"{self._slot(node, own)} = {self._compute(node, own)};"])

    def _copy(self, part: Node, whole: Node, start: int) -> list[str]:
        own = part.positions()
        slot, value = self._slot(whole, start + own), self._read(part, own)
        return [] if slot == value else loops(part.shape, [f"{slot} = {value};"])

    def _product(self, node: Node) -> list[str]:
        if lanes(node) > 1:
            return self._long_sum(node, lanes(node))
        columns = np.arange(node.shape[2])
        whole, rest = np.split(columns, [len(columns) // SUMS * SUMS])
        groups = (each for each in (whole.reshape(-1, SUMS), rest[None]) if each.size)
        return [line for group in groups for line in self._sums(node, group)]

    def _long_sum(self, node: Node, count: int) -> list[str]:
        """A product of one column, whose terms are dealt into `count` independent sums."""
        (left, right), sums = node.operands, [f"sum{number}" for number in range(count)]
        places = left.positions()[:, :, None], right.positions()[:, None].swapaxes(2, 3)
        turns, rest = divmod(left.shape[2], count)

        def add(lane: int, terms: slice) -> str:
            a, b = map(self._read, node.operands, (each[..., terms] for each in places))
            return f"{sums[lane]} += {a} * {b};"

        whole = turns * count
        lines = [
            f"double {' = 0, '.join(sums)} = 0;",
            *loops((1, 1, 1, turns), [add(n, slice(n, whole, count)) for n in range(count)]),
            *(add(n, slice(whole + n, whole + n + 1)) for n in range(rest)),
            f"{self._slot(node, node.positions())} = {' + '.join(sums)};",
        ]
        return loops(node.shape, lines) if node.size > 1 else block("", lines)

    def _sums(self, node: Node, columns: Indices) -> list[str]:
        """Loops over the batch, the rows, the groups of `columns` (groups, sums), and the terms.

        A group's sums are independent and stay in registers, so -O2 is enough to overlap them.
        """
        (left, right), tables = node.operands, self.unit.tables
        places = right.positions()[:, None, :, columns].transpose(4, 0, 1, 3, 2)
        if right.is_constant:
            weights = [tables.lookup(right.data, each) for each in places]
            is_used = (right.data.take(places) != 0).any(axis=0)  # triangular ones end early
            count = tables.element((is_used * np.arange(1, len(right.data[0]) + 1)).max(axis=-1))
        else:
            weights, count = [self._read(right, each) for each in places], str(right.shape[1])
        sums = [f"sum{number}" for number in range(len(weights))]
        slots = (self._slot(node, node.positions()[..., each]) for each in columns.T)
        terms = [
            f"const double factor = {self._read(left, left.positions()[:, :, None])};",
            *(f"{own} += factor * {weight};" for own, weight in zip(sums, weights, strict=True)),
        ]
        lines = [
            f"double {' = 0, '.join(sums)} = 0;",
            *block(f"for (int l = 0; l < {count}; ++l)", terms),
            *(f"{slot} = {own};" for slot, own in zip(slots, sums, strict=True)),
        ]
        shape = (*node.shape[:2], len(columns))
        return loops(shape, lines) if max(shape) > 1 else block("", lines)

    def _each(self, node: Node) -> list[str]:
        points, *others = node.operands
        names = ["point", *(f"x{number}" for number in range(len(others))), "y"]
        name = f"at_point{len(self.unit.functions) + 1}"
        needed = self.unit.define(name, node.data, names)
        self.deepest_call = max(self.deepest_call, needed)
        arguments = [
            self._start(points, points.positions()[:, 0]),
            *(self._start(each, np.array(0)) for each in others),
            f"&{self._slot(node, node.positions()[:, 0])}",
            f"&w[{self.schedule.workspace}]",
        ]
        return loops(node.shape[:1], [f"{name}({', '.join(arguments)});"])

    def _start(self, node: Node, positions: Indices) -> str:
        if not node.is_constant:
            return f"&{self._read(node, positions)}"
        return f"&{self.unit.tables.name(node.data)}[{self.unit.tables.index(positions)}]"

    def _slot(self, node: Node, positions: Indices) -> str:
        if (places := self.schedule.places.get(node)) is not None:
            return f"{self.result}[{self.unit.tables.index(places.take(positions))}]"
        return f"w[{self.unit.tables.index(self.schedule.offsets[node] + positions)}]"

    def _read(self, node: Node, positions: Indices) -> str:
        """An expression for a node's elements at `positions`, which have an axis for each loop."""
        return (self._slot if node in self.schedule.conditions else self._compute)(node, positions)

    def _compute(self, node: Node, positions: Indices) -> str:
        match operation := node.operation:
            case "input":
                return f"{self.parameters[node]}[{self.unit.tables.index(positions)}]"
            case "constant":
                return self.unit.tables.element(node.data.take(positions))
        a = [self._read(*each) for each in node.reads(positions)]
        if operation == "take":
            return a[0]
        if operation == "where":
            return f"({a[0]} != 0 ? {a[1]} : {a[2]})"
        if operation in INFIX:
            return f"({a[0]} {INFIX[operation]} {a[1]})"
        if operation in COMPARISONS:
            return f"({a[0]} {COMPARISONS[operation]} {a[1]} ? 1.0 : 0.0)"
        self.unit.helpers |= {operation} & HELPERS.keys()
        return f"{CALLS.get(operation, operation)}({', '.join(a)})"
