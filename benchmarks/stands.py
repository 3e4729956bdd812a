"""Measures `rows` and `count`: their accuracy on real images, and their time and memory on a large mask.

python benchmarks/stands.py angles ORTHO ANGLE SPACING   # a weed-free field with known rows, and turned copies
python benchmarks/stands.py none IMAGE_OR_FOLDER...      # images without rows
python benchmarks/stands.py weeds DATA [--cut 0.1]       # WeedMap tiles: NIR, green and red, with crop and weed masks
python benchmarks/stands.py plots ORTHO ROWS COLUMNS     # the plants in each equal part of an orthomosaic
python benchmarks/stands.py counts DATA --model RUN      # photos with a YOLO box on each plant
python benchmarks/stands.py large [--side 20000]         # a drawn field at 1 cm; it needs Linux
"""

import argparse
import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio
from commands import measure
from PIL import Image, ImageDraw

import agrizoo
from agrizoo.errors import ImageError
from agrizoo.fields.row_weeds import CROP, UNKNOWN, WEED
from agrizoo.imagery.demo_field import draw_field
from agrizoo.log import quiet

TURNS = (0, 10, 25, 45, 70, 90, 130, 160)
SPRAYING = {"cell": 1, "rate": 150, "unit": "L/ha"}
"""The options of the README's example."""


def angles(args: argparse.Namespace, folder: Path) -> None:
    path, angle, spacing = args.inputs[0], float(args.inputs[1]), float(args.inputs[2])
    with rasterio.open(path) as source:
        photo = Image.fromarray(np.moveaxis(source.read([1, 2, 3]), 0, 2)).convert("RGBA")
        grid = {"crs": source.crs, "transform": source.transform, "count": 4, "dtype": "uint8", "alpha": "YES"}
    for turn in TURNS:
        turned = np.array(photo.rotate(-turn, Image.Resampling.BICUBIC, expand=True))
        turned[..., 3] = np.where(turned[..., 3] == 255, 255, 0)
        with rasterio.open(folder / f"{turn}.tif", "w", "GTiff", *turned.shape[1::-1], photometric="RGB", **grid) as to:
            to.write(np.moveaxis(turned, 2, 0))
    for turn, row in zip(
        TURNS, agrizoo.predict(args.model, [folder / f"{turn}.tif" for turn in TURNS], folder / "out"), strict=True
    ):
        found = agrizoo.find_rows(row["output"], folder / f"rows-{turn}.tif")
        saved = agrizoo.prescribe(found["files"][0], "weed", folder / f"{turn}.shp", **SPRAYING)["saved_percent"]
        print(
            f"turned {turn:3}: angle off by {(found['angle'] - turn - angle + 90) % 180 - 90:+.2f}, "
            f"spacing by {found['spacing'] / spacing - 1:+.1%}, {100 - saved:.1f} % sprayed"
        )


def none(args: argparse.Namespace, folder: Path) -> None:
    rows, wrong = agrizoo.predict(args.model, args.inputs, folder / "out", check=False), 0
    for number, row in enumerate(rows):
        with suppress(ImageError):
            print(row["file"], agrizoo.find_rows(row["output"], folder / f"{number}.tif"))
            wrong += 1
    print(f"Rows were found in {wrong} of {len(rows)} images.")


def weeds(args: argparse.Namespace, folder: Path) -> None:
    model = agrizoo.create_model("threshold.ndvi", cut=args.cut)
    predictor, split = agrizoo.Predictor(model, bands=["nir", "green", "red"]), Path(args.inputs[0], args.split)
    counts, refused = np.zeros((3, 4)), []
    for photo in (photos := sorted((split / "images").iterdir())):
        truth, plants = np.asarray(Image.open(split / "masks" / f"{photo.stem}.png")), predictor(photo).mask
        plants = np.where(truth == 255, np.uint8(255), plants)  # The JPEG tiles do not say where the mosaic ends.
        Image.fromarray(plants).save(mask := folder / f"{photo.stem}.png")
        try:
            classes = np.asarray(Image.open(agrizoo.find_rows(mask, mask.with_suffix(".rows.png"))["files"][0]))
        except ImageError:
            classes = np.where(plants == 1, UNKNOWN, plants)
            refused.append(np.count_nonzero(truth == CROP))
        known = (truth < 255) & (classes < 255)
        counts += np.bincount(4 * truth[known] + classes[known], minlength=12).reshape(3, 4)
    print(
        f"No rows are found in {len(refused)} of {len(photos)} tiles. {refused.count(0)} of those have no crop, and "
        f"together they hold {sum(refused) / counts[CROP].sum():.1%} of it.\n"
        f"Pixels by label and result:\n{counts.astype(int)}"
    )
    as_weed = counts @ np.eye(4)[[0, CROP, WEED, WEED]]
    plants_only = np.outer([0, 1, 1], [0, 1, 1, 1])
    perfect = np.zeros((3, 4))  # Soil that the mask takes for plant keeps the class that it was given.
    perfect[0], perfect[:, 0], perfect[[CROP, WEED], [CROP, WEED]] = as_weed[0], counts[:, 0], counts[1:, 1:].sum(1)
    for name, table in {
        "all pixels": counts,
        "all pixels, with unknown as weed": as_weed,
        "the same, if no plant were mistaken": perfect,
        "plant in both the mask and the labels": counts * plants_only,
        "the same, with unknown as weed": as_weed * plants_only,
        "the same, without the unknown": counts * plants_only * [1, 1, 1, 0],
    }.items():
        crop, weed = (2 * table[each, each] / (table[each].sum() + table[:, each].sum()) for each in (CROP, WEED))
        print(f"{name:40}F1 of crop {crop:.3f}, of weed {weed:.3f}, mean {(crop + weed) / 2:.3f}")
    print(f"F1 of the mask itself, as plant: {2 * counts[1:, 1:].sum() / (counts[1:].sum() + counts[:, 1:].sum()):.3f}")


