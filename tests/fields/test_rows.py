import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from geodata import grid, read
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from planted import across_rows, discs, scattered, stripes, write_mask
from scipy import ndimage

import agrizoo
from agrizoo.errors import ImageError
from agrizoo.fields import plant_mask
from agrizoo.fields.plant_mask import PlantMask
from agrizoo.fields.row_waves import survey

SHAPE = (300, 400)
SOIL, CROP, WEED, UNKNOWN = range(4)


def split(tmp_path, values, on=None, **options):
    found = agrizoo.find_rows(write_mask(tmp_path / "mask.tif", values, on=on), tmp_path / "rows.tif", **options)
    return found, read(tmp_path / "rows.tif")


def surveyed(values):
    return survey(PlantMask(values.shape, values.__getitem__, [1]))


def degrees_apart(first, second):
    return abs((first - second + 90) % 180 - 90)


@settings(max_examples=15)
@given(st.floats(0, 180), st.floats(8, 45), st.floats(0.15, 0.7), st.integers(0, 99))
def test_rows_are_found_at_any_angle_and_spacing_among_weeds(angle, spacing, width, seed):
    wave = surveyed(stripes((240, 250), angle, spacing, width) | scattered((240, 250), 60, 3, seed))
    assert degrees_apart(wave.direction, angle) < 0.5
    assert wave.spacing == pytest.approx(spacing, rel=0.02)


def test_weeds_between_the_rows_are_weed_and_those_in_a_row_are_crop(tmp_path, cli):
    crop = stripes(SHAPE, 0, 40)
    apart, in_row = discs(SHAPE, [(100, 50), (222, 200)], 4), discs(SHAPE, [(120, 150)], 8)
    touching = discs(SHAPE, [(300, 100)], 15)
    mask = write_mask(tmp_path / "mask.tif", crop | apart | in_row | touching)
    done = cli("rows", mask, "--out", tmp_path / "rows.tif", "--json")
    found, classes = json.loads(done.stdout), read(tmp_path / "rows.tif")
    assert degrees_apart(found["angle"], 0) < 0.1
    assert (found["spacing"], found["unit"]) == (pytest.approx(0.8, rel=0.01), "m")
    assert "within the row are not seen" in found["limits"]
    assert (classes[(crop | in_row) == 1] == CROP).all()
    assert (classes[apart == 1] == WEED).all()
    assert (classes[touching == 1] == WEED).mean() > 0.8
    assert found["weed_percent"] == pytest.approx(100 * (classes == WEED).mean())
    red, green, _ = Image.open(tmp_path / "rows.preview.jpg").getpixel((100, 50))
    assert red > 150 > green


def test_among_weeds_a_thin_leaf_stays_crop_and_a_weed_that_reaches_into_the_row_stays_weed(tmp_path):
    crop = stripes(SHAPE, 0, 48, 0.25)
    crop[100:102, 192:204] = 1
    reaching, others = discs(SHAPE, [(208, 150)], 9), discs(SHAPE, [(168, y) for y in range(10, 300, 40)], 4)
    _, classes = split(tmp_path, crop | reaching | others)
    assert (classes[crop == 1] == CROP).all()
    assert (classes[reaching == 1] == WEED).mean() > 0.9


def test_headlands_and_an_odd_gap_between_passes_are_crop_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(plant_mask, "OVERVIEW_CELLS", 50_000)
    values = stripes((700, 1100), 0, 20)
    values[:, 610:] = np.roll(values, 7, 1)[:, 610:]
    values[540:] = stripes((160, 1100), 90, 20)
    weeds = discs(values.shape, [(510, 511), (210, 100), (1017, 300), (512, 630)], 2)
    found, classes = split(tmp_path, values | weeds)
    assert degrees_apart(found["angle"], 0) < 0.2
    assert (classes[weeds == 1] == WEED).all()
    assert (classes[values == 1] == CROP).mean() > 0.97


def test_gently_curved_rows_are_followed(tmp_path):
    rows, columns = np.indices(SHAPE)
    values = np.hypot(rows + 1200, columns - 200) % 24 < 7
    assert (split(tmp_path, values)[1][values] == CROP).mean() > 0.99


@pytest.mark.parametrize("other", [scattered(SHAPE, 500, 3), np.ones(SHAPE, np.uint8)], ids=["weeds", "grass"])
def test_plants_where_there_are_no_rows_are_unknown(tmp_path, other):
    values = np.where(np.arange(SHAPE[1]) < 200, stripes(SHAPE, 20, 16), other)
    _, classes = split(tmp_path, values)
    assert (classes[:, :170][values[:, :170] == 1] == CROP).mean() > 0.99
    assert (classes[:, 250:][values[:, 250:] == 1] == UNKNOWN).mean() > 0.97
    assert (classes[values == 0] == SOIL).all()


