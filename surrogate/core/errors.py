"""What can go wrong for a user, as opposed to a bug."""

import importlib
from typing import Any


class FileFormatError(ValueError):
    """A file is damaged, foreign or too new. It has been left as it was."""


class PluginError(ValueError):
    """A component is unknown, or the plugin that offers it is faulty."""


class MissingExtraError(ImportError):
    """An optional library is needed and not installed."""


class SurrogateWarning(UserWarning):
    """A result holds, with a caveat that the user should know."""


def require(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which could not be imported ({error}). Install the extra "
            f"'{extra}': in the project's folder, run pip install '.[{extra}]'."
        ) from error
