"""A program as an ONNX model."""

import json
from typing import TypeAlias

import attrs
import numpy as np

from surrogate.core.errors import require
from surrogate.export.documentation import description
from surrogate.export.graph import Function
from surrogate.export.onnx.builder import Builder, Shapes
from surrogate.export.program import Motion, Program, only_where
from surrogate.reduction.dynamics.fitted import STEP_TOLERANCE

Signature: TypeAlias = tuple[Shapes, Shapes]

OPSET, IR_VERSION = 17, 8  # of ONNX 1.12
MOST_BYTES = 2**31 - 2**24  # of a protocol buffer


def onnx_model(program: Program, name: str) -> bytes:
    builder = Builder(onnx := require("onnx", "export"))
    motion = program.motion
    signature = _roll_out(builder, program, motion) if motion else _prediction(builder, program)
    if (size := sum(len(data) for _, _, data in builder.constants)) > MOST_BYTES:
        raise ValueError(
            f"The model has {size / 2**30:.1f} GB of constants, and ONNX holds 2. "
            "Export one output or fewer points."
        )
    graph = builder.graph(name, *signature)
    for (kind, shape, data), key in builder.constants.items():
        values = np.frombuffer(data, kind).reshape(shape)
        graph.initializer.append(onnx.numpy_helper.from_array(values, key))
    model = onnx.helper.make_model(
        graph,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="surrogate",
        doc_string="\n".join(description(program)),
    )
    variables = {"inputs": program.inputs, "outputs": program.outputs}
    metadata = {key: json.dumps(list(map(attrs.asdict, own))) for key, own in variables.items()}
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _prediction(builder: Builder, program: Program) -> Signature:
    predict = program.functions["predict"]
    builder.add("Identity", builder.call(predict, ["x"], "x"), output="y")
    return {"x": ["n", predict.inputs[0].size]}, {"y": ["n", predict.output.size]}


def _roll_out(builder: Builder, program: Program, motion: Motion) -> Signature:
    """Whole runs, with one step of the equations from each of the `times` to the next."""
    add, (start, decode) = builder.add, (program.functions[key] for key in ("start", "decode"))
    size, m = start.output.size, decode.output.size
    inputs: Shapes = {"x": ["n", len(program.inputs)], "signals": ["n", "t", len(motion.signals)]}
    inputs = {key: shape for key, shape in inputs.items() if shape[-1]}
    inputs |= {key: ["n", m] for key in motion.needs}
    rows = add("Shape", next(iter(inputs), np.ones(1)), end=1)

    def for_each_run(values: object) -> str:
        return add("Expand", values, add("Concat", rows, [1], axis=0))

    def one_later(series: str) -> str:
        rest, last = (add("Slice", series, [first], [2**62]) for first in (1, -1))
        return add("Concat", rest, last, axis=0)

    starts = ("initial", "velocity")
    given = for_each_run([[float(key in motion.needs) for key in starts]])
    known = [key if key in motion.needs else for_each_run(np.zeros((1, m))) for key in starts]
    series = {"h": add("Sub", one_later("times"), "times")}
    if motion.signals:
        series["before"] = add("Transpose", "signals", perm=[1, 0, 2])
        series["after"] = one_later(series["before"])
    if "curvature" in program.functions:
        series["curvature"] = _curvatures(builder, program.functions["curvature"], series)
    at_first = add("Gather", "signals", 0, axis=1) if motion.signals else ""
    first = builder.call(start, ["x", at_first, *known, given], given)
    body = _step(builder.inner(), program, motion, rows, list(series))
    outputs = ["last", "states"]  # those before each step, so the last step is of no account
    builder.add(
        "Scan", first, *series.values(), output=outputs, body=body, num_scan_inputs=len(series)
    )
    states = add("Reshape", add("Transpose", "states", perm=[1, 0, 2]), [-1, size])
    shape = add("Concat", rows, add("Shape", "times"), [m], axis=0)
    add("Reshape", builder.call(decode, [states], states), shape, output="y")
    return inputs | {"times": ["t"]}, {"y": ["n", "t", m]}


def _curvatures(builder: Builder, curvature: Function, series: dict[str, str]) -> str:
    """(t, n, p): for each step, from the four samples that are nearest to it."""
    add, shape = builder.add, builder.add("Shape", series["before"])
    count = add("Gather", shape, 0)
    last = add("Sub", count, 1)
    first = add("Max", add("Min", add("Range", -1, last, 1), add("Sub", count, 4)), 0)
    places = add("Min", add("Add", add("Unsqueeze", first, [1]), np.arange(4)), last)
    samples = add("Transpose", add("Gather", series["before"], places), perm=[0, 2, 1, 3])
    steps = add("Unsqueeze", add("Gather", series["h"], add("Slice", places, [0], [3], [1])), [1])
    steps = add("Expand", steps, add("Concat", add("Shape", samples, end=2), [3], axis=0))
    rows = [
        add("Reshape", name, [-1, each.size])
        for name, each in zip((samples, steps), curvature.inputs, strict=True)
    ]
    return add("Reshape", builder.call(curvature, rows, rows[0]), shape)


def _step(
    builder: Builder, program: Program, motion: Motion, rows: str, series: list[str]
) -> object:
    """The body of the loop. A step for which the equations do not hold gives NaN."""
    shortest, longest = motion.step_range * (1 + 2 * STEP_TOLERANCE * np.array([-1, 1]))
    step = only_where(program.functions["step"], lambda h: (shortest <= h) & (h <= longest), -1)
    h = builder.add("Expand", "h", builder.add("Concat", rows, [1], axis=0))
    builder.add(
        "Identity",
        builder.call(step, ["x", "state", "before", "after", "curvature", h], h),
        output="next",
    )
    builder.add("Identity", "state", output="kept")
    state, signals = ["n", step.output.size], ["n", len(motion.signals)]
    inputs: Shapes = {"state": state} | {key: [] if key == "h" else signals for key in series}
    return builder.graph("step", inputs, dict.fromkeys(("next", "kept"), state))
