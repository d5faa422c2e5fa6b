"""What `optimize`, `calibrate` and `propagate` share: names as users type them, and results."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.inputs import read_entry
from surrogate.cli.overwriting import publishing

if TYPE_CHECKING:
    from surrogate.decisions.minimize import Output
    from surrogate.emulator import Emulator

PICTURES = (".png", ".pdf", ".svg")

output_option = click.option(
    "-o",
    "--output",
    type=shared.NEW_FILE,
    help="A .csv, .tsv, .xlsx, .parquet, .npz, .h5 or .mat file for the full result.",
)
plot_option = click.option("--plot", type=shared.NEW_FILE, help="A .png, .pdf or .svg file.")
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same result."
)


def input_option(text: str) -> Callable[[shared.Command], shared.Command]:
    return click.option("--input", "inputs", metavar="NAME=RANGE", multiple=True, help=text)


def input_entries(emulator: "Emulator", texts: tuple[str, ...]) -> dict[str, Any]:
    """As `surrogate learn` reads them, with names and labels spelt as the model has them."""
    codec, entries = emulator.inputs, {}
    for text in texts:
        name, _, entry = (part.strip() for part in text.partition("="))
        if (name := spelt(name, codec.names, "input")) in entries:
            raise ValueError(f"Got --input {name} twice. Give each input once.")
        if labels := codec.categories[codec.names.index(name)]:
            words = [entry] if entry in labels else [w.strip(" '\"") for w in entry.split(",")]
            entries[name] = {spelt(word, labels, f"label of {name}") for word in words}
            continue
        try:
            entries[name] = read_entry(entry)
        except (TypeError, ValueError):
            raise ValueError(
                f"Got --input {text}. Write it like nu=0.2:0.4, k=1e-3:10:log, ribs=2:8:int, "
                "t=1,1.5,2, F=500 or 'E=norm(210,5)'."
            ) from None
    return entries


def spelt(text: str, names: Any, what: str) -> str:
    """The one of the `names` that the text stands for, whatever its case and padding."""
    from surrogate.core.wording import listed
    from surrogate.files.cells import key

    found = [text] if text in names else [name for name in names if key(name) == key(text)]
    if len(found) != 1:
        raise ValueError(f"The model has no {what} '{text}'. It has {listed(names, 24)}.")
    return str(found[0])


def output_named(emulator: "Emulator", text: str, inputs: tuple[str, ...] = ()) -> "Output":
    """An output or one of the `inputs` by its name, or one value as `predict` titles it: T_12."""
    import numpy as np

    from surrogate.files.cells import key
    from surrogate.files.fields import output_fields

    layout, fields = emulator.outputs, output_fields(emulator)
    known = {*(layout.names or ()), *(quantity.name for quantity in layout.quantities)}
    names = list(dict.fromkeys([*(field.name for field in fields), *sorted(known), *inputs]))
    if text.isdecimal() and text not in names:
        return int(text)
    for field in fields if key(text) not in map(key, names) else ():
        pattern = re.escape(key(field.name)) + r"_(\d+)" * len(field.shape)
        if found := re.fullmatch(pattern, key(text)):
            index = [int(number) - 1 for number in found.groups()]
            if all(0 <= i < length for i, length in zip(index, field.shape, strict=True)):
                return field.start + int(np.ravel_multi_index(index, field.shape))
    if (name := spelt(text.strip(), names, "output")) in (*known, *inputs):
        return name
    if len(layout.quantities) > 1:
        raise ValueError(f"{name} holds several quantities. Name one value, as in {name}_1.")
    return layout.quantities[0].name


@contextmanager
def results(
    output: Path | None, plot: Path | None, *sources: Path | None
) -> Iterator[Callable[[Mapping[str, Any], Callable[..., Any] | None], None]]:
    """Gives a function that writes a table and draws a plot. Their names are checked first."""
    from surrogate.core.errors import require
    from surrogate.files.output import WRITERS, write_table

    for path, suffixes in ((output, WRITERS), (plot, PICTURES)):
        if path and path.suffix.lower() not in suffixes:
            raise ValueError(f"Cannot write {path}. End its name in one of {', '.join(suffixes)}.")
    figure = plot and require("matplotlib.figure", "plots").Figure(layout="constrained")
    with ExitStack() as stack:
        table, picture = (
            p and stack.enter_context(publishing(p, *sources)) for p in (output, plot)
        )

        def write(columns: Mapping[str, Any], draw: Callable[..., Any] | None) -> None:
            if table:
                write_table(table, [columns])
            if picture and figure and draw:
                draw(ax=figure.add_subplot())
                figure.savefig(picture, dpi=150)

        yield write


def input_columns(names: tuple[str, ...], X: Any) -> dict[str, Any]:
    """As `surrogate predict` reads them back."""
    return {
        name: column if isinstance(column[0], str) else column.astype(float)
        for name, column in zip(names, X.T, strict=True)
    }
