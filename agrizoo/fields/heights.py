"""`measure_heights`: write the height and the volume of the crop in each plot, and a report."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from PIL import Image

from agrizoo.errors import ImageError, UsageError, require_choice
from agrizoo.fields.plot_heights import Heights, PlotHeight, heights_of_plots
from agrizoo.fields.plot_labels import PlotLabels
from agrizoo.fields.plot_maps import RAMP, plot_map, ramp_colours
from agrizoo.files import FilePath, as_path
from agrizoo.imagery import html
from agrizoo.imagery.image import Array
from agrizoo.imagery.layers import METRES, open_elevation
from agrizoo.imagery.mask_files import open_mask
from agrizoo.imagery.vectors import transformed
from agrizoo.imagery.windows import window_shape
from agrizoo.log import log
from agrizoo.results_folder import ResultsFolder

TABLE, REPORT = "plots.csv", "report.html"
LIMITS = (
    "Each figure is over all pixels of a plot, soil included. A surface model misses thin leaves, so young or sparse "
    "plants read too low. Check in the picture that bare soil is at 0 m."
)


def measure_heights(
    surface: FilePath,
    out: FilePath,
    *,
    plots: FilePath,
    ground: FilePath | None = None,
    mask: FilePath | None = None,
    z_unit: str | None = None,
) -> list[dict[str, Any]]:
    """Measure the crop's height in each plot, and write `plots.csv` and `report.html`.

    Args:
        surface: a surface model (DSM) of the crop.
        out: the folder for the results.
        plots: a file of polygons.
        ground: a model of the ground (DTM), on any grid. The best is a flight before emergence.
        mask: a mask that `predict` wrote. Without `ground`, the ground is interpolated from its soil. With `ground`,
            its soil corrects any shift and tilt between the two flights.
        z_unit: `m`, `cm`, `mm` or `ft`, for a model that does not state the unit of its heights.

    Returns:
        The rows of the table: each plot's attributes, `valid_percent`, `height_p95_m`, `height_mean_m` and `volume_m3`.
    """
    if ground is None and mask is None:
        raise UsageError("Heights need the ground. Give a ground model with --ground, or a mask of soil with --mask.")
    if z_unit is not None:
        require_choice("--z-unit", z_unit, METRES)
    path, labels = as_path(surface), PlotLabels(as_path(plots), PlotHeight._fields)
    with ExitStack() as stack:
        top = stack.enter_context(open_elevation(path, z_unit))
        bottom = None if ground is None else stack.enter_context(open_elevation(as_path(ground), z_unit))
        soil = None if mask is None else stack.enter_context(open_mask(as_path(mask)))
        if not labels.lie_on(top.grid):
            raise ImageError(
                f"{plots}: none of its plots lies on {path}. Check its CRS, and that longitude and latitude are not "
                "swapped."
            )
        folder = stack.enter_context(ResultsFolder(as_path(out), "height"))
        folder.require_summaries(TABLE, REPORT)
        outlines = labels.features.in_pixels(top.grid)
        heights = heights_of_plots(outlines, top, bottom, soil)
        rows = [row | plot._asdict() for row, plot in zip(labels.rows(str(path)), heights.plots, strict=True)]
        if missed := [index for index, plot in enumerate(heights.plots) if plot.height_mean_m is None]:
            log.warning("%s: %d plots have no height, such as %s.", plots, len(missed), labels.name_of(missed[0]))
        sources = [f"the ground model {ground}"] * bool(ground) + [f"the soil in {mask}"] * bool(mask)
        page = _report(path, ", levelled on ".join(sources), heights, outlines, labels, rows)
        folder.write_table(TABLE, {(path, labels.path): labels.cells(rows)})
        folder.write_summary(REPORT, page)
    return rows


def _report(
    surface: Path, ground: str, heights: Heights, outlines: Array, labels: PlotLabels, rows: list[dict[str, Any]]
) -> str:
    top = max(0.05, float(np.nanpercentile(heights.preview, 99.5)))
    source, stops = html.data_url(Image.fromarray(ramp_colours(heights.preview / top))), np.linspace(0, 1, len(RAMP))
    legend = "".join(html.swatch(colour, f"{stop * top:.2f} m") for colour, stop in zip(RAMP, stops, strict=True))
    in_region = transformed(outlines, Affine.translation(-heights.region[1].start, -heights.region[0].start))
    names, values = list(map(labels.name_of, range(len(rows)))), [plot.height_p95_m for plot in heights.plots]
    figures = [
        html.figure(source, f"Height above {ground}:", legend, wide=True),
        plot_map(source, window_shape(heights.region), in_region, names, values, "height_p95_m", "{:.3f}"),
    ]
    parts = [html.limits("Limits.", LIMITS), f"<div class=images>{''.join(figures)}</div>", "<h2>Plots</h2>"]
    return html.page(f"Crop height in {surface.name}", [*parts, html.table(rows, TABLE)])
