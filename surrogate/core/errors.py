"""What can go wrong for a user, as opposed to a bug."""

import importlib
from collections.abc import Sequence
from typing import Any

from surrogate.core.wording import counted, listed


class FileFormatError(ValueError):
    """A file is damaged, foreign or too new. It has been left as it was."""


class PluginError(ValueError):
    """A component is unknown, or the plugin that offers it is faulty."""


class MissingExtraError(ImportError):
    """An optional library is needed and not installed."""


class SurrogateWarning(UserWarning):
    """A result holds, with a caveat that the user should know."""


class UntestedWarning(SurrogateWarning):
    """The runs leave much of their box untested."""


class RowsWarning(SurrogateWarning):
    """A caveat about some of the user's rows. `{rows}` in its text stands for their numbers."""

    def __init__(self, template: str, rows: Sequence[int]) -> None:
        super().__init__(template, rows)
        self.template, self.rows = template, sorted(rows)

    def __str__(self) -> str:
        return self.naming(self.rows, ", counting from 0")

    def naming(self, numbers: Sequence[object], remark: str = "", noun: str = "row") -> str:
        """The text, with other numbers for the rows, such as their lines in a file."""
        rows = f"{counted(len(numbers), noun)} ({listed(numbers, 10)}{remark})"
        return self.template.replace("{rows}", rows)


def require(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which could not be imported ({error}). Install the extra "
            f"'{extra}': in the project's folder, run pip install '.[{extra}]'."
        ) from error
