"""Finding the files that a pattern stands for, in the order that people number them."""

import glob
import re
from pathlib import Path

_WHOLE = re.compile(r"(\d+)")
_DECIMAL = re.compile(r"((?:(?<=[_=])-)?\d+(?:\.\d+)?)")


def find_snapshots(pattern: str) -> list[Path]:
    """The files that match, in natural order: run_2 before run_10."""
    paths = glob.glob(pattern, recursive=True) or [pattern] * Path(pattern).exists()  # noqa: PTH207
    if not paths:
        raise FileNotFoundError(f"No file matches '{pattern}'.")
    # 0.05 comes before 0.1, unless there is a 0.10 too: then the point only parts two counters.
    decimals = {path: _natural(path, _DECIMAL) for path in paths}
    order = (
        decimals
        if len(set(decimals.values())) == len(paths)
        else {p: _natural(p, _WHOLE) for p in paths}
    )
    return [Path(path) for path in sorted(sorted(paths), key=order.__getitem__)]


def _natural(path: str, number: re.Pattern[str]) -> tuple[str | float, ...]:
    parts = number.split(path.lower())
    return tuple(float(part) if place % 2 else part for place, part in enumerate(parts))