def plots(args: argparse.Namespace, folder: Path) -> None:
    path, rows, columns = args.inputs[0], int(args.inputs[1]), int(args.inputs[2])
    with rasterio.open(path) as source:
        (left, bottom, right, top), crs = source.bounds, source.crs.to_wkt()
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    agrizoo.lay_out_plots(corners, rows, columns, folder / "plots.gpkg", crs=crs)
    [mask] = agrizoo.predict(args.model, path, folder / "masks")
    [row] = agrizoo.count_plants(mask["output"], folder / "out", plots=folder / "plots.gpkg")
    with (folder / "out/plots.csv").open(encoding="utf-8-sig") as table:
        print(f"{row['plants']} plants. From the north-west:", *(plot["plants"] for plot in csv.DictReader(table)))


def counts(args: argparse.Namespace, folder: Path) -> None:
    split = Path(args.inputs[0], args.split)
    predicted = agrizoo.predict(args.model, split / "images", folder / "masks")
    print(f"{sum(bool(row['error']) for row in predicted)} of {len(predicted)} photos were refused.")
    rows = agrizoo.count_plants(folder / "masks", folder / "out")
    true = [len((split / "labels" / f"{Path(row['file']).stem}.txt").read_text().splitlines()) for row in rows]
    errors = np.array([row["plants"] for row in rows]) / true - 1
    print(f"Count error: mean {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}, bias {errors.mean():+.1%}")


def write_field(path: Path, side: int) -> int:
    """Write rows 75 cm apart, with a plant every 25 cm, misses and weeds, and return the plants in each 36 m square."""
    rng, tile = np.random.default_rng(0), 3600
    soil = draw_field(60, 600)[0][:20]
    image = Image.fromarray(np.tile(soil, (tile // 20, tile // 600, 1)))
    pen, places = ImageDraw.Draw(image), np.mgrid[37:tile:75, 12:tile:25].reshape(2, -1).T
    places = places[rng.random(len(places)) > 0.08]
    for x, y in places + rng.normal(0, 1.2, places.shape):
        pen.circle((x, y), rng.uniform(6, 9), (60, 130, 50))
    for x, y in rng.uniform(0, tile, (500, 2)):
        pen.circle((x, y), rng.uniform(2, 4), (70, 140, 50))
    pixels = np.asarray(image)
    grid = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.01, 0, 476_000, 0, -0.01, 5_255_000)}
    layout = {"tiled": True, "compress": "JPEG", "photometric": "YCBCR", "count": 3, "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", side, side, **grid, **layout) as target:
        for top in range(0, side, 256):
            rows = pixels[np.arange(top, min(side, top + 256)) % tile].take(np.arange(side) % tile, 1)
            target.write(rows.transpose(2, 0, 1), window=((top, top + len(rows)), (0, side)))
    return len(places)


def large(args: argparse.Namespace, folder: Path) -> None:
    sown = write_field(folder / "field.tif", args.side) * (args.side / 3600) ** 2
    agrizoo.Predictor(args.model)  # Conversion is not timed.
    for words in (
        f"predict {args.model} field.tif --out masks --no-check",
        "rows masks/field.tif --out rows.tif",
        "count masks/field.tif --out counts",
    ):
        measure(words.split()[0], "-m", "agrizoo", *words.split(), folder=str(folder))
    print(f"About {sown:,.0f} plants were drawn.\n{(folder / 'counts/results.csv').read_text('utf-8-sig')}")


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (angles, none, weeds, plots, counts, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=benchmarks)
    parser.add_argument("inputs", nargs="*")
    parser.add_argument("--model", default="scoutnet.canopy")
    parser.add_argument("--split", default="val")
    parser.add_argument("--cut", type=float, default=0.1)
    parser.add_argument("--side", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, quiet():
        benchmarks[arguments.what](arguments, Path(scratch))
