"""Whole commands, from start to exit, on drawn photos: their time and peak memory. Needs Linux.

python benchmarks/commands.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from agrizoo.engines.devices import device_name

# From a small process of its own, since a command's peak memory starts from its parent's.
LAUNCH = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
figures = f"{time.perf_counter() - start:7.2f} s{usage.ru_maxrss * 1024 / 1e6:7.0f} MB"
print(f"{sys.argv[1]:32}{'failed' if status else figures}")
"""
DRAW = """
import os, numpy as np
from PIL import Image
from agrizoo.imagery.sample import draw_field
field = draw_field(1000, 1000)[0]
Image.fromarray(field[:512, :512]).save("small.jpg", quality=90)
for megapixels, down, across in [(12, 3, 4), (48, 6, 8), (204, 12, 17)]:
    Image.fromarray(np.tile(field, (down, across, 1))).save(f"{megapixels}.jpg", quality=90)
for folder in ("same", "mixed"):
    os.mkdir(folder)
for index, (height, width) in enumerate(np.random.default_rng(0).integers(312, 713, (1000, 2))):
    os.link("small.jpg", f"same/{index}.jpg")
    Image.fromarray(field[:height, :width]).save(f"mixed/{index}.jpg", quality=90)
"""
PREDICT = ["-m", "agrizoo", "predict", "reslmffnet.canopy", "--out", "out"]
COMMANDS = {
    "import torch, for scale": ["-c", "import torch"],
    "agrizoo --help": ["-m", "agrizoo", "--help"],
    "one 512 px photo, first run": [*PREDICT, "small.jpg"],
    "one 512 px photo": [*PREDICT, "small.jpg"],
    "1,000 photos of 512 px": [*PREDICT, "same"],
    "1,000 photos of 312 to 712 px": [*PREDICT, "mixed"],
    **{f"one photo of {megapixels} megapixels": [*PREDICT, f"{megapixels}.jpg"] for megapixels in (12, 48, 204)},
}


def measure(name: str, *args: object, folder: str = ".") -> None:
    subprocess.run([sys.executable, "-c", LAUNCH, name, sys.executable, *map(str, args)], cwd=folder, check=True)


def main() -> None:
    print(f"{device_name('cpu')}, {os.cpu_count()} cores", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGRIZOO_CACHE"] = str(Path(folder, "cache"))
        subprocess.run([sys.executable, "-c", DRAW], cwd=folder, check=True)
        for name, args in COMMANDS.items():
            shutil.rmtree(Path(folder, "out"), ignore_errors=True)  # or it would skip what is finished
            measure(name, *args, folder=folder)


if __name__ == "__main__":
    main()
