"""`agrizoo prescribe`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agrizoo.cli.reporting import Report
from agrizoo.text import format_area


def command(
    mask: Annotated[Path, Argument(help="A .tif that `predict` wrote.")],
    classes: Annotated[list[str], Option("--class", help="The class to treat. Repeat it for several.")],
    cell: Annotated[float, Option(help="The side of a cell, in metres.")],
    rate: Annotated[float, Option(help="The application rate in the treated cells.")],
    unit: Annotated[str, Option(help="The unit of the rate, such as L/ha or gal/ac.")],
    out: Annotated[list[Path], Option(help="A new .shp or .zip for a tractor, or .tif for DJI Agras. Repeatable.")],
    boundary: Annotated[Path | None, Option(help="The field's polygons. By default, the outline of the mask.")] = None,
    threshold: Annotated[float, Option(help="Treat a cell where the class covers more than this percentage.")] = 0,
    buffer: Annotated[float, Option(help="Also treat cells within this many metres of the target.")] = 0,
    unseen: Annotated[
        str | None,
        Option(
            help="treat (the default) or skip ground that has no data. Required if some was unlike the training data."
        ),
    ] = None,
) -> Report:
    """Turn a mask into a prescription map for spraying."""
    from agrizoo.fields.prescription import prescribe

    options: dict[str, Any] = {"boundary": boundary, "threshold": threshold, "buffer": buffer, "unseen": unseen}
    done = prescribe(mask, classes, out, cell=cell, rate=rate, unit=unit, **options)
    product, unseen_m2 = done["product_unit"], done["treated_as_unseen_m2"]
    treated = format_area(done["treated_m2"])
    if unseen_m2:
        treated += f", of which {format_area(unseen_m2)} because it has missing data"
    lines = [
        f"Field:   {format_area(done['field_m2'])}",
        f"Treated: {treated}",
        f"Product: {done['product']:.5g} {product}",
        f"Saved:   {done['product_saved']:.5g} {product}, or {done['saved_percent']:.1f} % of treating the whole field",
        f"Written: {', '.join(done['files'])}, with {done['zones']} zones. Look at it before you spray.",
    ]
    if done["unlike_m2"]:
        fate = "skipped" if unseen == "skip" else "treated"
        lines.insert(2, f"Unlike:  {format_area(done['unlike_m2'])} is unlike the training data, and is {fate}")
    return Report(done, "\n".join(lines))
