"""Graphs as ONNX nodes, with a first axis for the rows.

It keeps to operators that onnxruntime implements for doubles. A constant has one row, and is
broadcast. Unlike the C code, a graph evaluates both sides of every `where`.
"""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np

from surrogate.export.graph import Function, Node

Shapes: TypeAlias = dict[str, Sequence[object]]
"""Of tensors by name. A length that is free is a letter."""

COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}
SHORTENED = {
    "subtract",
    "multiply",
    "divide",
    "power",
    "maximum",
    "minimum",
    "negative",
    "absolute",
}


@final
class Builder:
    """The nodes of one graph, and the constants of the whole model."""

    def __init__(self, onnx: Any) -> None:
        self.onnx, self.nodes, self._numbers = onnx, list[Any](), itertools.count()
        self.constants: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def inner(self) -> Self:
        """For the body of a loop."""
        other = copy.copy(self)
        other.nodes = []
        return other

    def graph(self, name: str, inputs: Shapes, outputs: Shapes) -> Any:
        helper, double = self.onnx.helper, self.onnx.TensorProto.DOUBLE
        declared = (
            [helper.make_tensor_value_info(key, double, shape) for key, shape in shapes.items()]
            for shapes in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, name, *declared)

    def add(self, operator: str, *inputs: Any, output: str | list[str] = "", **options: Any) -> str:
        """Inputs are names, or the values of constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = output if isinstance(output, list) else [output or f"v{next(self._numbers)}"]
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, **options))
        return outputs[0]

    def call(self, function: Function, inputs: list[str], batch: str) -> str:
        """(n, size) for each input -> (n, m). `batch` is any tensor with n rows."""
        rows = self.add("Shape", batch, end=1)
        known = dict(zip(function.inputs, inputs, strict=True))

        def read(node: Node, *shape: int, every_row: bool = False) -> Any:
            if not node.is_constant:
                is_shaped = shape == node.shape
                return known[node] if is_shaped else self.add("Reshape", known[node], [-1, *shape])
            values = node.data.reshape(1, *shape)
            if every_row or _is_misread(values):
                return self.add("Expand", values, self.add("Concat", rows, shape, axis=0))
            return values

        for node in function.nodes:
            if node.operands:
                known[node] = self._apply(node, read)
        return str(read(function.output, function.output.size, every_row=True))

    def _apply(self, node: Node, read: Any) -> str:
        first, last = node.operands[0], node.operands[-1]
        match node.operation:
            case "take":
                return self.add("Gather", read(first, first.size), node.data, axis=1)
            case "join":
                parts = (read(each, each.size, every_row=True) for each in node.operands)
                return self.add("Concat", *parts, axis=1)
            case "product" if last.is_constant and len(last.data) == 1:  # one product for all rows
                return self.add("MatMul", read(first, *first.shape), last.data[0])
            case "product":
                return self.add("MatMul", *(read(each, *each.shape) for each in node.operands))
            case "each":
                return self._each(node, read)
        shape = node.shape or (1,)  # see _is_misread
        a = [
            read(each, *[1] * (len(shape) - len(each.shape)), *each.shape) for each in node.operands
        ]
        if node.operation == "where":
            result = self.add(
                "Where", self.add("Cast", a[0], to=self.onnx.TensorProto.BOOL), *a[1:]
            )
        elif node.operation in COMPARISONS:
            truth = self.add(COMPARISONS[node.operation], *a)
            result = self.add("Cast", truth, to=self.onnx.TensorProto.DOUBLE)
        else:
            result = self.add(
                node.operation[: 3 if node.operation in SHORTENED else None].title(), *a
            )
        return result if node.shape else self.add("Reshape", result, [-1])

    def _each(self, node: Node, read: Any) -> str:
        """Every pair of a row and a point becomes a row."""
        points, *others = node.operands
        inputs = [
            read(points, *points.shape, every_row=True),
            *(
                self.add("Expand", read(each, 1, each.size, every_row=True), [1, node.shape[0], 1])
                for each in others
            ),
        ]
        pairs = zip(inputs, node.data.inputs, strict=True)
        rows = [self.add("Reshape", name, [-1, each.size]) for name, each in pairs]
        return self.add("Reshape", self.call(node.data, rows, rows[0]), [-1, *node.shape])

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        key = array.dtype.char, array.shape, array.tobytes()
        return self.constants.setdefault(key, f"c{len(self.constants)}")


def _is_misread(values: Any) -> bool:
    """onnxruntime's optimiser reads single constants in single precision.

    It drops x + c and x × c if c then is 0 or 1, so those are hidden from it. It also folds a
    factor of rank 0 or 1 into a product, so every constant has at least two axes.
    """
    with np.errstate(over="ignore"):
        return bool(values.size == 1 and values.astype("f").item() in {0, 1} - {values.item()})
