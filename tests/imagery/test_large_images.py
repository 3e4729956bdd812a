"""The shortcuts for large photos and rasters give the same results as the plain ways."""

import numpy as np
import pytest
from geodata import write_raster
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import agrizoo
from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery import masks, photos, rasters, render
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.sources import open_image, read_file

PIXELS = np.random.default_rng(0).integers(1, 256, (40, 56, 3), np.uint8)
SMALL_BLOCKS = {"tiled": True, "blockxsize": 16, "blockysize": 16}


@pytest.fixture
def make_large(monkeypatch):
    """Return a function after which every photo counts as a large one."""

    def patch():
        monkeypatch.setattr(photos, "LARGE_PHOTO_PIXELS", 0)
        monkeypatch.setattr(photos, "STRIP_PIXELS", 500)
        monkeypatch.setattr(render, "LARGE_PHOTO_PIXELS", 0)
        monkeypatch.setattr(render, "REDUCED_OVERLAY_PIXELS", 600)

    return patch


@pytest.mark.parametrize("indices", [False, True])
@pytest.mark.parametrize("name", ["RGB.jpg", "CMYK.jpg", "RGBA.png", "P.png", "L.png", "1.png"])
def test_a_large_photo_has_the_same_pixels(name, indices, make_large, tmp_path):
    photo, exif = Image.fromarray(PIXELS).convert(name[:-4]), Image.Exif()
    exif[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "BGR!".encode("utf-16-be"))
    photo.save(tmp_path / name, exif=exif, icc_profile=profile, **({"transparency": 3} if name == "P.png" else {}))
    expected = read_file(tmp_path / name, indices)
    make_large()
    found = read_file(tmp_path / name, indices)
    assert found.bands == expected.bands
    np.testing.assert_array_equal(found.pixels, expected.pixels, strict=True)
    np.testing.assert_array_equal(found.palette, expected.palette)


def test_a_large_photo_keeps_its_whole_mask_and_gets_a_smaller_overlay(make_large, tmp_path):
    photo, predictor = Image.fromarray(PIXELS), agrizoo.Predictor("threshold.exg")
    photo.save(tmp_path / "a.png")
    expected = predictor(PIXELS).mask
    make_large()
    agrizoo.predict(predictor, tmp_path / "a.png", tmp_path / "out")
    np.testing.assert_array_equal(Image.open(tmp_path / "out/a.png"), expected)
    assert Image.open(tmp_path / "out/a.overlay.jpg").size == (28, 20)
    np.testing.assert_array_equal(predictor(photo).mask, expected)
    assert photo.getpixel((0, 0)) == tuple(PIXELS[0, 0])  # A caller's own image stays open.


def test_a_large_photo_without_temporary_space_names_the_cause(make_large, monkeypatch, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    make_large()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(ImageError, match="TMPDIR"):
        read_file(tmp_path / "a.png")


def test_the_sample_of_a_wide_raster_reads_few_blocks(monkeypatch, tmp_path):
    path, columns = write_raster(tmp_path / "a.tif", np.tile(PIXELS, (1, 100, 1)), **SMALL_BLOCKS), set()
    read = rasters._read_pixels

    def note_columns(dataset, window, **options):
        columns.update(range(*window.toranges()[1]))
        return read(dataset, window=window, **options)

    monkeypatch.setattr(rasters, "_read_pixels", note_columns)
    open_image(path)
    assert len(columns) == 8 * 16 and {0, 5599} <= columns


@pytest.mark.parametrize("outside", [0, 1], ids=["black", "only transparent"])
def test_the_sample_finds_a_small_field_between_those_blocks(outside, tmp_path):
    colours, alpha = np.tile(PIXELS, (1, 100, 1)), np.zeros((40, 5600), np.uint8)
    alpha[:, 300:400] = 255
    colours[alpha == 0] *= outside
    source = open_image(write_raster(tmp_path / "a.tif", np.dstack([colours, alpha]), **SMALL_BLOCKS))
    assert source.layout.names == RGB and source.sample.valid.any()


@given(st.lists(st.sampled_from([0, 1, 2, 7, 255]), min_size=1, max_size=4), st.integers(1, 9), st.integers(1, 9))
def test_values_are_counted_as_numpy_counts_them(values, height, width):
    mask = np.random.default_rng(0).choice(np.uint8(values), (height, width))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "_STRIP_PIXELS", 5)
        np.testing.assert_array_equal(masks.count_values(mask), np.bincount(mask.ravel(), minlength=256))


def test_nodata_in_an_8_bit_batch_gets_the_nearest_level_to_the_fill():
    valid, before = PIXELS[..., 0] > 100, PIXELS.copy()
    [batch] = PreparedImage(PIXELS, RGB, 255, valid).as_batch((0.485, 0.456, 0.406))
    np.testing.assert_array_equal(batch, np.where(valid[..., None], before, np.uint8([124, 116, 104])), strict=True)
    np.testing.assert_array_equal(PIXELS, before)