def test_a_spray_map_treats_unknown_plants_as_unseen_ground(tmp_path):
    values = stripes(SHAPE, 0, 20) | discs(SHAPE, [(70, 75)], 3)
    values[:, 200:300], values[:, 300:] = 0, 1
    rows, options = split(tmp_path, values)[0]["files"][0], {"cell": 1, "rate": 150, "unit": "L/ha"}
    treated = agrizoo.prescribe(rows, "weed", tmp_path / "all.shp", **options)
    skipped = agrizoo.prescribe(rows, "weed", tmp_path / "weeds.shp", unseen="skip", **options)
    areas = treated["treated_m2"], treated["treated_as_unseen_m2"], skipped["treated_m2"]
    assert areas == pytest.approx((13, 12, 1), rel=0.01)


def test_plants_that_bridge_two_wide_rows_are_not_called_crop(tmp_path):
    _, classes = split(tmp_path, stripes(SHAPE, 0, 30, 0.6) | discs(SHAPE, [(195, 150)], 25))
    assert classes[150, 195] in (WEED, UNKNOWN)


def test_a_row_whose_centre_is_outside_the_mask_is_no_weed(tmp_path):
    _, classes = split(tmp_path, stripes(SHAPE, 88, 35, 0.45)[5:])
    assert set(np.unique(classes)) == {SOIL, CROP}


NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 4)
POSITION = across_rows(SHAPE, 30, 100)
NO_ROWS = {
    "bare": np.zeros(SHAPE),
    "closed": np.ones(SHAPE),
    "no data": np.full(SHAPE, 255),
    "patchy grass": NOISE > -0.02,
    "three weeds": scattered(SHAPE, 3, 5),
    "many weeds": scattered(SHAPE, 400, 4),
    "an edge": POSITION > 2,
    "a hedge": np.abs(POSITION - 2) < 0.1,
    "two tracks": np.abs(np.abs(POSITION - 2) - 0.3) > 0.1,
    "one pixel": np.ones((1, 1)),
}


@pytest.mark.parametrize("name", NO_ROWS)
def test_a_mask_without_rows_is_refused_and_leaves_no_file(tmp_path, name):
    with pytest.raises(ImageError, match="no rows"):
        split(tmp_path, NO_ROWS[name])
    assert [path.name for path in tmp_path.iterdir()] == ["mask.tif"]


def test_the_angle_and_spacing_are_true_on_the_ground(tmp_path):
    turned = grid(width=0.02) | {"transform": grid(width=0.02)["transform"] @ Affine.rotation(25)}
    found, _ = split(tmp_path / "turned", stripes(SHAPE, 10, 25), turned)
    assert (found["angle"], found["spacing"]) == pytest.approx((35, 0.5), rel=0.01)
    found, _ = split(tmp_path / "tall pixels", stripes((600, 400), 40, 25)[::2], grid(width=0.02, height=0.04))
    assert (found["angle"], found["spacing"]) == pytest.approx((40, 0.5), rel=0.01)


def test_a_given_spacing_chooses_between_two_and_a_wrong_one_is_refused(tmp_path):
    values = stripes(SHAPE, 0, 40, 0.4) & stripes(SHAPE, 90, 15, 0.6)
    assert split(tmp_path / "measured", values)[0]["spacing"] == pytest.approx(0.8, rel=0.01)
    assert split(tmp_path / "given", values, spacing=0.31)[0]["angle"] == pytest.approx(90, abs=0.5)
    with pytest.raises(ImageError, match=r"no rows about 1\.2 m apart"):
        split(tmp_path / "wrong", values, spacing=1.2)


@pytest.mark.parametrize(("white", "out"), [(1, "rows.png"), (255, "rows.tif")])
def test_a_photos_mask_is_measured_in_pixels(tmp_path, white, out):
    weed = discs(SHAPE, [(105, 50)], 3)
    Image.fromarray((stripes(SHAPE, 0, 30) | weed) * np.uint8(white)).save(tmp_path / "mask.png")
    found = agrizoo.find_rows(tmp_path / "mask.png", tmp_path / out)
    assert (found["spacing"], found["unit"]) == (pytest.approx(30, rel=0.01), "px")
    assert ((np.array(Image.open(tmp_path / out)) == WEED) == weed).all()


def test_nodata_and_the_record_of_unlike_ground_are_kept(tmp_path):
    values = stripes(SHAPE, 60, 25)
    values[:100, :100] = 255
    mask = write_mask(tmp_path / "mask.tif", values)
    with rasterio.open(mask, "r+") as target:
        target.update_tags(unlike="record")
    agrizoo.find_rows(mask, tmp_path / "rows.tif")
    with rasterio.open(tmp_path / "rows.tif") as written:
        assert (written.read(1) == values).all()
        assert (written.tags()["unlike"], written.transform) == ("record", grid(width=0.02)["transform"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mask.tif --out mask.tif", "exists"),
        ("mask.tif --out rows.png", "must end in .tif"),
        ("mask.tif --out rows.tif --spacing nan", "above 0"),
        ("mask.tif --out rows.tif --class maize", "no class 'maize'"),
        ("photo.jpg --out rows.png", "not a mask"),
        ("missing.tif --out rows.tif", "missing.tif"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, cli, field, words, message):
    monkeypatch.chdir(tmp_path)
    write_mask(tmp_path / "mask.tif", stripes((100, 100), 0, 10))
    Image.fromarray(field[0]).save("photo.jpg")
    done = cli("rows", *words.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
