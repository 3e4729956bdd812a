"""Finding the places where a model is least sure, and writing them for the user to mark next."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from torch import Tensor

from agrizoo.datasets.examples import Example
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.render import as_photo, write_jpeg
from agrizoo.imagery.vectors import Features, write_layer
from agrizoo.imagery.windows import equal_blocks, full_window, intersection
from agrizoo.log import log
from agrizoo.models.base import Network
from agrizoo.spec import NODATA
from agrizoo.text import csv_text
from agrizoo.training.vegetation import logits
from agrizoo.writing import replacing, write_csv

NAME = "mark_next"
PLACES, COLUMNS = 20, 5
BLOCK, MAX_BLOCKS = 640, 48
"""The model looks at a random sample of at most this many blocks of this side."""
SMOOTHING = 11
"""Doubt is averaged over a square of this side, so that a doubtful leaf counts for more than a leaf's edge."""
MIN_DISTANCE = 32
"""The least distance between two places, in pixels along each axis."""
TILE, CAPTION, RING = 256, 36, 18


class Place(NamedTuple):
    example: Example
    picture: Image.Image
    guess: str
    doubt: float
    """0 if the model is sure, and 1 if its first two classes are equally likely."""
    pixel: tuple[int, int] | None = None
    """The column and row in the example's file. It is None for a whole photo."""

    @classmethod
    def whole(cls, example: Example, image: PreparedImage, probabilities: Tensor, classes: Sequence[str]) -> Self:
        picture = ImageOps.pad(as_photo(image), (TILE, TILE))
        return cls(example, picture, classes[int(probabilities.argmax())], doubt(probabilities).item())


def doubt(probabilities: Tensor) -> Tensor:
    """Return one minus the lead of the likeliest class. The classes are on the first axis."""
    first, second = probabilities.topk(2, 0).values
    return 1 - (first - second)


def least_sure_places(model: Network, images: Sequence[tuple[Example, PreparedImage, Mask | None]]) -> list[Place]:
    """Return the most doubtful places of some images, away from their marks."""
    blocks = [
        (example, image, marks, window)
        for example, image, marks in images
        for window in equal_blocks(full_window(image.shape), BLOCK)
        if image.has_data(window)
    ]
    peaks = []
    for index in np.random.default_rng(0).permutation(len(blocks))[:MAX_BLOCKS]:
        example, image, marks, window = blocks[index]
        for value, row, column, label in _peaks(model, image.crop(window), None if marks is None else marks[window]):
            peaks.append((value, row + window[0].start, column + window[1].start, label, example, image))
    places: list[Place] = []
    for value, row, column, label, example, image in sorted(peaks, key=lambda peak: -peak[0]):
        top, left = (span.start for span in example.window) if example.window else (0, 0)
        pixel = left + column, top + row
        others = [place.pixel for place in places if place.pixel and place.example.image == example.image]
        if len(places) < PLACES and all(np.abs(np.subtract(pixel, other)).max() >= MIN_DISTANCE for other in others):
            places.append(Place(example, _close_up(image, row, column), model.spec.classes[label], value, pixel))
    return places


def _peaks(model: Network, image: PreparedImage, marks: Mask | None) -> Iterator[tuple[float, int, int, int]]:
    """Yield the doubt, row, column and predicted class of the most doubtful places of one block."""
    probabilities = logits(model, image).softmax(0)
    here = doubt(probabilities).numpy()
    doubts = np.minimum(here, ndimage.uniform_filter(here, SMOOTHING))
    if marks is not None:
        doubts[ndimage.maximum_filter(marks != NODATA, SMOOTHING)] = -1
    if image.valid is not None:
        doubts[~image.valid] = -1
    for _ in range(PLACES):
        row, column = map(int, np.unravel_index(doubts.argmax(), doubts.shape))
        if doubts[row, column] < 0:
            return
        yield float(doubts[row, column]), row, column, int(probabilities[:, row, column].argmax())
        rows, columns = (slice(max(0, centre - MIN_DISTANCE), centre + MIN_DISTANCE) for centre in (row, column))
        doubts[rows, columns] = -1


