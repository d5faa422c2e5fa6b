"""`surrogate serve`: the model over HTTP, for tools in any language."""

import ipaddress
import warnings
from pathlib import Path

import click

from surrogate.cli.shared import model_argument
from surrogate.core.errors import SurrogateWarning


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
def serve(model: Path, host: str, port: int, name: str) -> None:
    """Serve MODEL to UM-Bridge clients: values, gradients and Jacobians."""
    from surrogate import server
    from surrogate.emulator import Emulator

    emulator = Emulator.load(model)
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
            *(
                f"  {each.name}: from {each.columns[0]} on, "
                + ("null, since it needs a mesh" if each.lacks_mesh else str(each.definition))
                for each in emulator.derived
            ),
            f"Serving '{name}' at {url} (Ctrl-C stops it)",
        ]
        click.echo("\n".join(lines))
        server.run(bridge, listener)
