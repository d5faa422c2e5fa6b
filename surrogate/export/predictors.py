"""The programs of regression models and classifiers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.emulator import Emulator
from surrogate.encoding.inputs import InputCodec
from surrogate.export import agreement
from surrogate.export.interpreter import evaluate
from surrogate.export.program import Program, guarded, outside, traced
from surrogate.export.variables import Variable, input_variables, output_variables


def of_regression(emulator: Emulator) -> Program:
    summary = f"A surrogate model, fitted on {emulator.rows:,} rows."
    quantities = [each.columns for each in emulator.outputs.quantities]
    outputs = output_variables(emulator)
    return _program(summary, emulator.inputs, outputs, emulator.flat_predict, quantities)


def of_classifier(gates: Any) -> Program:
    def probabilities(table: Array) -> Array:
        logs: Array = gates.log_probabilities(table)
        return np.exp(logs)

    summary = "A classifier. Its outputs are the probabilities of the classes."
    outputs = tuple(Variable(f"P({label})", unit="") for label in gates.classes)
    return _program(summary, gates.inputs, outputs, probabilities, [np.arange(len(outputs))])


def _program(
    summary: str,
    inputs: InputCodec,
    outputs: tuple[Variable, ...],
    predict: Callable[[Array], Array],
    quantities: Sequence[Indices],
) -> Program:
    predict(inputs.low[None])  # what Python refuses is refused in the same words
    function = traced(predict, len(inputs.names))

    def compare() -> float:
        table = agreement.probes(inputs, function)
        with np.errstate(all="ignore"):
            return agreement.deviation(evaluate(function, table), predict(table), quantities)

    functions = {"predict": guarded(function, inputs), "outside": outside(inputs)}
    return Program(summary, input_variables(inputs), outputs, functions, compare)
