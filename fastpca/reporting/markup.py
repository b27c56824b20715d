"""Pieces of a page. Everything that is not `Markup` is written as text."""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; margin: 0 }
main { max-width: 62rem; margin: auto; padding: 1rem 1.2rem 4rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin-bottom: .3rem }
h2 { margin-top: 2.6rem; border-bottom: 1px solid #ccc }
nav a { margin-right: 1.2rem; color: #1f4e79; display: inline-block }
.table { overflow-x: auto; margin-top: .3rem }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums }
figcaption, .aside { color: #555; font-size: .88rem }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e4e4e4 }
th, td { overflow-wrap: normal }
th:first-child, .words { text-align: left }
td:not(.words) { white-space: nowrap }
.loading { border-left: 1px solid #ccc } td.interval { color: #555 }
.positive { background: #f6d5cf } .negative { background: #d3e3f3 }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: flex-start }
figure { margin: 1.4rem 0; max-width: 100% }
img + figcaption { max-width: 36rem }
img { max-width: 100%; height: auto } svg { vertical-align: middle; fill: #1f4e79 }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    __slots__ = ()


def tag(name: str, *content: Any, **attributes: Any) -> Markup:
    inner = "".join(each if isinstance(each, Markup) else escape(str(each)) for each in content)
    listed = "".join(
        f' {key.rstrip("_")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>" + ("" if name == "img" else f"{inner}</{name}>"))


def bullets(lines: list[str]) -> Markup:
    return tag("ul", *(tag("li", line) for line in lines))


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def format_percent(fraction: float) -> str:
    """With as many digits as show that `fraction` is below 1, up to two decimals."""
    digits = next((count for count in (0, 1) if round(100 * fraction, count) < 100), 2)
    return f"{fraction:.{digits}%}"


def words(value: Any) -> Markup:
    return tag("td", value, class_="words")


def correlation(value: float) -> Markup:
    shade = {} if abs(value) < 0.5 else {"class_": "positive" if value > 0 else "negative"}
    return tag("td", f"{round(value, 2) + 0:.2f}", **shade)


def histogram(counts: np.ndarray) -> Markup:
    heights = np.where(counts > 0, np.maximum(20 * counts / counts.max(), 1), 0)
    path = "".join(f"V{20 - height:.1f}h4" for height in heights)
    shape = tag("path", d=f"M0 20{path}V20z")
    return tag(
        "td",
        tag(
            "svg",
            shape,
            width=4 * len(counts),
            height=20,
            role="img",
            **{"aria-label": "histogram"},
        ),
    )


def table(
    frame: pd.DataFrame, caption: str, formats: dict[Any, Any], usual: Any = number
) -> Markup:
    """A format is a specification, or a function that gives text or a whole cell."""

    def cell(value: Any, form: str | Callable[[Any], Any]) -> Markup:
        if np.ndim(value) == 0 and pd.isna(value):
            return tag("td")
        found = format(value, form) if isinstance(form, str) else form(value)
        return found if isinstance(found, Markup) else tag("td", found)

    forms = [formats.get(name, usual) for name in frame]
    head = [
        tag("th", name, **({"class_": "words"} if form is words else {}))
        for name, form in zip(frame, forms, strict=True)
    ]
    rows = [(label, list(map(cell, values, forms))) for label, *values in frame.itertuples()]
    return wrap_table(head, rows, caption)


def wrap_table(headers: list[Markup], rows: list[tuple[Any, list[Markup]]], caption: str) -> Markup:
    """`rows` are labels with their cells. The caption is outside, where it can be wider."""
    head = tag("thead", tag("tr", tag("th"), *headers))
    body = tag(
        "tbody", *(tag("tr", tag("th", label, scope="row"), *cells) for label, cells in rows)
    )
    scrollable = tag("div", tag("table", head, body), class_="table")
    return tag("figure", tag("figcaption", caption), scrollable)


def picture(figure: Figure, caption: str) -> Markup:
    figure.savefig(
        buffer := io.BytesIO(),
        format="png",
        dpi=120,
        metadata={"Software": None},
        pil_kwargs={"compress_level": 2},
    )
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    width, height = (figure.get_size_inches() * 96).round().astype(int)
    image = tag("img", src=source, alt=caption, width=width, height=height)
    return tag("figure", image, tag("figcaption", caption))


def document(title: str, *content: Markup) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f'<link rel="icon" href="data:,">{tag("title", title)}<style>{STYLE}</style></head>\n'
        f"<body>{tag('main', *content)}</body></html>\n"
    )
