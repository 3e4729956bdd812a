"""Write `report.html`: one self-contained page without scripts."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import ImageOps

from agrizoo.errors import ImageError
from agrizoo.imagery import html
from agrizoo.imagery.colours import Role, class_colours, class_roles
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.render import STRIPE_COLOUR
from agrizoo.inference.jobs import Job
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import LEAF_TABLE, UNLIKE_COLUMN, Row
from agrizoo.spec import NODATA, ModelSpec

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

MAX_IMAGES = 24
_STRIPES = f"repeating-linear-gradient(135deg, #{bytes(STRIPE_COLOUR).hex()} 0 2px, #555 2px 5px)"


def report_page(
    predictor: Predictor, results: Sequence[tuple[Job, Row]], plots: PlotTable | None, leaves: Sequence[Row] = ()
) -> str:
    """Return the page with the model's limits, the tables, and the overlays of the first inputs."""
    spec, rows = predictor.spec, [row for _, row in results]
    done = [(job, row) for job, row in results if not row["error"]]
    shown = sorted(done, key=lambda result: not result[0].raster)[:MAX_IMAGES]
    figures = [figure for job, row in shown for figure in _figures(job, row, spec, plots)]
    parts = [
        f"<p>{len(done)} of {len(rows)} inputs are done.</p>",
        html.limits("Limits of this model.", spec.about.limits or "They are not stated."),
        *_unlike_notes(done),
        "<h2>Results</h2>",
        html.table([{key: row[key] for key in row if key != "output"} for row in rows], "results.csv"),
    ]
    if figures:
        note = f"The first {len(shown)} of {len(done)}." if len(done) > len(shown) else ""
        legend = _legend(spec)
        if any(row.get(UNLIKE_COLUMN) for _, row in shown):
            legend += html.swatch(_STRIPES, "unlike the training data")
        parts.append(f"<h2>Images</h2><p>{note}{legend}</p><div class=images>{''.join(figures)}</div>")
    if leaves:
        parts += ["<h2>Leaves</h2>", html.table(leaves, LEAF_TABLE)]
    if plots:
        parts += ["<h2>Plots</h2>", html.table([row for rows in plots.rows.values() for row in rows], "plots.csv")]
    return html.page(predictor.name, [*parts, *_model_section(spec)])


def _unlike_notes(done: Sequence[tuple[Job, Row]]) -> list[str]:
    """Return a warning for each raster of which the input check left a part out."""
    return [
        f"<p class=limits><b>{escape(job.name)}:</b> {row[UNLIKE_COLUMN]:.3g} % of it is unlike the training data. "
        "That ground is striped in the image and nodata in the mask, and is not a part of any class.</p>"
        for job, row in done
        if row.get(UNLIKE_COLUMN)
    ]


def _legend(spec: ModelSpec) -> str:
    """Return the colour and name of each class that is tinted in the overlays."""
    if spec.task != "segmentation":
        return ""
    names = {**dict(enumerate(spec.classes)), NODATA: "no data"}
    colours = class_colours(spec.classes, spec.cover_of or ())
    return "".join(html.swatch(f"#{bytes(colour).hex()}", names[value]) for value, colour in colours.items())


def _figures(job: Job, row: Row, spec: ModelSpec, plots: PlotTable | None) -> Iterator[str]:
    """Yield the HTML of an input's image, and of its map of plots if it has one."""
    paths = [path for path in job.outputs if path.suffix == ".jpg"] or [Path(row["output"] or job.path)]
    try:
        with decoding(str(paths[0])), open_photo(paths[0]) as image:
            image.thumbnail((1200, 1200) if job.raster else (420, 420))
            source = html.data_url(ImageOps.exif_transpose(image))
    except ImageError:  # a TIFF whose bands a browser cannot show
        return
    caption = f"{job.name}: {row['label']}" if row.get("label") else job.name
    yield html.figure(source, caption, wide=bool(job.raster))
    if plots and job.raster:
        yield from _plot_maps(job, spec, plots, source)


def _plot_maps(job: Job, spec: ModelSpec, plots: PlotTable, source: str) -> Iterator[str]:
    """Yield a map of the cover in each plot, and one for each index that the user asked for.

    The cover is that of the last weed or disease, or else of the last other class.
    """
    from agrizoo.fields.indices import FORMULAS
    from agrizoo.fields.plot_maps import plot_map

    assert job.raster
    roles = dict(zip(spec.classes, class_roles(spec.classes, spec.cover_of or ()), strict=True))
    name = max(reversed(roles), key=lambda name: (roles[name] is Role.PROBLEM, roles[name] is not Role.BACKGROUND))
    maps = [(f"{name}_percent", f"Per cent of {name} in each plot", "{:.1f}")]
    maps += [
        (f"{each}_mean", f"Mean {each} of the plants, {FORMULAS[each].formula}", "{:.3f}") for each in plots.indices
    ]
    grid, rows = job.raster.grid, plots.rows[job.name]
    outlines, names = plots.features.in_pixels(grid), list(map(plots.name_of, range(len(rows))))
    for column, caption, style in maps:
        yield plot_map(source, grid.shape, outlines, names, [row[column] for row in rows], caption, style)


def _model_section(spec: ModelSpec) -> list[str]:
    """Return the section about the model's training data, licence and scores."""
    about, resolution = spec.about, spec.ground_resolution_m
    facts = {
        "Trained on": about.trained_on,
        "Ground resolution": "{:g} to {:g} m per pixel".format(*resolution) if resolution else "not measured",
        "Licence": about.license,
        "Credit": about.credit,
    }
    scores = [
        {"data": s.dataset, "split": s.split, "score": s.metric, "class": s.class_name, "value": s.value}
        for s in spec.scores
    ]
    lines = [f"<p><b>{title}:</b> {escape(text or 'not stated')}</p>" for title, text in facts.items()]
    return ["<h2>The model</h2>", *lines, html.table(scores, "config.json") if scores else ""]
