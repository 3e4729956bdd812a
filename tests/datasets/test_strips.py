"""The blocks of a labelled raster that is stored in strips."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import shapely
from geodata import painted, write_polygons, write_raster

import agrizoo
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.sources import open_image
from agrizoo.training.few_labels.patches import read_unlabelled
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 4, (700, 90, 3), np.uint8) * 60
ONE_STRIP = {"compress": "DEFLATE", "blockysize": 10_000}
LAYOUTS = {
    "one strip": (PIXELS, ONE_STRIP | {"nodata": 0}),
    "a strip for each band": (PIXELS, ONE_STRIP | {"interleave": "band"}),
    "a mask band": (PIXELS, {"mask": PIXELS[..., 0] > 0, "blockysize": 7}),
    "scaled": (PIXELS.astype(np.uint16), {"scales": ([0.001] * 3, [0] * 3), "nodata": 60, "blockysize": 300}),
}


@pytest.fixture(autouse=True)
def _small_rasters_are_cached(monkeypatch):
    monkeypatch.setattr("agrizoo.imagery.raster_files.MIN_CACHED_PIXELS", 0)


def assert_same_windows(path):
    raster = find_raster(path)
    direct, cached = open_image(raster), open_image(pickle.loads(pickle.dumps(raster.for_any_order())))
    assert cached.raster.cache
    for rows in (slice(600, 700), slice(255, 257), slice(0, 1), slice(10, 690)):
        expected, found = (source.read((rows, slice(5, 77))) for source in (direct, cached))
        np.testing.assert_array_equal(found.pixels, expected.pixels, strict=True)
        np.testing.assert_array_equal(found.valid, expected.valid)
        assert (found.name, found.bands, found.nodata) == (expected.name, expected.bands, expected.nodata)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_cache_gives_the_windows_of_the_file(layout, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.imagery.strip_cache.PART_PIXELS", 9000)
    pixels, options = LAYOUTS[layout]
    assert_same_windows(write_raster(tmp_path / "a.tif", pixels, **options))
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "a.vrt", driver="VRT")
    assert_same_windows(tmp_path / "a.vrt")


def test_without_room_on_the_disk_the_file_is_read_directly(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=PIXELS.size)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    monkeypatch.setattr("agrizoo.imagery.strip_cache.ArrayCache", None)
    assert_same_windows(write_raster(tmp_path / "a.tif", PIXELS, **ONE_STRIP))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="Only Linux counts the bytes that are read.")
@pytest.mark.parametrize("labels", ["labels.tif", "points.gpkg"])
def test_a_raster_of_one_strip_is_not_decoded_again_for_each_block(labels, tmp_path):
    """For any window of a strip of more than 2,000 rows, GDAL decodes all the rows above it."""
    plants = RNG.random((9000, 200)) < 0.5
    noisy = painted(plants) + RNG.integers(0, 9, (*plants.shape, 1), np.uint8)
    ortho = write_raster(tmp_path / "ortho.tif", noisy, **ONE_STRIP, zlevel=1)
    write_raster(tmp_path / "labels.tif", np.uint8(plants), compress="PACKBITS", blockysize=10_000)
    points = shapely.points([(50, 8000), (90, 8900)])
    write_polygons(tmp_path / "points.gpkg", points, **{"class": ["soil", "plant"]})
    options = Options(labels=tmp_path / labels)

    def read_all():
        run = prepare_run("scoutnet.canopy", ortho, tmp_path / "run", options)
        unlabelled = list(read_unlabelled(run.dataset, run.unlabelled))
        own = agrizoo.create_dataset(run.model, ortho, labels=tmp_path / labels, augment=False)
        return len(run.dataset.train) + len(unlabelled) + len([own[index] for index in range(len(own))])

    read_all()  # This imports modules.
    before = bytes_read()
    assert read_all() > 20
    assert bytes_read() - before < 6 * (ortho.stat().st_size + (tmp_path / labels).stat().st_size)
