"""Measures the time and peak memory of plots, height, growth, --index and prescribe on generated files. It needs Linux.

python benchmarks/traits.py [SIZE...] [--only PATTERN]    # SIZE is small, medium or large
"""

import argparse
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

SIZES = {"small": (1000, 10), "medium": (5000, 50), "large": (20_000, 100)}
"""The side of the rasters in pixels of 2 cm, and of the trial in plots."""
WEST, NORTH = 476_000, 5_255_000
# Another process writes the inputs, because a command's peak memory starts at its parent's.
WRITE_INPUTS = f"""
import sys, numpy as np, rasterio
from PIL import Image
from agrizoo.imagery.demo_field import draw_field
side, count = map(int, sys.argv[1:])
field, plants = draw_field(1000, 1000)
Image.fromarray(field[:64, :64]).save("small.png")
random = np.random.default_rng(0)
def write(name, side, metres, block):
    first = np.atleast_3d(block(0, 0))
    layout = dict(crs="EPSG:32632", transform=rasterio.Affine(metres, 0, {WEST}, 0, -metres, {NORTH}), tiled=True)
    layout |= dict(count=first.shape[2], dtype=first.dtype, compress="DEFLATE", zlevel=1, bigtiff="IF_SAFER")
    with rasterio.open(name, "w", "GTiff", side, side, **layout) as target:
        for top in range(0, side, len(first)):
            strip = np.hstack([np.atleast_3d(block(top, left)) for left in range(0, side, len(first))])
            target.write(strip.transpose(2, 0, 1), window=((top, top + len(first)), (0, side)))
def slope(top, left, side, metres):
    return np.float32(400 + 0.01 * metres * np.add.outer(top + np.arange(side), left + np.arange(side)))
crop = np.float32(plants * random.integers(200, 500, plants.shape) / 1000)
write("ortho.tif", side, 0.02, lambda top, left: field)
write("mask.tif", side, 0.02, lambda top, left: plants * np.uint8(1 + (top + left) // 1000 % 2))
write("dsm.tif", side, 0.02, lambda top, left: slope(top, left, 1000, 0.02) + crop)
write("dtm.tif", side // 5, 0.1, lambda top, left: slope(top, left, 200, 0.1))
with open("dates.csv", "w") as file:
    file.write("plot,DAP,cover\\n")
    for plot in range(count**2):
        start = random.uniform(20, 35)
        for day in range(0, 120, 10):
            file.write(f"{{plot}},{{day}},{{np.clip(3 * (day - start), 0, 95) + random.uniform():.3f}}\\n")
"""
RX = "--cell 2 --unit L/ha --unseen skip"
COMMANDS = {
    "plots": "plots {layout} --out plots.gpkg",
    "plots --mosaic": "plots {layout} --mosaic ortho.tif --out drawn.gpkg",
    "height --ground": "height dsm.tif --ground dtm.tif --plots plots.gpkg --out a",
    "height --mask": "height dsm.tif --mask mask.tif --plots plots.gpkg --out b",
    "growth, 12 flights": "growth dates.csv --out c",
    "predict --plots, for comparison": "predict threshold.exg ortho.tif --plots plots.gpkg --out d",
    "predict --index, 3 indices": "predict threshold.exg ortho.tif --plots plots.gpkg --index gli,vari,tgi --out e",
    "prescribe, 2 rates": f"prescribe mask.tif --class 1 --rate 1 --class 2 --rate 2 {RX} --out a.zip --format isoxml",
    "prescribe --index, 3 zones": f"prescribe ortho.tif --index gli --rate 1 --rate 2 --rate 3 {RX} --out b.shp",
}


def measure(name: str, words: str, folder: str) -> None:
    start = os.times().elapsed
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "agrizoo", *words.split()], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = f"{os.times().elapsed - start:8.2f} s{usage.ru_utime + usage.ru_stime:8.2f} s of CPU"
    print(f"  {name:36}{'failed' if status else f'{seconds}{usage.ru_maxrss * 1024 / 1e6:7.0f} MB'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", choices=SIZES)
    parser.add_argument("--only", default="*", help="the commands to run, such as 'height*'")
    options = parser.parse_args()
    for size in options.sizes or SIZES:
        side, count = SIZES[size]
        print(f"{side**2 / 1e6:g} megapixels, {count**2:,} plots", flush=True)
        east, south = WEST + side * 0.02, NORTH - side * 0.02
        layout = f"--corners {WEST},{NORTH} {east},{NORTH} {east},{south} {WEST},{south} --crs EPSG:32632"
        layout += f" --ranges {count} --rows {count} --alley 0.5"
        with tempfile.TemporaryDirectory() as folder:
            os.environ["AGRIZOO_CACHE"] = str(Path(folder, "cache"))
            subprocess.run([sys.executable, "-c", WRITE_INPUTS, str(side), str(count)], cwd=folder, check=True)
            if any(fnmatch(name, options.only) for name in COMMANDS if name.startswith("predict")):
                measure("converting the model", "predict threshold.exg small.png --out first", folder)
            for name, words in COMMANDS.items():
                if name == "plots" or fnmatch(name, options.only):
                    measure(name, words.format(layout=layout), folder)


if __name__ == "__main__":
    main()
