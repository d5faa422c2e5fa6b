"""The design-point log of Ansys Workbench, which keeps the results of earlier models too."""

import re
from collections.abc import Sequence

from surrogate.core.wording import counted
from surrogate.files.table import warn

_PARAMETER = re.compile(r"(P\d+) - ([^,;\[]+?)\s*(?:\[[^\]]*\])?\s*(?:[,;]|$)")


def is_log(lines: Sequence[str]) -> bool:
    return any("Design Points" in line and "ansys workbench" in line.lower() for line in lines[:5])


def last_block(source: str, lines: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The log with its earlier blocks blanked out, and the column behind each parameter's name."""
    filled = [i for i, line in enumerate(lines) if line.strip() and not line.startswith("#")]
    runs = [i for i in filled if not lines[i].startswith("Name")]
    headers = [i for i in filled if lines[i].startswith("Name") and runs and i < runs[-1]]
    if not headers:
        return list(lines), {}
    header = headers[-1]
    notices = [i for i, line in enumerate(lines) if line.startswith("#") and "invalidated" in line]
    start = max([header, *(i for i in notices if i < runs[-1])])
    if earlier := sum(i < start for i in runs):
        warn(
            f"{source} holds several blocks of design points. Using the last, of "
            f"{counted(len(runs) - earlier, 'row')}; the {earlier} before it were invalidated."
        )
    if notices and notices[-1] > runs[-1]:
        warn(f"{source} says that its last block was invalidated too: the model has since changed.")
    aliases = {name: column for line in lines[:header] for column, name in _PARAMETER.findall(line)}
    block = [line if i == header or start < i <= runs[-1] else "" for i, line in enumerate(lines)]
    return block, aliases
