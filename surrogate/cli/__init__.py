"""The `surrogate` command.

Each subcommand is the function of the same name in the module of the same name. `--help` imports
all of those modules, so they import NumPy and the rest of the package inside their functions.
A subcommand reports a user's mistake by raising ValueError or OSError, and a caveat by warning.
"""

import atexit
import gc
import importlib
import io
import sys
import warnings
from typing import Any, final

import click

from surrogate.cli.record import ARGUMENTS
from surrogate.cli.shared import printable
from surrogate.core.errors import MissingExtraError, SurrogateWarning

COMMANDS = (
    "demo",
    "fit",
    "derive",
    "predict",
    "validate",
    "show",
    "report",
    "serve",
    "export",
    "learn",
    "suggest",
    "optimize",
    "calibrate",
    "propagate",
    "plugins",
)
MISTAKES = (ValueError, OSError, MemoryError, MissingExtraError)
YOUNG_OBJECTS = 50_000  # between two collections


@final
class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As a whole process, which need not search its imports for garbage again and again."""
        gc.set_threshold(YOUNG_OBJECTS)
        atexit.register(gc.freeze)
        return super().__call__(*arguments, **options)

    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
            sys.stdout.reconfigure(errors="backslashreplace")
        # On Windows, click would expand patterns like "run_*.vtu", even in quotes.
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta[ARGUMENTS] = tuple(args)
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", SurrogateWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                path = (error.ctx or ctx).command_path
                message = error.format_message()
                if "unexpected extra argument" in message:
                    message += ". Put patterns in quotes, and commas between names."
                message += f" See '{path} --help'."
                raise click.UsageError(_one_line(message)) from error
            except BrokenPipeError:  # as after `| head`: click ends quietly
                raise
            except MISTAKES as error:
                if ctx.params["traceback"]:
                    raise
                raise click.ClickException(_explain(error)) from error


def _one_line(message: object) -> str:
    return " ".join(printable(str(message)).split())


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return _one_line(f"{error.filename}: {error.strerror}.")
    return _one_line(error) or type(error).__name__


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    click.echo(f"Warning: {_one_line(message)}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="surrogate-kit")
@click.option("--traceback", is_flag=True, help="Show where an error came from.")
def main(traceback: bool) -> None:
    """Build fast models of slow simulations from their runs, and use them."""
