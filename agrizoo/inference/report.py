"""Write `report.html`: one self-contained page without scripts."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import ImageOps

from agrizoo.errors import ImageError
from agrizoo.imagery.colours import Role, class_colours, class_roles
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.render import STRIPE_COLOUR
from agrizoo.inference.jobs import Job
from agrizoo.inference.manifest import REPORT_OPENING
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import UNLIKE_COLUMN, Row
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.writing import write_text

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

MAX_IMAGES, MAX_ROWS, MAX_MAPPED, MAX_NAMED = 24, 1000, 20_000, 150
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
_STRIPES = f"repeating-linear-gradient(135deg, #{bytes(STRIPE_COLOUR).hex()} 0 2px, #555 2px 5px)"
_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")  # viridis


def write_report(path: Path, predictor: Predictor, results: Sequence[tuple[Job, Row]], plots: PlotTable | None) -> None:
    """Write the model's limits, the tables, and the overlays of the first inputs."""
    spec, rows = predictor.spec, [row for _, row in results]
    done = [(job, row) for job, row in results if not row["error"]]
    shown = sorted(done, key=lambda result: not result[0].raster)[:MAX_IMAGES]
    figures = [figure for job, row in shown for figure in _figures(job, row, spec, plots)]
    parts = [
        REPORT_OPENING + _HEAD,
        f"<h1>{escape(predictor.name)}</h1><p>{len(done)} of {len(rows)} inputs are done.</p>",
        f"<p class=limits><b>Limits of this model.</b> {escape(spec.about.limits or 'They are not stated.')}</p>",
        *_unlike_notes(done),
        "<h2>Results</h2>",
        _table([{key: row[key] for key in row if key != "output"} for row in rows], "results.csv"),
    ]
    if figures:
        note = f"The first {len(shown)} of {len(done)}." if len(done) > len(shown) else ""
        legend = _legend(spec)
        if any(row.get(UNLIKE_COLUMN) for _, row in shown):
            legend += _swatch(_STRIPES, "unlike the training data")
        parts.append(f"<h2>Images</h2><p>{note}{legend}</p><div class=images>{''.join(figures)}</div>")
    if plots:
        parts += ["<h2>Plots</h2>", _table([row for rows in plots.rows.values() for row in rows], "plots.csv")]
    write_text(path, "\n".join([*parts, *_model_section(spec), "</html>\n"]))


def _unlike_notes(done: Sequence[tuple[Job, Row]]) -> list[str]:
    """Return a warning for each raster of which the input check left a part out."""
    return [
        f"<p class=limits><b>{escape(job.name)}:</b> {row[UNLIKE_COLUMN]:.3g} % of it is unlike the training data. "
        "That ground is striped in the image and nodata in the mask, and is not a part of any class.</p>"
        for job, row in done
        if row.get(UNLIKE_COLUMN)
    ]


def _table(rows: Sequence[Row], file: str) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"<td class=n>{value:,.0f}" if abs(value) >= 1000 else f"<td class=n>{value:.4g}"
        return f"<td>{escape('' if value is None else str(value))}"

    columns = dict.fromkeys(key for row in rows[:MAX_ROWS] for key in row if row[key] is not None)
    lines = ["".join(f"<th>{escape(key)}" for key in columns)]
    lines += ["".join(cell(row.get(key)) for key in columns) for row in rows[:MAX_ROWS]]
    more = f"<p>These are the first {MAX_ROWS:,} of {len(rows):,} rows in {file}.</p>" if len(rows) > MAX_ROWS else ""
    return f"<div class=scroll><table><tr>{'<tr>'.join(lines)}</table></div>{more}"


def _swatch(colour: str, text: str) -> str:
    return f'<span><i style="background:{colour}"></i>{escape(text)}</span> '


def _legend(spec: ModelSpec) -> str:
    """Return the colour and name of each class that is tinted in the overlays."""
    if spec.task != "segmentation":
        return ""
    names = {**dict(enumerate(spec.classes)), NODATA: "no data"}
    colours = class_colours(spec.classes, spec.cover_of or ())
    return "".join(_swatch(f"#{bytes(colour).hex()}", names[value]) for value, colour in colours.items())


def _figures(job: Job, row: Row, spec: ModelSpec, plots: PlotTable | None) -> Iterator[str]:
    """Yield the HTML of an input's image, and of its map of plots if it has one."""
    paths = [path for path in job.outputs if path.suffix == ".jpg"] or [Path(row["output"] or job.path)]
    try:
        with decoding(str(paths[0])), open_photo(paths[0]) as image:
            image.thumbnail((1200, 1200) if job.raster else (420, 420))
            ImageOps.exif_transpose(image).convert("RGB").save(data := io.BytesIO(), "JPEG", quality=80)
    except ImageError:  # a TIFF whose bands a browser cannot show
        return
    source, name = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}", escape(job.name)
    caption = f"{name}: {escape(row['label'])}" if row.get("label") else name
    style = " class=map" if job.raster else ""
    yield f'<figure{style}><img src="{source}" alt="{name}"><figcaption>{caption}</figcaption></figure>'
    if plots and job.raster and len(plots.rows[job.name]) <= MAX_MAPPED:
        yield _plot_map(job, spec, plots, source)


def _plot_map(job: Job, spec: ModelSpec, plots: PlotTable, source: str) -> str:
    """Return a map that colours each plot by its cover of the last weed or disease, or else of the last other class."""
    import shapely

    assert job.raster
    roles = dict(zip(spec.classes, class_roles(spec.classes, spec.cover_of or ()), strict=True))
    name = max(reversed(roles), key=lambda name: (roles[name] is Role.PROBLEM, roles[name] is not Role.BACKGROUND))
    height, width = job.raster.grid.shape
    covers = [row[f"{name}_percent"] for row in plots.rows[job.name]]
    low, high = (pick((cover for cover in covers if cover is not None), default=0) for pick in (min, max))
    step, size = (high - low) / len(_RAMP), max(height, width)
    shapes, labels = [], []
    for index, (polygon, cover) in enumerate(
        zip(shapely.simplify(plots.features.in_pixels(job.raster.grid), size / 2000), covers, strict=True)
    ):
        if cover is None:
            continue
        rings = (ring.coords for ring in shapely.get_rings(shapely.get_parts(polygon)))
        outline = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings)
        colour, title = _RAMP[min(len(_RAMP) - 1, int((cover - low) / (step or 1)))], escape(plots.name_of(index))
        shapes.append(f'<path d="{outline}" fill="{colour}"><title>{title}: {cover:.1f} %</title></path>')
        labels.append(f'<text x="{polygon.centroid.x:.1f}" y="{polygon.centroid.y:.1f}">{title}</text>')
    if len(labels) > MAX_NAMED:
        labels = []
    legend = "".join(
        _swatch(colour, f"{low + number * step:.1f} to {low + (number + 1) * step:.1f}")
        for number, colour in enumerate(_RAMP if step else _RAMP[:1])
    )
    return (
        f'<figure class=map><svg viewBox="0 0 {width} {height}" font-size="{size / 48:.1f}">'
        f'<image href="{source}" width="{width}" height="{height}" preserveAspectRatio="none"/>'
        f'{"".join(shapes)}<g stroke-width="{size / 300:.1f}">{"".join(labels)}</g></svg>'
        f"<figcaption>Per cent of {escape(name)} in each plot:{legend}</figcaption></figure>"
    )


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
    return ["<h2>The model</h2>", *lines, _table(scores, "config.json") if scores else ""]
