"""What a page is made of, and the filling of its templates, which escapes all text."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias, final

import attrs

from surrogate.core.errors import require
from surrogate.plots.style import BLUE, INK, ORANGE

Draw: TypeAlias = Callable[..., object]  # takes `ax`

PIXELATED = b"image-rendering:crisp-edges;image-rendering:pixelated"
PLOT_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, and has letters that matplotlib lacks
    "svg.hashsalt": "surrogate",
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.edgecolor": "#8a929c",
    "axes.formatter.limits": (-3, 5),
    "text.color": INK,
}


@final
@attrs.frozen
class Picture:
    about: str
    base64: str  # of an SVG file
    width: float  # its share of the page
    caption: str = ""


@final
@attrs.frozen(kw_only=True)
class Passage:
    """A piece of a section. The parts that it has are shown in this order."""

    heading: str = ""
    text: str = ""
    titles: Sequence[str] = ()  # of a table
    rows: Sequence[Sequence[str]] = ()
    pictures: Sequence[Picture] = ()
    notes: Sequence[str] = ()
    command: str = ""
    account: Sequence[str] = ()  # lines of a model's description


def picture(
    about: str, *panels: Draw, width: float, height: float = 2.6, stacked: bool = False
) -> Picture:
    """Plots on a share `width` of the page and `height` inches.

    They stand side by side with one y axis, unless they are `stacked`.
    """
    style, figures = require("matplotlib.style", "plots"), require("matplotlib.figure", "plots")
    image = io.BytesIO()
    with style.context(["default", PLOT_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = figures.Figure(figsize=(10.2 * width, height), layout="constrained")
        grid = (len(panels), 1) if stacked else (1, len(panels))
        row = figure.subplots(*grid, sharey=not stacked, squeeze=False).ravel()
        for draw, ax in zip(panels, row, strict=True):
            draw(ax=ax)
        for ax in () if stacked else row[1:]:
            ax.set_ylabel("")
            ax.legend_ = None
        figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    svg = image.getvalue().replace(PIXELATED, b"")  # a browser would shrink a mesh's image jaggedly
    return Picture(about, base64.b64encode(svg).decode(), width)


def page(**content: object) -> str:
    """`templates/page.html`, filled in."""
    jinja = require("jinja2", "plots")
    templates = jinja.Environment(
        loader=jinja.PackageLoader("surrogate.report"),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    template = templates.get_template("page.html")
    return str(template.render(content, ink=INK, blue=BLUE, orange=ORANGE))
