"""Turn the download of DSTL or RIT-18 into a dataset for `agrizoo reproduce ulku`. See docs/paper-data.md.

python scripts/lay_out.py dstl-crops FOLDER OUT
python scripts/lay_out.py dstl-trees FOLDER OUT
python scripts/lay_out.py rit18-trees rit18_data.mat OUT
"""

import argparse
import csv
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import Resampling
from rasterio.features import rasterize
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from agrizoo.errors import AgrizooError
from agrizoo.spec import NODATA
from agrizoo.writing import new_folder, write_text

BANDS = ("blue", "green", "red", "nir")
DSTL_BANDS, DSTL_FULL_SCALE, DSTL_TREES, DSTL_CROPS = [2, 3, 5, 7], 2047, "5", "6"
DSTL_ZOOM = 4
"""The paper has about 239 patches for each scene. That fits the colour images, whose pixels are this much smaller."""
RIT18_BANDS, RIT18_TREES = [0, 1, 2, 4], 2


class Scene(NamedTuple):
    name: str
    values: NDArray[np.float32]
    """`BANDS` x height x width, from 0 to 1, with NaN where there is no data."""
    mask: NDArray[np.uint8]


def dstl_scenes(folder: Path, class_type: str) -> Iterator[Scene]:
    """Yield each labelled scene. Its polygons are scaled to pixels by the formula of the competition."""
    csv.field_size_limit(2**31 - 1)
    _, *grids = _read_rows(folder / "grid_sizes.csv")
    extents = {name: (float(x_max), float(y_min)) for name, x_max, y_min in grids}
    for name, kind, text in _read_rows(folder / "train_wkt_v4.csv"):
        if kind != class_type:
            continue
        with rasterio.open(folder / "sixteen_band" / f"{name}_M.tif") as file:
            height, width = (DSTL_ZOOM * side for side in file.shape)
            pixels = file.read(DSTL_BANDS, out_shape=(len(BANDS), height, width), resampling=Resampling.bilinear)
        x_max, y_min = extents[name]
        transform = rasterio.Affine.scale(x_max * (width + 1) / width**2, y_min * (height + 1) / height**2)
        mask, polygons = np.zeros((height, width), np.uint8), shapely.from_wkt(text)
        if not polygons.is_empty:
            rasterize([polygons], out=mask, transform=transform)
        yield Scene(name, (pixels / np.float32(DSTL_FULL_SCALE)).clip(0, 1), mask)


def rit18_scenes(path: Path) -> Iterator[Scene]:
    """Yield the training image, which is the one that the paper uses. Its last band marks the pixels with data."""
    arrays: Any = loadmat(path, variable_names=["train_data", "train_labels"])
    pixels, valid = arrays["train_data"][RIT18_BANDS].astype(np.float32), arrays["train_data"][-1] > 0
    pixels[:, ~valid] = np.nan
    mask = np.where(valid, arrays["train_labels"] == RIT18_TREES, np.uint8(NODATA))
    yield Scene("train", pixels / np.nanmax(pixels), mask)


def _read_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.reader(file) if row]


SETS = {
    "dstl-crops": partial(dstl_scenes, class_type=DSTL_CROPS),
    "dstl-trees": partial(dstl_scenes, class_type=DSTL_TREES),
    "rit18-trees": rit18_scenes,
}


def lay_out(name: str, download: Path, out: Path) -> None:
    not_placed = warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with not_placed, new_folder(out) as draft:
        write_text(draft / "classes.txt", f"background\n{name.partition('-')[2]}\n")
        for part in ("images", "masks"):
            (draft / part).mkdir()
        for scene in SETS[name](download):
            count, height, width = scene.values.shape
            path, options = draft / "images" / f"{scene.name}.tif", {"dtype": "float32", "compress": "deflate"}
            with rasterio.open(path, "w", "GTiff", width, height, count, **options) as file:
                file.write(scene.values)
                file.descriptions = BANDS
            Image.fromarray(scene.mask).save(draft / "masks" / f"{scene.name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("download", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    try:
        lay_out(args.name, args.download, args.out)
    except AgrizooError as error:
        parser.error(str(error))
    except (OSError, LookupError, ValueError, MatReadError) as error:
        parser.error(f"{args.download} is not the download that docs/paper-data.md describes: {error}")


if __name__ == "__main__":
    main()
