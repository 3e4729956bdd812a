"""`agrizoo rows`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report


def command(
    mask: Annotated[Path, Argument(help="A mask that `predict` wrote, for a raster or a photo.")],
    out: Annotated[Path, Option(help="A new .tif or, for a photo, .png, with soil, crop, weed and unknown.")],
    spacing: Annotated[
        float | None, Option(help="The distance between rows in metres, or pixels in a photo. By default, measured.")
    ] = None,
    classes: Annotated[
        list[str] | None, Option("--class", help="A class that is plant. By default, all but the background.")
    ] = None,
) -> Report:
    """Find crop rows in a mask, and mark the plants between them as weeds."""
    from agrizoo.fields.rows import find_rows

    done = find_rows(mask, out, spacing=spacing, classes=classes)
    north = "grid north" if done["unit"] == "m" else "the top"
    lines = [
        f"Rows:    {done['spacing']:.3g} {done['unit']} apart, at {done['angle']:g} degrees clockwise from {north}",
        f"Cover:   {done['crop_percent']:.3g} % crop, {done['weed_percent']:.3g} % weed, "
        f"and {done['unknown_percent']:.3g} % unknown plants, where no rows show",
        f"Written: {' and '.join(done['files'])}, which shows crop in green, weed in magenta and unknown in yellow",
        done["limits"],
    ]
    return Report(done, "\n".join(lines))
