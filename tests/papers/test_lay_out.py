"""The script for the papers' datasets, on small files with the layout of the downloads."""

import runpy

import numpy as np
import pytest
from geodata import write_raster
from PIL import Image
from scipy.io import savemat

from agrizoo.imagery.sources import read_image


@pytest.fixture(scope="module")
def lay_out(root):
    return runpy.run_path(str(root / "scripts/lay_out.py"))["lay_out"]


def test_dstl_gets_its_bands_and_the_polygons_of_one_class(lay_out, tmp_path):
    for name in ("a", "b"):
        write_raster(tmp_path / f"sixteen_band/{name}_M.tif", np.tile(np.arange(1, 9, dtype=np.uint16), (25, 50, 1)))
    (tmp_path / "grid_sizes.csv").write_text(",Xmax,Ymin\na,0.01,-0.008\nb,0.01,-0.008\n")
    top_left = '"MULTIPOLYGON (((0 0, 0.0025 0, 0.0025 -0.002, 0 -0.002, 0 0)))"'
    rows = f"a,5,MULTIPOLYGON EMPTY\na,6,{top_left}\nb,5,{top_left}\nb,6,MULTIPOLYGON EMPTY\n"
    (tmp_path / "train_wkt_v4.csv").write_text(f"ImageId,ClassType,MultipolygonWKT\n{rows}")
    lay_out("dstl-crops", tmp_path, out := tmp_path / "set")
    expected = np.zeros((100, 200))
    expected[:25, :50] = 1
    assert np.array_equal(Image.open(out / "masks/a.png"), expected) and not np.any(Image.open(out / "masks/b.png"))
    assert read_image(out / "images/a.tif").pixels[99, 199] * 2047 == pytest.approx([2, 3, 5, 7])


def test_rit18_leaves_out_the_pixels_without_data(lay_out, tmp_path):
    data = np.tile(np.arange(1, 8, dtype=np.uint16)[:, None, None], (1, 2, 3))
    data[6, 0, 0] = 0
    savemat(tmp_path / "rit18_data.mat", {"train_data": data, "train_labels": np.uint8([[0, 1, 2], [2, 3, 18]])})
    lay_out("rit18-trees", tmp_path / "rit18_data.mat", out := tmp_path / "set")
    assert np.array_equal(Image.open(out / "masks/train.png"), [[255, 0, 1], [1, 0, 0]])
    assert read_image(out / "images/train.tif").pixels[1, 1] * 5 == pytest.approx([1, 2, 3, 5])
