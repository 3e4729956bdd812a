"""A page that shows a prescription's map and its totals, to look at before it is applied."""

import numpy as np
from PIL import Image

from agrizoo.fields.plot_maps import ramp_colours
from agrizoo.fields.rate_grids import OUTSIDE, UNTREATED, RateMap, rasterised
from agrizoo.imagery import html
from agrizoo.text import format_area

SIDE = 1200
LIMITS = "This map has not been tested on a machine. Check it on the terminal, and test it with water first."


def rate_page(rate_map: RateMap) -> str:
    """Return the page. Higher rates are darker, and a treated cell shows even if it is smaller than a pixel."""
    summary, unit, (height, width) = rate_map.summary, rate_map.unit, rate_map.sides
    metres = max(height, width) / SIDE
    grid = rasterised(rate_map, metres, all_touched=metres > rate_map.cell / 2)
    colours = np.empty((len(grid.rates), 3), np.uint8)
    colours[OUTSIDE], colours[UNTREATED] = (255, 255, 255), (215, 210, 200)
    colours[UNTREATED + 1 :] = ramp_colours(np.linspace(0, 1, len(colours) - 2)[::-1])
    by_rate = dict(zip(grid.rates.tolist(), colours, strict=True))
    legend = "".join(
        html.swatch(f"#{by_rate[row['rate']].tobytes().hex()}", f"{row['rate']:g} {unit.name}")
        for row in summary["rates"]
    )
    caption = f"{width:.4g} by {height:.4g} m, with north up:"
    figure = html.figure(html.data_url(Image.fromarray(colours[grid.levels])), caption, legend, wide=True)
    rows = [
        {
            "rate": f"{row['rate']:g} {unit.name}",
            "area": format_area(row["area_m2"]),
            f"product, {unit.product}": row["product"],
        }
        for row in summary["rates"]
    ]
    total = {"rate": "all", "area": format_area(summary["field_m2"]), f"product, {unit.product}": summary["product"]}
    parts = [html.limits("Limits.", LIMITS), f"<div class=images>{figure}</div>", html.table([*rows, total], "the map")]
    if summary["breaks"]:
        parts.append(f"<p>The zones meet at an index of {', '.join(f'{each:.4g}' for each in summary['breaks'])}.</p>")
    return html.page(f"Prescription from {rate_map.zones.path.name}", parts)
