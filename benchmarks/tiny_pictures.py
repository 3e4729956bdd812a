"""Compares Lap-FEHRNet with FEHRNet after bicubic upscaling, on a data set's val images reduced to 32 px.

python benchmarks/tiny_pictures.py DATA
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import agrizoo

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for path in Path(sys.argv[1], "val").glob("*/*.jpg"):
            Path(folder, path.parent.name).mkdir(exist_ok=True)
            small = Image.open(path).resize((32, 32), Image.Resampling.BICUBIC)
            small.save(Path(folder, path.parent.name, f"{path.stem}.png"))
        for name in ("lap_fehrnet.rice_diseases", "fehrnet.rice_diseases"):  # The second resizes bicubically.
            print(f"{name:28}accuracy {agrizoo.evaluate(name, folder)['accuracy']:.3f}")
