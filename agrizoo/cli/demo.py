"""`agrizoo demo`."""

from pathlib import Path
from statistics import median
from typing import Annotated

from typer import Option

from agrizoo.cli.reporting import Report

MODEL = "scoutnet.canopy"
SUFFIXES = (".jpg", ".overlay.jpg")


def command(out: Annotated[Path, Option(help="The folder for the images.")] = Path("agrizoo-demo")) -> Report:
    """Measure crop cover in a synthetic field image. This downloads nothing."""
    from PIL import Image

    from agrizoo.bench.worker import time_calls
    from agrizoo.engines.base import device_name
    from agrizoo.imagery.colours import class_colours
    from agrizoo.imagery.demo_field import draw_field
    from agrizoo.imagery.render import overlay, write_jpeg
    from agrizoo.imagery.signatures import is_signed
    from agrizoo.inference.predictor import Predictor
    from agrizoo.results_folder import ResultsFolder, with_suffixes

    pixels, plants = draw_field()
    predictor = Predictor(MODEL)
    latency = 1000 * median(time_calls(lambda: predictor(pixels), 0.5))
    with ResultsFolder(out, "demo", is_signed) as folder:
        stem = folder.free_stem(out / "drawn-field", SUFFIXES, [out])
        sample_path, overlay_path = paths = with_suffixes(stem, SUFFIXES)
        photo = Image.fromarray(pixels)
        write_jpeg(photo, folder.draft(sample_path))
        result = predictor(folder.draft(sample_path))  # `predict` on the saved file then gives the same cover.
        write_jpeg(overlay(photo, result.mask, class_colours(result.classes)), folder.draft(overlay_path))
        folder.commit(stem, paths, [out])

    engine = predictor.engine
    document = {
        "model": MODEL,
        "sample": str(sample_path),
        "overlay": str(overlay_path),
        "cover": result.cover,
        "drawn_plant_cover": plants.mean(),
        "latency_ms": latency,
        "engine": engine.name,
        "precision": engine.precision,
        "processor": device_name(engine.device),
    }
    lines = [
        f"Sample:  {sample_path}, a {pixels.shape[1]} x {pixels.shape[0]} wheat field drawn in code, not a photo",
        f"Overlay: {overlay_path}",
        f"Cover:   {result.cover['plant']:.1%} plant, by {MODEL} ({plants.mean():.1%} was drawn)",
        f"Speed:   {latency:.0f} ms per image, {1000 / latency:.0f} per second "
        f"({engine.name}, {engine.precision}, {document['processor']})",
        f"Next:    agrizoo predict {MODEL} YOUR_PHOTOS --out results",
    ]
    return Report(document, "\n".join(lines))
