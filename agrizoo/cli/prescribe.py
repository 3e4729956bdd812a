"""`agrizoo prescribe`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agrizoo.cli.options import Bands, FullScale, Nodata
from agrizoo.cli.reporting import Report
from agrizoo.errors import UsageError
from agrizoo.text import format_area


def command(
    mask: Annotated[Path, Argument(help="A .tif that `predict` or `rows` wrote or, with --index, an orthomosaic.")],
    cell: Annotated[float, Option(help="The side of a cell, in metres.")],
    rate: Annotated[list[float], Option(help="The application rate. Repeat it for each class, or for each zone.")],
    unit: Annotated[str, Option(help="The unit of the rate, such as L/ha or gal/ac.")],
    out: Annotated[
        list[Path], Option(help="A new .shp or .zip for a tractor, .tif for DJI Agras, or .html report. Repeatable.")
    ],
    classes: Annotated[list[str] | None, Option("--class", help="The class to treat. Repeat it for several.")] = None,
    zip_format: Annotated[str, Option("--format", help="What a .zip holds: shapefile or isoxml.")] = "shapefile",
    boundary: Annotated[Path | None, Option(help="The field's polygons. By default, the outline of the mask.")] = None,
    threshold: Annotated[float, Option(help="Treat a cell where the class covers more than this percentage.")] = 0,
    buffer: Annotated[float, Option(help="Also treat cells within this many metres of the target.")] = 0,
    unseen: Annotated[
        str | None,
        Option(
            help="treat, skip or a rate, for ground that is unknown or has no data. With one rate, treat by default."
        ),
    ] = None,
    index: Annotated[str | None, Option(help="In place of --class, make zones of an index, from low to high.")] = None,
    breaks: Annotated[
        str | None, Option(help="The index between the zones, such as 0.4,0.6. By default, zones of equal area.")
    ] = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    nodata: Nodata = None,
) -> Report:
    """Turn a mask, or the zones of a vegetation index, into a prescription map."""
    from agrizoo.fields.prescription import prescribe

    options: dict[str, Any] = {"boundary": boundary, "threshold": threshold, "buffer": buffer, "unseen": unseen}
    options |= {"index": index, "breaks": _numbers(breaks), "bands": bands, "full_scale": full_scale, "nodata": nodata}
    done = prescribe(mask, classes, out, cell=cell, rate=rate, unit=unit, format=zip_format, **options)
    product, unseen_m2 = done["product_unit"], done["treated_as_unseen_m2"]
    lines = [f"Field:   {format_area(done['field_m2'])}", f"Treated: {format_area(done['treated_m2'])}"]
    if unseen_m2:
        lines[-1] += f", of which {format_area(unseen_m2)} because it is unknown or has missing data"
    if done["unlike_m2"]:
        fate = {"skip": "is skipped", "treat": "is treated"}.get(unseen or "", f"gets {unseen} {unit}")
        lines.append(f"Unlike:  {format_area(done['unlike_m2'])} is unlike the training data, and {fate}")
    if done["breaks"]:
        lines.append(f"Breaks:  {index} {', '.join(f'{value:.4g}' for value in done['breaks'])}")
    baseline = "treating the whole field"
    if len(rate) > 1:
        lines += [f"Rate:    {row['rate']:g} {unit} on {format_area(row['area_m2'])}" for row in done["rates"]]
        baseline += " at the highest rate"
    lines += [
        f"Product: {done['product']:.5g} {product}",
        f"Saved:   {done['product_saved']:.5g} {product}, or {done['saved_percent']:.1f} % of {baseline}",
        f"Written: {', '.join(done['files'])}, with {done['zones']} zones. Look at it before you spray.",
    ]
    return Report(done, "\n".join(lines))


def _numbers(breaks: str | None) -> list[float] | None:
    try:
        return None if breaks is None else list(map(float, breaks.split(",")))
    except ValueError:
        raise UsageError(f"--breaks takes numbers with commas between them, such as 0.4,0.6, not '{breaks}'.") from None
