"""Measures the time and peak memory of whole commands, from start to exit, on synthetic images. It needs Linux.

python benchmarks/commands.py [PATTERN...]    # PATTERN selects rows by name, such as "*scoutnet*"
"""

import os
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from agrizoo.engines.base import device_name

# A small process starts each command, because a command's peak memory starts at its parent's.
LAUNCH = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
figures = f"{time.perf_counter() - start:7.2f} s{usage.ru_maxrss * 1024 / 1e6:7.0f} MB"
print(f"{sys.argv[1]:64}{'failed' if status else figures}")
"""
WRITE_INPUTS = """
import os, numpy as np, rasterio, agrizoo
from PIL import Image
from agrizoo.imagery.demo_field import draw_field
field, plants = draw_field(1000, 1000)
for folder in ("1000", "10000", "mixed", "tiny", "set/images", "set/masks"):
    os.makedirs(folder)
for name, side in [("small.jpg", 512), ("tiny.jpg", 64), ("1.jpg", 1000)]:
    Image.fromarray(field[:side, :side]).save(name, quality=90)
for megapixels, down, across in [(12, 3, 4), (48, 6, 8), (204, 12, 17)]:
    Image.fromarray(np.tile(field, (down, across, 1))).save(f"{megapixels}.jpg", quality=90)
for index, (height, width) in enumerate(np.random.default_rng(0).integers(312, 713, (1000, 2))):
    Image.fromarray(field[:height, :width]).save(f"mixed/{index}.jpg", quality=90)
Image.fromarray(plants[:512, :512]).save("mask.png")
for source, folder, count in [("small.jpg", "1000", 1000), ("small.jpg", "10000", 10000), ("tiny.jpg", "tiny", 1000),
                              ("small.jpg", "set/images", 100), ("mask.png", "set/masks", 100)]:
    for index in range(count):
        os.link(source, f"{folder}/{index}{source[-4:]}")
grid = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.02, 0, 476000, 0, -0.02, 5255000), "tiled": True}
for name, times in [("ortho.tif", 10), ("patch.tif", 1)]:
    with rasterio.open(name, "w", "GTiff", 1000 * times, 1000 * times, 3, dtype="uint8", compress="LZW", **grid) as to:
        to.write(np.tile(field, (times, times, 1)).transpose(2, 0, 1))
for times in (5, 10):
    side, strip = 1000 * times, grid | {"tiled": False, "blockysize": 1000 * times, "compress": "DEFLATE", "zlevel": 1}
    for name, pixels in [("strip", field), ("labels", np.uint8(plants)[..., None])]:
        size = {"height": side, "width": side, "count": pixels.shape[2], "dtype": "uint8"}
        with rasterio.open(f"{name}{times}.tif", "w", **size, **strip) as to:
            to.write(np.tile(pixels, (times, times, 1)).transpose(2, 0, 1))
open("one_step.json", "w").write('{"steps": 1}')
corners = [(476000, 5255000), (476200, 5255000), (476200, 5254800), (476000, 5254800)]
agrizoo.lay_out_plots(corners, 100, 100, "plots.gpkg", crs="EPSG:32632")
"""
INPUTS = {
    "one photo, converting": "small.jpg",
    "one photo": "small.jpg",
    "1,000 photos": "1000",
    "48 megapixels": "48.jpg",
}
SEGMENTED = INPUTS | {"1,000 photos of 312 to 712 px": "mixed", "a raster of 100 megapixels": "ortho.tif"}
PLOTS = {"that raster and 10,000 plots": "ortho.tif --plots plots.gpkg"}
PROBABILITIES = {"100 photos, with probabilities": "set/images --probabilities"}
MORE = {"10,000 photos": "10000", "12 megapixels": "12.jpg", "204 megapixels": "204.jpg"}
UPSCALED = {"one 64 px photo, converting": "tiny.jpg", "one 64 px photo": "tiny.jpg", "1,000 of 64 px": "tiny"}
PREDICTIONS = {
    "scoutnet.canopy": SEGMENTED | PLOTS | PROBABILITIES | MORE,
    "scoutnet_tiny.canopy": SEGMENTED | PLOTS,
    "reslmffnet.canopy": SEGMENTED,
    "mobilenetv3.bean_diseases": INPUTS,
    "lapsrn.x2": UPSCALED | {"1 megapixel": "1.jpg", "a raster of 1 megapixel": "patch.tif"},
}
CHECK = {"mobilenetv3.bean_diseases": " --no-check"}
"""The drawn field is no bean leaf, so the input check would refuse it."""
CORNERS = "8.6820,47.4490 8.6846,47.4490 8.6846,47.4470 8.6820,47.4470"
COMPARE = "compare scoutnet.canopy scoutnet_tiny.canopy --data set"
COMMANDS = {
    "--help": "--help",
    "list": "list",
    "info": "info scoutnet.canopy",
    **{
        f"predict {model}, {name}": f"predict {model} {given} --out out{CHECK.get(model, '')}"
        for model, inputs in PREDICTIONS.items()
        for name, given in inputs.items()
    },
    "predict, for a mask": "predict threshold.exg ortho.tif --out masks",
    "prescribe, on that mask": "prescribe masks/ortho.tif --class plant --cell 1 --rate 1 --unit L/ha --out out/rx.shp",
    "plots, 10,000": f"plots --corners {CORNERS} --rows 100 --columns 100 --out out/plots.gpkg",
    "eval scoutnet.canopy, 100 photos": "eval scoutnet.canopy set",
    "eval --degrade scoutnet.canopy, 100 photos": "eval scoutnet.canopy set --degrade",
    "compare scoutnet.canopy and scoutnet_tiny.canopy, 100 photos": f"{COMPARE} --no-speed",
    "compare them, and their speed": COMPARE,
    **{
        f"train for one step, {times**2} megapixels in one strip": (
            f"train scoutnet.canopy strip{times}.tif --labels labels{times}.tif --recipe one_step.json --out out"
        )
        for times in (5, 10)
    },
    "export to ONNX": "export scoutnet.canopy --out out/model.onnx",
    "export to OpenVINO": "export scoutnet.canopy --out out",
    "export to int8, 100 photos": "export scoutnet.canopy --out out --int8 set",
}


def measure(name: str, *args: object, folder: str = ".") -> None:
    subprocess.run([sys.executable, "-c", LAUNCH, name, sys.executable, *map(str, args)], cwd=folder, check=True)


def main(patterns: list[str]) -> None:
    print(f"{device_name('cpu')}, {os.cpu_count()} cores", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGRIZOO_CACHE"] = str(Path(folder, "cache"))
        subprocess.run([sys.executable, "-c", WRITE_INPUTS], cwd=folder, check=True)
        measure("import torch, for comparison", "-c", "import torch")
        for name, words in COMMANDS.items():
            if any(fnmatch(name, pattern) for pattern in patterns):
                shutil.rmtree(Path(folder, "out"), ignore_errors=True)  # Otherwise `predict` skips finished files.
                measure(name, "-m", "agrizoo", *words.split(), folder=folder)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
