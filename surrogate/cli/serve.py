"""`surrogate serve`: the model over HTTP, for tools in any language."""

import ipaddress
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli.meshing import mesh_option, on_mesh
from surrogate.cli.shared import model_argument
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed

if TYPE_CHECKING:
    from surrogate.emulator import Emulator


@click.command()
@model_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=4242,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--name", default="forward", show_default=True, help="What clients call the model.")
@mesh_option
def serve(model: Path, host: str, port: int, name: str, mesh: Path | None) -> None:
    """Serve MODEL to UM-Bridge clients: values, gradients and Jacobians."""
    from surrogate import server
    from surrogate.emulator import Emulator
    from surrogate.files.shapes import remeshed_fields

    emulator = Emulator.load(model)
    if mesh:
        emulator = on_mesh(emulator, mesh)
    elif fields := remeshed_fields(emulator):
        message = (
            f"Each run had a mesh of its own, so the values of {listed(fields)} belong to no "
            "mesh. Give --mesh new.vtu to serve them on its nodes."
        )
        warnings.warn(message, SurrogateWarning, stacklevel=1)
    inputs, outputs = emulator.inputs, emulator.outputs
    bridge = server.Bridge(emulator.meshless, name)
    with server.listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            message = f"Anyone who can reach {address} can call the model: there is no password."
            warnings.warn(message, SurrogateWarning, stacklevel=1)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        order = ", ".join(outputs.names or ()) or f"shape {outputs.shape or (1,)} in C order"
        parts = ", each as its real and imaginary part" if outputs.is_complex else ""
        categories = zip(inputs.names, inputs.categories, strict=True)
        lines = [
            f"Input vector ({bridge.inputs}): {', '.join(inputs.names)}",
            *(f"  {title}: {server.numbered(labels)}" for title, labels in categories if labels),
            f"Output vector ({bridge.outputs}): {order}{parts}",
            *_layout_lines(emulator),
            f"Serving '{name}' at {url} (Ctrl-C stops it)",
        ]
        click.echo("\n".join(lines))
        server.run(bridge, listener)


def _layout_lines(emulator: "Emulator") -> Iterator[str]:
    """Where each output starts, if the vector holds several that the columns do not name."""
    notes = {
        each.name: "null, since it needs --mesh" if each.lacks_mesh else each.formula_text
        for each in emulator.derived
    }
    for each in emulator.outputs.quantities:
        if emulator.outputs.from_dict or each.name in notes:
            note = notes.get(each.name, f"shape {each.shape or (1,)}")
            yield f"  {each.name}: from {each.columns[0]} on, {note}"
