"""The parts of a report: one self-contained HTML page without scripts. A user's text is always escaped."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from PIL import Image

from agrizoo.imagery.render import SIGNATURE

MAX_ROWS = 1000
OPENING = f"<!doctype html>\n<!-- {SIGNATURE} -->\n"
_HEAD = """<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>agrizoo report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; color: #1d231c }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: left } td.n { text-align: right }
.limits { background: #fff6dd; padding: .7em 1em } .images { display: flex; flex-wrap: wrap; gap: 1em }
figure { margin: 0; flex: 0 1 280px; overflow-wrap: anywhere } figure.map { flex-basis: 580px }
img, svg { width: 100%; max-height: 85vh; object-fit: contain; object-position: left }
span { white-space: nowrap }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 .8em; border: 1px solid #888 }
image { filter: grayscale(1) }
path { stroke: #fff; vector-effect: non-scaling-stroke; fill-rule: evenodd; fill-opacity: .85 }
text { text-anchor: middle; dominant-baseline: middle; fill: #fff; stroke: #000; paint-order: stroke }
</style>"""


def page(title: str, parts: Iterable[str]) -> str:
    """Return a full page. `title` is text, and `parts` are HTML."""
    return "\n".join([OPENING + _HEAD, f"<h1>{escape(title)}</h1>", *parts, "</html>\n"])


def limits(title: str, text: str) -> str:
    """Return a highlighted paragraph."""
    return f"<p class=limits><b>{escape(title)}</b> {escape(text)}</p>"


def data_url(image: Image.Image) -> str:
    """Return an image as a JPEG that is a part of the page."""
    image.convert("RGB").save(data := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def figure(source: str, caption: str, legend: str = "", wide: bool = False) -> str:
    """Return the image at a `data_url`. `caption` is text, and `legend` is HTML."""
    style, text = " class=map" if wide else "", escape(caption)
    return f'<figure{style}><img src="{source}" alt="{text}"><figcaption>{text}{legend}</figcaption></figure>'


def table(rows: Sequence[Mapping[str, Any]], file: str) -> str:
    """Return the first rows of the table in `file`, without its empty columns."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"<td class=n>{value:,.0f}" if abs(value) >= 1000 else f"<td class=n>{value:.4g}"
        return f"<td>{escape('' if value is None else str(value))}"

    columns = dict.fromkeys(key for row in rows[:MAX_ROWS] for key in row if row[key] is not None)
    lines = ["".join(f"<th>{escape(key)}" for key in columns)]
    lines += ["".join(cell(row.get(key)) for key in columns) for row in rows[:MAX_ROWS]]
    more = f"<p>These are the first {MAX_ROWS:,} of {len(rows):,} rows in {file}.</p>" if len(rows) > MAX_ROWS else ""
    return f"<div class=scroll><table><tr>{'<tr>'.join(lines)}</table></div>{more}"


def swatch(colour: str, text: str) -> str:
    """Return one entry of a legend."""
    return f'<span><i style="background:{colour}"></i>{escape(text)}</span> '
