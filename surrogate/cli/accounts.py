"""What the commands say about a model."""

from collections.abc import Collection, Sequence

from surrogate.core.wording import listed
from surrogate.encoding.inputs import InputCodec
from surrogate.files.fields import Field
from surrogate.files.training import Training


def source_lines(training: Training) -> list[str]:
    """The inputs with their categories, the outputs with their shapes, and the other columns."""
    X, unused = training.X, training.unused
    fields = [Field(n, y.row_shape, 0, y.dtype.kind == "c") for n, y in training.outputs.items()]
    inputs = zip(X.columns or training.table.inputs, X.categories or (), strict=True)
    named = [f"{name} ({listed(labels, 6)})" if labels else name for name, labels in inputs]
    remeshed = training.meshes[0].locations if training.meshes else ()
    lines = [f"Inputs: {listed(named, 60)}", output_line(fields, remeshed)]
    slopes = training.derivatives.items()
    meanings = [f"{stack.columns[0]} ({y} by {x or 'each input'})" for (y, x), stack in slopes]
    lines += [f"Gradients: {listed(meanings)}"] * bool(meanings)
    reasons = [f"{name} ({reason})" for name, reason in unused.items()]
    return lines + [f"Not used: {listed(reasons)}"] * bool(unused)


def input_lines(inputs: InputCodec, most: int = 30) -> list[str]:
    """What each input was in training."""
    if len(inputs.names) > most:
        return [f"Inputs: {listed(inputs.names, 24)}"]
    each = zip(inputs.names, inputs.categories, inputs.low, inputs.high, strict=True)
    return ["Inputs:"] + [
        f"  {name}: {listed(labels) if labels else f'{low:.6g} to {high:.6g}'}"
        for name, labels, low, high in each
    ]


def output_line(fields: Sequence[Field], remeshed: Collection[str] = ()) -> str:
    titles = (f"{f.name} (on each run's mesh)" if f.name in remeshed else _title(f) for f in fields)
    return f"Outputs: {listed(titles)}"


def _title(field: Field) -> str:
    kind = "complex " * field.is_complex
    size = " x ".join(map(str, field.shape))
    return f"{field.name} ({size} {kind}values)" if field.shape else field.name
