"""HTML in which all text is escaped, unless it was made here."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, final

from surrogate.core.errors import require
from surrogate.plots.style import BLUE, INK, ORANGE

Draw: TypeAlias = Callable[..., object]  # takes `ax`

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = f"""
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; background: white; max-width: 990px;
  margin: 2.5em auto; padding: 0 20px; overflow-wrap: anywhere }}
h1 {{ font-size: 1.8em; margin: 0 }}
h2 {{ font-size: 1.25em; margin: 2em 0 .3em; padding-top: .8em; border-top: 1px solid #dde2e8 }}
h3 {{ font-size: 1em; margin: 1em 0 .3em }}
h2, h3 {{ break-after: avoid }}
p {{ margin: .3em 0 .9em; color: #4d5763 }}
.tiles, .plots {{ display: flex; flex-wrap: wrap; align-items: flex-start }}
.tiles {{ gap: 12px; margin: 1.2em 0; align-items: stretch }}
.tiles div {{ flex: 1 1 140px; background: #f1f5fa; border-radius: 6px; padding: 12px 16px;
  font-size: .9em; line-height: 1.35 }}
.tiles b {{ display: block; font-size: 2em; color: {BLUE} }}
ul {{ list-style: none; padding: 0 }}
li {{ border-left: 4px solid {BLUE}; padding: 3px 12px; margin: 6px 0 }}
li.caution {{ border-color: {ORANGE}; background: #fdf4ec }}
.scroll {{ overflow-x: auto }}
table {{ border-collapse: collapse; min-width: 50%; margin: .5em 0 1em; font-size: .93em;
  font-variant-numeric: tabular-nums; overflow-wrap: normal }}
th, td {{ text-align: right; padding: 4px 12px; border-bottom: 1px solid #e8ecf0 }}
th:first-child, td:first-child {{ text-align: left }}
th {{ color: #4d5763; border-color: #aab3bd; vertical-align: bottom }}
img {{ max-width: 100%; break-inside: avoid; margin-bottom: 8px }}
pre {{ background: #f6f8fa; padding: 12px; font-size: .85em; white-space: pre-wrap }}
"""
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
class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """An element. Write `class_` for the attribute `class`."""
    pairs = "".join(f' {k.rstrip("_")}="{html.escape(v)}"' for k, v in attributes.items())
    inner = "".join(c if isinstance(c, Markup) else html.escape(c) for c in children)
    return Markup(
        f"<{name}{pairs}>" if name in ("img", "meta") else f"<{name}{pairs}>{inner}</{name}>"
    )


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    head = tag("tr", *(tag("th", title) for title in titles))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


def picture(about: str, *panels: Draw, width: float, height: float = 2.6) -> Markup:
    """Plots side by side with one y axis, on a share `width` of the page and `height` inches."""
    style, figures = require("matplotlib.style", "plots"), require("matplotlib.figure", "plots")
    image = io.BytesIO()
    with style.context(["default", PLOT_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = figures.Figure(figsize=(10.2 * width, height), layout="constrained")
        (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
        for draw, ax in zip(panels, row, strict=True):
            draw(ax=ax)
        for ax in row[1:]:
            ax.set_ylabel("")
            ax.legend_ = None
        figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return tag("img", src=source, alt=about)


def plots(pictures: Iterable[Markup]) -> Markup:
    return tag("div", *pictures, class_="plots")


def page(title: str, opening: Sequence[Markup], sections: Mapping[str, Sequence[Markup]]) -> str:
    """Sections with nothing in them are left out."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=POLICY, **{"http-equiv": "Content-Security-Policy"}),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(STYLE)),
    )
    filled = (tag("section", tag("h2", name), *parts) for name, parts in sections.items() if parts)
    body = tag("body", tag("h1", title), *opening, *filled)
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