def _close_up(image: PreparedImage, row: int, column: int) -> Image.Image:
    """Return the ground around a pixel at twice its size, with a ring around the pixel."""
    rows, columns = (slice(centre - TILE // 4, centre + TILE // 4) for centre in (row, column))
    window = intersection((rows, columns), full_window(image.shape))
    part = image.crop(window)
    if part.pixels.dtype != np.uint8:  # Reflectance is too dark to show as it is.
        white = np.percentile(part.pixels if part.valid is None else part.pixels[part.valid], 99.5)
        part = PreparedImage(part.pixels, part.bands, max(1e-6, float(white)), part.valid)
    canvas = Image.new("RGB", (TILE // 2, TILE // 2))
    canvas.paste(as_photo(part), (window[1].start - columns.start, window[0].start - rows.start))
    picture = canvas.resize((TILE, TILE), Image.Resampling.BICUBIC)
    ImageDraw.Draw(picture).circle((TILE // 2, TILE // 2), RING, outline="yellow", width=2)
    return picture


def write_places(out: Path, places: Sequence[Place]) -> None:
    """Write the most doubtful places as a contact sheet and a table, and those on rasters as a GeoPackage too."""
    places = sorted(places, key=lambda place: -place.doubt)[:PLACES]
    if not places:
        return
    rows = [
        {"number": number, "file": place.example.image.name, "guess": place.guess, "doubt": round(place.doubt, 3)}
        | dict(zip(("column", "row"), place.pixel or (), strict=False))
        for number, place in enumerate(places, 1)
    ]
    write_csv(out / f"{NAME}.csv", csv_text(rows))
    shown = out / f"{NAME}.jpg"
    write_jpeg(_contact_sheet(places), shown)
    if on_map := {number: place for number, place in enumerate(places, 1) if place.example.raster and place.pixel}:
        shown = out / f"{NAME}.gpkg"
        _write_points(shown, on_map)
    log.info("%s shows the %d places where the model is least sure. Label those next.", shown, len(places))


def _contact_sheet(places: Sequence[Place]) -> Image.Image:
    sheet = Image.new("RGB", (COLUMNS * TILE, -(-len(places) // COLUMNS) * (TILE + CAPTION)))
    for index, place in enumerate(places):
        card = Image.new("RGB", (TILE - 2, TILE + CAPTION))
        card.paste(place.picture, (0, CAPTION))
        where = " at {}, {}".format(*place.pixel) if place.pixel else ""
        caption = f"{index + 1}. {place.guess}?{where}\n{place.example.image.name}"
        ImageDraw.Draw(card).text((3, 3), caption, "white", font_size=12)
        row, column = divmod(index, COLUMNS)
        sheet.paste(card, (column * TILE, row * (TILE + CAPTION)))
    return sheet


def _write_points(path: Path, places: dict[int, Place]) -> None:
    """Write each place as a point at the centre of its pixel, in the CRS of the first."""
    points, crs = [], None
    for place in places.values():
        assert place.example.raster and place.pixel
        grid = place.example.raster.grid
        point = shapely.Point(grid.transform @ (place.pixel[0] + 0.5, place.pixel[1] + 0.5))
        crs = crs or grid.crs.to_wkt()
        points += list(Features(path, np.array([point]), {}, grid.crs).to(crs).geometries)
    attributes = {
        "number": list(places),
        "guess": [place.guess for place in places.values()],
        "doubt": [round(place.doubt, 3) for place in places.values()],
    }
    with tempfile.TemporaryDirectory() as folder, replacing(path) as partial:  # GDAL needs the right extension.
        draft = Path(folder, path.name)
        write_layer(draft, Features(path, np.array(points), attributes, crs), geometry_type="Point")
        partial.write_bytes(draft.read_bytes())
