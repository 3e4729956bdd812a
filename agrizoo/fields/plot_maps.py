"""Draw a report's map of plots, each coloured by one of its measurements."""

from collections.abc import Sequence
from html import escape
from itertools import islice

import numpy as np
import shapely
from PIL import ImageColor

from agrizoo.imagery.html import swatch
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Shape

MAX_MAPPED, MAX_NAMED = 20_000, 150
RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")  # viridis


def ramp_colours(fractions: Array) -> Array:
    """Return the 8-bit colour of each value from 0 to 1, along a new last axis. NaN is white."""
    stops, bands = np.linspace(0, 1, len(RAMP)), np.transpose([ImageColor.getrgb(colour) for colour in RAMP])
    return np.nan_to_num(np.stack([np.interp(fractions, stops, band) for band in bands], -1), nan=255).astype(np.uint8)


def plot_map(
    source: str,
    shape: Shape,
    plots: Array,
    names: Sequence[str],
    values: Sequence[float | None],
    caption: str,
    style: str = "{:.1f}",
) -> str:
    """Return the HTML of a map, or nothing if there are too many plots to draw.

    Args:
        source: the `data_url` of a picture of the raster.
        shape: the height and width of the raster.
        plots: the polygons, in the raster's pixel coordinates.
        names, values: the label and the measurement of each plot. A plot without a value is not drawn.
        caption: what the values are.
        style: the format of a value.
    """
    if len(plots) > MAX_MAPPED:
        return ""
    height, width = shape
    low, high = (pick((value for value in values if value is not None), default=0) for pick in (min, max))
    step, size = (high - low) / len(RAMP), max(shape)
    paths: list[str] = []
    labels: list[str] = []
    plots = shapely.simplify(plots, size / 2000)
    for polygon, outline, name, value in zip(plots, _outlines(plots), map(escape, names), values, strict=True):
        if value is None:
            continue
        colour = RAMP[min(len(RAMP) - 1, int((value - low) / (step or 1)))]
        paths.append(f'<path d="{outline}" fill="{colour}"><title>{name}: {style.format(value)}</title></path>')
        if len(labels) <= MAX_NAMED:
            labels.append(f'<text x="{polygon.centroid.x:.1f}" y="{polygon.centroid.y:.1f}">{name}</text>')
    if len(labels) > MAX_NAMED:
        labels = []
    legend = "".join(
        swatch(colour, f"{style.format(low + number * step)} to {style.format(low + (number + 1) * step)}")
        for number, colour in enumerate(RAMP if step else RAMP[:1])
    )
    return (
        f'<figure class=map><svg viewBox="0 0 {width} {height}" font-size="{size / 48:.1f}">'
        f'<image href="{source}" width="{width}" height="{height}" preserveAspectRatio="none"/>'
        f'{"".join(paths)}<g stroke-width="{size / 300:.1f}">{"".join(labels)}</g></svg>'
        f"<figcaption>{escape(caption)}:{legend}</figcaption></figure>"
    )


def _outlines(plots: Array) -> list[str]:
    """Return the SVG path of each plot."""
    parts, plot_of_part = shapely.get_parts(plots, return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points = (f"{x:.1f},{y:.1f}" for x, y in shapely.get_coordinates(rings).tolist())
    outlines = [""] * len(plots)
    for plot, count in zip(plot_of_part[part_of_ring], shapely.get_num_coordinates(rings).tolist(), strict=True):
        outlines[plot] += f"M{' '.join(islice(points, count))}Z"
    return outlines
