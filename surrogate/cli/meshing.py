"""The mesh on which a command asks a model whose runs each had their own."""

import os
import subprocess
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from surrogate.emulator import Emulator

mesh_option = click.option(
    "--mesh",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The mesh of the shape, if each run had its own.",
)
mesher_option = click.option(
    "--mesher",
    metavar="COMMAND",
    help="If the shape varies, what writes that mesh for a design: 'python mesh.py {r}'.",
)


def on_mesh(emulator: "Emulator", mesh: Path) -> "Emulator":
    from surrogate.files.shapes import moved, nodes_move, read_shape

    if nodes_move(emulator):
        raise ValueError("This model predicts its own nodes. Leave out --mesh.")
    return moved(emulator, read_shape(emulator, mesh))


def on_each_mesh(emulator: "Emulator", mesher: str, mesh: Path) -> Callable[[Any], "Emulator"]:
    """From a design's inputs to the model on its mesh. The mesher runs without a shell."""
    from surrogate.learning import placeholders
    from surrogate.learning.program import split_command

    if mesh.is_absolute() or ".." in mesh.parts:
        raise click.UsageError("With --mesher, --mesh names the file that it writes in its folder.")
    names, words = emulator.inputs.names, split_command([mesher], {str(mesh)})
    if not placeholders.formats((("--mesher", os.fsencode(word)) for word in words), names):
        raise click.UsageError(f"--mesher names no input. Write it like 'mesh.py {{{names[0]}}}'.")

    @lru_cache(64)  # designs that differ only in their loads share a mesh
    def meshed(command: tuple[bytes, ...]) -> "Emulator":
        with TemporaryDirectory() as folder:
            ended = subprocess.run(command, cwd=folder, input=b"", capture_output=True, check=False)
            if ended.returncode or not (folder / mesh).exists():
                said = (ended.stderr or ended.stdout).decode(errors="replace")[-300:]
                raise ValueError(
                    f"'{os.fsdecode(b' '.join(command))}' did not write {mesh}. {said} Correct it, "
                    "or rule out that design with --input or --condition."
                )
            return on_mesh(emulator, folder / mesh)

    def placed(x: Any) -> "Emulator":
        values = dict(zip(names, x.tolist(), strict=True)) | {"here": str(Path.cwd())}
        return meshed(tuple(placeholders.fill(os.fsencode(word), values) for word in words))

    return placed
