"""A mask is read as a GIS shows it."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import Resampling

from agrizoo.errors import ImageError
from agrizoo.imagery.mask_files import open_mask
from agrizoo.imagery.sources import open_image
from agrizoo.imagery.windows import full_window

SHOWN = np.repeat(np.uint8([[0, 0, 1, 1, 255, 255, 0, 0]]), 8, 0)
HIDDEN = SHOWN == 255


def save(path, *bands, **options):
    grid = {"crs": "EPSG:32632", "transform": Affine(1, 0, 500_000, 0, -1, 5_200_000)}
    with rasterio.open(path, "w", "GTiff", 8, 8, len(bands), dtype=bands[0].dtype, **grid, **options) as raster:
        raster.write(np.stack(bands))
    return path


def read(path, **options):
    with open_mask(path) as mask:
        return mask.read(full_window(mask.grid.shape), **options)


@pytest.mark.parametrize("has_names", [False, True])
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint8", 9), ("int16", -9999), ("uint16", 255), ("float32", np.nan), ("float32", -3.4e38)]
)
def test_any_nodata_value_counts(dtype, nodata, has_names, tmp_path):
    path = save(tmp_path / "a.tif", np.where(HIDDEN, np.array(nodata, dtype), SHOWN).astype(dtype), nodata=nodata)
    if has_names:
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(classes='["soil", "plant"]')
    assert np.array_equal(read(path), SHOWN)


@pytest.mark.parametrize("internal", [False, True])
def test_a_mask_band_counts_as_well_as_the_nodata_value(internal, tmp_path):
    path = save(tmp_path / "a.tif", np.repeat(np.uint8([[0, 0, 1, 1, 9, 1, 0, 0]]), 8, 0), nodata=9)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as raster:
        raster.write_mask(np.tile(np.arange(8) != 5, (8, 1)))
    assert np.array_equal(read(path), SHOWN)


def test_an_alpha_band_and_a_sidecar_count(tmp_path):
    path = save(tmp_path / "a.tif", np.uint8(SHOWN > 0), np.uint8(~HIDDEN) * 255, alpha="yes")
    assert np.array_equal(read(path), SHOWN)
    path = save(tmp_path / "b.tif", SHOWN.clip(0, 7))
    Path(f"{path}.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    assert np.array_equal(read(path), SHOWN)


def test_stale_overviews_are_not_read(tmp_path):
    path = save(tmp_path / "a.tif", np.zeros_like(SHOWN), nodata=255)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2], Resampling.nearest)
    with rasterio.open(path, "r+") as raster:
        raster.write(SHOWN, 1)
    assert np.array_equal(read(path, out_shape=(4, 4)), SHOWN[::2, ::2])


def test_white_is_a_class_only_where_it_cannot_mean_nodata(tmp_path):
    white = np.uint8(HIDDEN) * 255
    assert np.array_equal(read(save(tmp_path / "a.tif", white)), HIDDEN)
    assert np.array_equal(read(save(tmp_path / "b.tif", white, nodata=255)), white)
    for values in (SHOWN, np.where(SHOWN == 1, np.uint8(2), SHOWN)):
        assert np.array_equal(read(save(tmp_path / "c.tif", values)), values)


def test_a_raster_of_measurements_is_refused(tmp_path):
    with pytest.raises(ImageError, match=r"holds the value 0\.5"):
        read(save(tmp_path / "a.tif", np.full((8, 8), 0.5, np.float32)))


@pytest.mark.parametrize("as_vrt", [False, True])
@pytest.mark.parametrize("in_sidecar", [False, True])
def test_stale_overviews_of_an_orthomosaic_are_not_read_either(as_vrt, in_sidecar, tmp_path):
    path = save(tmp_path / "a.tif", *[np.zeros_like(SHOWN)] * 3)
    with rasterio.Env(TIFF_USE_OVR=in_sidecar), rasterio.open(path, "r+") as raster:
        raster.build_overviews([2], Resampling.average)
    with rasterio.open(path, "r+") as raster:
        raster.write(np.stack([SHOWN] * 3))
    if as_vrt:
        rasterio.shutil.copy(path, path := tmp_path / "a.vrt", "VRT")
    assert np.array_equal(open_image(path).read(shape=(4, 4)).pixels[..., 0], SHOWN[::2, ::2])
