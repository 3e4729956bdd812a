"""Measures tiled prediction on mosaics of a data set's val photos: its speed, its memory and its seams.

python benchmarks/rasters.py speed DATA
python benchmarks/rasters.py seams DATA
python benchmarks/rasters.py limit DATA [--side 20000] [--model scoutnet_tiny.canopy]
python benchmarks/rasters.py shapes DATA [--side 20000] [--model scoutnet_tiny.canopy]
"""

import argparse
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from commands import measure
from PIL import Image

import agrizoo
from agrizoo.engines.base import device_name
from agrizoo.imagery.rasters import small_cache
from agrizoo.imagery.windows import blocks, full_window, tiles

GEOREFERENCE = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.002, 0, 476_000, 0, -0.002, 5_255_000)}
TILED = {"tiled": True, "compress": "DEFLATE", "zlevel": 1, "num_threads": "ALL_CPUS"}


def patchwork(data: Path, across: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a mosaic of val photos, which must have one size, and the mosaic of their labels."""
    photos = sorted((data / "val/images").iterdir())
    masks = [data / "val/masks" / f"{photo.stem}.png" for photo in photos]
    order = np.arange(across**2).reshape(across, across) % len(photos)
    pixels, labels = (np.array([np.asarray(Image.open(path)) for path in paths]) for paths in (photos, masks))
    return np.vstack([np.hstack(row) for row in pixels[order]]), np.vstack([np.hstack(row) for row in labels[order]])


def write_mosaic(path: Path, pixels: np.ndarray, shape: tuple[int, int], **options: object) -> Path:
    """Write a raster that repeats `pixels`."""
    height, width = shape
    with rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", **GEOREFERENCE, **options) as target:
        for top in range(0, height, 256):
            rows = pixels[np.arange(top, min(height, top + 256)) % len(pixels)][:, np.arange(width) % len(pixels)]
            target.write(rows.transpose(2, 0, 1), window=((top, top + len(rows)), (0, width)))
    return path


def usual_script(model_name: str, source: Path, out: Path) -> None:
    """Predict as a typical script does: eager torch on 512 px tiles that overlap by half, averaged."""
    import torch

    model = agrizoo.create_model(model_name)
    with rasterio.open(source) as raster, torch.inference_mode():
        pixels, profile = raster.read(), raster.profile
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (model.spec.mean, model.spec.std))
        total = torch.zeros(model.spec.num_classes, *raster.shape)
        starts = sorted({*range(0, raster.width - 512, 256), raster.width - 512})
        for window in (np.s_[:, top : top + 512, left : left + 512] for top in starts for left in starts):
            total[window] += model(((torch.tensor(pixels[window]) / 255 - mean) / std)[None])[0].softmax(0)
    with rasterio.open(out, "w", **profile | {"count": 1}) as target:
        target.write(total.max(0).indices.numpy().astype(np.uint8), 1)


def speed(args: argparse.Namespace, folder: Path) -> None:
    pixels, labels = patchwork(args.data, 8)
    source = write_mosaic(folder / "in.tif", pixels, labels.shape, **TILED)
    agrizoo.Predictor(args.model), agrizoo.create_model(args.model)  # Imports and conversion are not timed.
    runs = {
        "usual.tif": lambda: usual_script(args.model, source, folder / "usual.tif"),
        "ours/in.tif": lambda: agrizoo.predict(args.model, source, folder / "ours"),
    }
    seconds = []
    for name, run in runs.items():
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
        with rasterio.open(folder / name) as written:
            mask, true = written.read(1) == 1, labels == 1
        print(f"{name:12}{seconds[-1]:6.2f} s, IoU {(mask & true).sum() / (mask | true).sum():.4f}")
    print(f"{len(pixels)} px square on {device_name('cpu')}: {seconds[0] / seconds[1]:.1f} times as fast")


def seams(args: argparse.Namespace, folder: Path) -> None:
    pixels, labels = patchwork(args.data, 8)
    model = agrizoo.create_model(args.model)
    [row] = agrizoo.predict(args.model, write_mosaic(folder / "in.tif", pixels, labels.shape), folder / "out")
    on_seams = np.zeros(pixels.shape[:2], bool)
    for tile in tiles(on_seams.shape, model.spec.tile):
        for axis, span in enumerate(tile.write):
            if span.start:
                np.moveaxis(on_seams, axis, 0)[span.start - 8 : span.start + 8] = True
    model.spec = replace(model.spec, tile=4096)
    with rasterio.open(row["output"]) as written:
        tiled, whole = written.read(1), agrizoo.Predictor(model)(pixels).mask
    differs, wrong = tiled != whole, [(mask != labels)[on_seams].mean() for mask in (tiled, whole)]
    print(f"Equal to the whole image's mask: {1 - differs.mean():.2%} of pixels")
    print(f"Different: {differs[on_seams].mean():.3%} within 8 px of a seam, {differs[~on_seams].mean():.3%} elsewhere")
    print(f"Wrong by the labels, near a seam: {wrong[0]:.2%} tiled, {wrong[1]:.2%} whole")


def read_and_write(source: Path, mask: np.ndarray, out: Path) -> None:
    """Decode every block of a raster once, and write a mask of its size, with a share of the rows for each core."""
    cores = os.process_cpu_count()

    def work(share: int) -> None:
        with rasterio.open(source) as raster:
            profile = raster.profile | TILED | {"count": 1, "num_threads": 1}
            with rasterio.open(out.with_suffix(f".{share}.tif"), "w", **profile, sparse_ok=True) as target:
                for rows, columns in list(blocks(full_window(raster.shape), len(mask)))[share::cores]:
                    window = (rows.start, rows.stop), (columns.start, columns.stop)
                    height, width = raster.read(window=window).shape[1:]
                    target.write(mask[:height, :width], 1, window=window)

    with small_cache(), ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))


def limit(args: argparse.Namespace, folder: Path) -> None:
    """Compare `predict` with the sum of two times that it cannot avoid: that of the files, and that of the network."""
    pixels, _ = patchwork(args.data, 4)
    source = write_mosaic(folder / "in.tif", pixels, (args.side, args.side), **TILED)
    engine, batch = agrizoo.Predictor(args.model).engine, pixels[None, :1024, :1024].copy()
    mask = engine(batch, throughput=True)[0]
    for _ in range(3):
        start = time.perf_counter()
        read_and_write(source, mask, folder / "mask")
        files = time.perf_counter() - start
        with ThreadPoolExecutor(engine.streams) as pool:
            list(pool.map(lambda _: engine(batch, throughput=True), range(round(args.side**2 / mask.size))))
        network = time.perf_counter() - start - files
        print(f"The limit: {files:.2f} s for the files + {network:.2f} s for the network = {files + network:.2f} s")
        shutil.rmtree(folder / "out", ignore_errors=True)
        measure(
            f"predict, {args.side} px square", "-m", "agrizoo", "predict", args.model, source, "--out", folder / "out"
        )


def shapes(args: argparse.Namespace, folder: Path) -> None:
    """Compare rasters of one area but different shapes and layouts, and one of a tenth of that area."""
    pixels, _ = patchwork(args.data, 4)
    agrizoo.Predictor(args.model)
    side, tenth = args.side, round(args.side / 10**0.5)
    rasters = {
        "square": ((side, side), TILED),
        "wide": ((side // 20, side * 20), TILED),
        "striped": ((side, side), TILED | {"tiled": False}),
        "tenth": ((tenth, tenth), TILED),
    }
    for name, (shape, layout) in rasters.items():
        source = write_mosaic(folder / f"{name}.tif", pixels, shape, **layout)
        measure(f"{name}, {shape}", "-m", "agrizoo", "predict", args.model, source, "--out", folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "seams", "limit", "shapes"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="scoutnet.canopy")
    parser.add_argument("--side", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measurements = {"speed": speed, "seams": seams, "limit": limit, "shapes": shapes}
        measurements[arguments.what](arguments, Path(scratch))
