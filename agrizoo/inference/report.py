"""`report.html`: one page with everything in it, and no script."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import ImageOps

from agrizoo.errors import ImageError, OutputError
from agrizoo.imagery.masks import PALETTE
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.render import SIGNATURE
from agrizoo.inference.jobs import Job
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import Row
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.writing import write_text

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

MAX_IMAGES, MAX_ROWS, MAX_MAPPED, MAX_NAMED = 24, 1000, 20_000, 150
_OPENING = f"<!doctype html>\n<!-- {SIGNATURE} -->\n"
_HEAD = """<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>agrizoo report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; color: #1d231c }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: left } td.n { text-align: right }
.limits { background: #fff6dd; padding: .7em 1em } .pictures { display: flex; flex-wrap: wrap; gap: 1em }
figure { margin: 0; flex: 0 1 280px; overflow-wrap: anywhere } figure.map { flex-basis: 580px }
img, svg { width: 100%; max-height: 85vh; object-fit: contain; object-position: left }
span { white-space: nowrap }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 .8em; border: 1px solid #888 }
image { filter: grayscale(1) }
path { stroke: #fff; vector-effect: non-scaling-stroke; fill-rule: evenodd; fill-opacity: .85 }
text { text-anchor: middle; dominant-baseline: middle; fill: #fff; stroke: #000; paint-order: stroke }
</style>"""
_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")  # viridis


def require_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_OPENING)) != _OPENING.encode():
                raise OutputError(f"{path} exists, and is not a report that agrizoo wrote. Choose another --out.")


def write_report(path: Path, predictor: Predictor, results: Sequence[tuple[Job, Row]], plots: PlotTable | None) -> None:
    spec, rows = predictor.spec, [row for _, row in results]
    done = [(job, row) for job, row in results if not row["error"]]
    shown = sorted(done, key=lambda result: not result[0].mosaic)[:MAX_IMAGES]
    figures = [figure for job, row in shown for figure in _figures(job, row, spec, plots)]
    parts = [
        _OPENING + _HEAD,
        f"<h1>{escape(predictor.name)}</h1><p>{len(done)} of {len(rows)} inputs are done.</p>",
        f"<p class=limits><b>Limits of this model.</b> {escape(spec.about.limits or 'Nobody has stated them.')}</p>",
        "<h2>Results</h2>",
        _table([{key: row[key] for key in row if key != "output"} for row in rows], "results.csv"),
    ]
    if figures:
        which = f"The first {len(shown)} of {len(done)}." * (len(done) > len(shown))
        parts.append(f"<h2>Pictures</h2><p>{which}{_key(spec)}</p><div class=pictures>{''.join(figures)}</div>")
    if plots:
        parts += ["<h2>Plots</h2>", _table([row for rows in plots.rows.values() for row in rows], "plots.csv")]
    write_text(path, "\n".join([*parts, *_model(spec), "</html>\n"]))


def _table(rows: Sequence[Row], file: str) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"<td class=n>{value:,.0f}" if abs(value) >= 1000 else f"<td class=n>{value:.4g}"
        return f"<td>{escape('' if value is None else str(value))}"

    columns = dict.fromkeys(key for row in rows[:MAX_ROWS] for key in row if row[key] is not None)
    lines = ["".join(f"<th>{escape(key)}" for key in columns)]
    lines += ["".join(cell(row.get(key)) for key in columns) for row in rows[:MAX_ROWS]]
    more = f"<p>These are the first {MAX_ROWS:,} of {len(rows):,} rows in {file}.</p>" * (len(rows) > MAX_ROWS)
    return f"<div class=scroll><table><tr>{'<tr>'.join(lines)}</table></div>{more}"


def _swatch(colour: str, words: str) -> str:
    return f'<span><i style="background:{colour}"></i>{escape(words)}</span> '


def _key(spec: ModelSpec) -> str:
    names = {**dict(enumerate(spec.classes)), NODATA: "no data"} if spec.task == "segmentation" else {}
    return "".join(_swatch(f"#{PALETTE[3 * index : 3 * index + 3].hex()}", names[index]) for index in names if index)


def _figures(job: Job, row: Row, spec: ModelSpec, plots: PlotTable | None) -> Iterator[str]:
    paths = [path for path in job.outputs if path.suffix == ".jpg"] or [Path(row["output"] or job.source)]
    try:
        with decoding(str(paths[0])), open_photo(paths[0]) as image:
            image.thumbnail((1200, 1200) if job.mosaic else (420, 420))
            ImageOps.exif_transpose(image).convert("RGB").save(data := io.BytesIO(), "JPEG", quality=80)
    except ImageError:  # a TIFF of bands that no browser shows
        return
    source, name = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}", escape(job.name)
    caption = f"{name}: {escape(row['label'])}" if row.get("label") else name
    kind = " class=map" * bool(job.mosaic)
    yield f'<figure{kind}><img src="{source}" alt="{name}"><figcaption>{caption}</figcaption></figure>'
    if plots and job.mosaic and len(plots.rows[job.name]) <= MAX_MAPPED:
        yield _plot_map(job, spec, plots, source)


def _plot_map(job: Job, spec: ModelSpec, plots: PlotTable, source: str) -> str:
    """Each plot in the colour of its cover of the last class, which is the weed or the lesion where there is one."""
    import shapely

    assert job.mosaic
    (height, width), name = job.mosaic.grid.shape, spec.classes[-1]
    covers = [row[f"{name}_percent"] for row in plots.rows[job.name]]
    low, high = (pick((cover for cover in covers if cover is not None), default=0) for pick in (min, max))
    step, size = (high - low) / len(_RAMP), max(height, width)
    shapes, labels = [], []
    for index, (polygon, cover) in enumerate(
        zip(shapely.simplify(plots.in_pixels(job.mosaic), size / 2000), covers, strict=True)
    ):
        if cover is None:
            continue
        rings = (ring.coords for ring in shapely.get_rings(shapely.get_parts(polygon)))
        outline = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings)
        colour, title = _RAMP[min(len(_RAMP) - 1, int((cover - low) / (step or 1)))], escape(plots.name_of(index))
        shapes.append(f'<path d="{outline}" fill="{colour}"><title>{title}: {cover:.1f} %</title></path>')
        labels.append(f'<text x="{polygon.centroid.x:.1f}" y="{polygon.centroid.y:.1f}">{title}</text>')
    key = "".join(
        _swatch(colour, f"{low + number * step:.1f} to {low + (number + 1) * step:.1f}")
        for number, colour in enumerate(_RAMP if step else _RAMP[:1])
    )
    return (
        f'<figure class=map><svg viewBox="0 0 {width} {height}" font-size="{size / 48:.1f}">'
        f'<image href="{source}" width="{width}" height="{height}" preserveAspectRatio="none"/>'
        f'{"".join(shapes)}<g stroke-width="{size / 300:.1f}">{"".join(labels * (len(labels) <= MAX_NAMED))}</g></svg>'
        f"<figcaption>Per cent of {escape(name)} in each plot:{key}</figcaption></figure>"
    )


def _model(spec: ModelSpec) -> list[str]:
    about, resolution = spec.about, spec.ground_resolution_m
    facts = {
        "Trained on": about.trained_on,
        "Ground resolution": "{:g} to {:g} m a pixel".format(*resolution) if resolution else "not measured",
        "Licence": about.license,
        "Credit": about.credit,
    }
    scores = [
        {"data": s.dataset, "split": s.split, "score": s.metric, "class": s.class_name, "value": s.value}
        for s in spec.scores
    ]
    lines = [f"<p><b>{title}:</b> {escape(words or 'not stated')}</p>" for title, words in facts.items()]
    return ["<h2>The model</h2>", *lines, _table(scores, "config.json") if scores else ""]
