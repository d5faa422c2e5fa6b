"""One self-contained page that answers "can I trust it?"."""

import os
from typing import Any

from surrogate.analysis.study import Study
from surrogate.report import markup, sections, verdict
from surrogate.storage.atomic import replacing

__all__ = ["render", "write"]


def render(model: Any, title: str = "Surrogate model") -> str:
    """The page for a fitted `Surrogate`, or for a `Study` of one, as HTML."""
    study = Study.of(model)
    return markup.page(
        title=title,
        purpose=sections.purpose(study),
        headline=verdict.headline(study),
        overview=verdict.overview(study),
        cautions=verdict.cautions(study),
        sections=sections.body(study),
    )


def write(model: Any, path: str | os.PathLike[str], title: str = "Surrogate model") -> None:
    """`render` to a file, which is whole or not there."""
    with replacing(path) as scratch:
        scratch.write_text(render(model, title), encoding="utf-8", errors="replace")
