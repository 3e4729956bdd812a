"""The input check, with a model whose statistics come from drawn fields. A chessboard is unlike those."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
import torch
from geodata import grid, read, read_polygons, table, write_polygons, write_raster
from PIL import Image

import agrizoo
from agrizoo.bands import RGB
from agrizoo.errors import ImageError, UnlikeTrainingDataError, WeightsError
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.thumbnails import sample_windows, thumbnail
from agrizoo.imagery.windows import tiles
from agrizoo.inference.domain import Gaussian
from agrizoo.training.domain import MIN_IMAGES

QUICK = {"steps": 1, "batch_size": 2, "crop": 32}
SIDE, TILE, PIXEL_M2 = 128, 256, 0.05**2
SPRAY = {"cell": 0.4, "rate": 100, "unit": "L/ha"}


def drawn(seed):
    """Return a crop of a drawn field, from a place that depends on the seed."""
    top, left = np.random.default_rng(seed).integers(TILE - SIDE, size=2)
    return draw_field(TILE, TILE, seed)[0][top : top + SIDE, left : left + SIDE]


def chessboard(height, width):
    return np.uint8([(20, 40, 220), (250, 250, 250)])[np.add.outer(np.arange(height) // 9, np.arange(width) // 9) % 2]


def small():
    return agrizoo.create_model("reslmffnet", depths=(1, 1))


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    root = write_set(tmp_path_factory.mktemp("fields"), {"train": MIN_IMAGES, "val": 3}, size=(SIDE, SIDE))
    for seed, path in enumerate(sorted(root.glob("*/images/*.png"))):  # The check does not use the masks.
        Image.fromarray(drawn(seed)).save(path)
    return root


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    model = agrizoo.train(small(), data, tmp_path_factory.mktemp("run"), recipe=QUICK)
    model.spec = replace(model.spec, tile=TILE)
    return agrizoo.save_model(model, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def checked(folder):
    return agrizoo.Predictor(folder, device="cpu")


@pytest.fixture(scope="module")
def ortho():
    """Three tiles in a row, of which the last is a chessboard, and the first column of that tile."""
    pixels = draw_field(TILE, 640, 50)[0].copy()
    *_, last = tiles(pixels.shape[:2], TILE)
    start = last.write[1].start
    pixels[:, start:] = chessboard(len(pixels), pixels.shape[1] - start)
    return pixels, start


def distance(predictor, pixels, valid=None):
    return predictor.check.distance(PreparedImage(pixels, RGB, 255, valid))


def test_other_fields_pass_and_a_chessboard_is_refused(checked, folder):
    assert len(checked([drawn(seed) for seed in range(40, 50)])) == 10
    with pytest.raises(UnlikeTrainingDataError, match=r"unlike the training data.*Fine-tune.*--no-check") as caught:
        checked(chessboard(SIDE, SIDE))
    assert isinstance(caught.value, ImageError)
    assert agrizoo.Predictor(folder, device="cpu", check=False)(chessboard(SIDE, SIDE)).mask.max() < 255


def test_the_distance_is_mahalanobis():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(6, 6))
    covariance, mean, point = mixing @ mixing.T + np.eye(6), rng.normal(size=6), rng.normal(size=6)
    gaussian = Gaussian(mean, np.ones(6), np.linalg.cholesky(np.linalg.inv(covariance)))
    expected = np.sqrt((point - mean) @ np.linalg.solve(covariance, point - mean) / 6)
    assert Gaussian.decode(gaussian.encode(), 6).distances(point[None]) == pytest.approx([expected], rel=2e-3)


def test_the_distance_does_not_depend_on_the_type_or_orientation(checked):
    pixels = drawn(51)
    forms = [pixels.astype(np.uint16) * 257, pixels / np.float32(255), pixels[::-1]]
    forms += [np.rot90(pixels, turns) for turns in (1, 2, 3)]
    distances = [checked.check.distance(checked.open(form).read()) for form in forms]
    assert distances == pytest.approx([distance(checked, pixels)] * len(forms), rel=1e-5)


def test_a_large_photo_of_the_same_ground_passes(checked):
    assert distance(checked, np.tile(draw_field(TILE, 640, 52)[0], (6, 2, 1))) < 1


@pytest.mark.parametrize("limit", [60, 130, 200])
def test_only_the_pixels_with_data_are_judged(limit, checked):
    valid = np.add(*np.indices((SIDE, SIDE))) < limit
    field, board = drawn(53), chessboard(SIDE, SIDE)
    assert distance(checked, np.where(valid[..., None], field, board), valid) == distance(checked, field, valid) < 1
    assert distance(checked, board, valid) > 1


def test_windows_find_a_small_patch_of_data_in_a_large_tile():
    pixels, valid = np.zeros((1024, 1024, 3), np.uint8), np.zeros((1024, 1024), bool)
    for patch in (np.s_[250:300, 700:760], np.s_[:2, :2], np.s_[-2:, -2:]):
        pixels[patch], valid[patch] = 200, True
    image = PreparedImage(pixels, RGB, 255, valid)
    for window in sample_windows(image, 192, (2, 2)):
        assert valid[window].sum() >= 0.9 * 50 * 60
        assert np.abs(thumbnail(image, window, 64, 192) - 200.0).max() < 10


def test_predict_gives_an_error_row_and_runs_again_without_the_check(folder, cli, tmp_path):
    Image.fromarray(drawn(54)).save(tmp_path / "field.png")
    Image.fromarray(chessboard(SIDE, SIDE)).save(tmp_path / "board.png")
    command = ["predict", folder, tmp_path / "board.png", tmp_path / "field.png", "--out", tmp_path / "out"]
    for flags in ([], ["--no-check"], []):  # The last run must not reuse the result of the unchecked one.
        done = cli(*command, "--device", "cpu", *flags)
        board, field = table(tmp_path / "out/results.csv")
        assert field["plant_percent"] and done.exit_code == (0 if flags else 1)
        assert bool(board["plant_percent"]) == bool(flags) == ("board.png: it is unlike" not in board["error"])


def test_unlike_tiles_are_nodata_in_the_mask_the_tables_and_the_report(checked, folder, ortho, tmp_path):
    pixels, start = ortho
    height, width = pixels.shape[:2]
    valid = np.ones((height, width), bool)
    valid[:64, start + 40 :] = False
    path = write_raster(tmp_path / "a.tif", pixels, mask=valid)
    boxes = [(0, 0, 100, 100), (start - 25, 100, start + 75, 200), (start + 40, 0, start + 140, 128)]
    [row] = agrizoo.predict(checked, path, tmp_path / "out", plots=write_polygons(tmp_path / "plots.gpkg", boxes))

    mask, expected = read(tmp_path / "out/a.tif"), agrizoo.Predictor(folder, device="cpu", check=False)(path).mask
    expected[:, start:] = 255
    np.testing.assert_array_equal(mask, expected)
    fraction = valid[:, start:].sum() / valid.sum()
    assert row["unlike_percent"] == pytest.approx(100 * fraction)
    assert row["soil_m2"] + row["plant_m2"] == pytest.approx(height * start * PIXEL_M2, rel=2e-3)
    plots = table(tmp_path / "out/plots.csv")
    assert [(float(plot["valid_percent"]), float(plot["unlike_percent"])) for plot in plots] == [
        (100, 0),
        (25, 75),
        (0, 50),
    ]
    assert f"{100 * fraction:.3g} % of it is unlike" in (tmp_path / "out/report.html").read_text()
    overlay = np.array(Image.open(tmp_path / "out/a.preview.jpg"), int)
    yellow = overlay[..., :2].min(2) - overlay[..., 2] > 120
    assert yellow[80:, start + 8 :].mean() > 0.1 and not yellow[:56, start + 48 :].any()
    result = checked(path)
    assert np.array_equal(result.mask, mask) and result.unlike == pytest.approx(fraction)


def test_a_mostly_unlike_raster_is_refused_and_leaves_no_mask(checked, ortho, tmp_path):
    pixels = ortho[0].copy()
    pixels[:, 224:] = chessboard(len(pixels), pixels.shape[1] - 224)  # all but the first tile
    path = write_raster(tmp_path / "a.tif", pixels)
    [row] = agrizoo.predict(checked, path, tmp_path / "out")
    assert "a.tif: 65 % of it is unlike" in row["error"] and row["plant_percent"] is None
    assert not list((tmp_path / "out").glob("*a.*"))
    with pytest.raises(UnlikeTrainingDataError):
        checked(path)


@pytest.mark.parametrize("resolution", [None, (0.1, 0.1)])
def test_prescribe_asks_what_to_do_with_unlike_ground(resolution, folder, ortho, cli, tmp_path):
    model, zoom = agrizoo.create_model(folder), 2 if resolution else 1
    model.spec = replace(model.spec, ground_resolution_m=resolution)
    pixels, start = ortho[0].repeat(zoom, 0).repeat(zoom, 1), ortho[1] * zoom
    height, width = pixels.shape[:2]
    valid = np.ones((height, width), bool)
    valid[:64] = False  # This ground is outside the field, also beside the unlike tile.
    agrizoo.predict(model, write_raster(tmp_path / "a.tif", pixels, mask=valid), tmp_path / "out", engine="torch")
    mask, unlike_m2 = tmp_path / "out/a.tif", (height - 64) * (width - start) * PIXEL_M2

    done = cli(
        "prescribe",
        mask,
        *["--class", "plant", "--cell", "0.4", "--rate", "1", "--unit", "L/ha", "--out"],
        tmp_path / "rx.shp",
    )
    assert done.exit_code == 2 and "--unseen treat" in done.stderr and not (tmp_path / "rx.shp").exists()
    assert float(done.stderr.split(" m2")[0].split()[-1]) == pytest.approx(unlike_m2, rel=0.01)
    middle = shapely.Point(grid()["transform"] @ ((start + width) / 2, (height + 64) / 2))
    for choice, rate in (("treat", 100), ("skip", 0)):
        result = agrizoo.prescribe(mask, "plant", tmp_path / f"{choice}.gpkg", **SPRAY, unseen=choice)
        assert result["field_m2"] == pytest.approx(valid.sum() * PIXEL_M2, rel=0.01)
        assert result["unlike_m2"] == pytest.approx(unlike_m2, rel=0.01)
        zones, columns, _ = read_polygons(tmp_path / f"{choice}.gpkg")
        assert columns["rate"][shapely.contains(zones, middle)].tolist() == [rate]

    beside = write_polygons(tmp_path / "field.gpkg", [(10, 70, start - 10, height - 10)])
    assert agrizoo.prescribe(mask, "plant", tmp_path / "beside.gpkg", **SPRAY, boundary=beside)["unlike_m2"] == 0
    with rasterio.open(mask, "r+") as target:
        target.update_tags(unlike='{"wkt": "POLYGON (("}')
    with pytest.raises(ImageError, match="'unlike' tag is damaged"):
        agrizoo.prescribe(mask, "plant", tmp_path / "damaged.gpkg", **SPRAY)


def test_eval_scores_everything_and_reports_what_predict_would_refuse(folder, data, cli, tmp_path):
    shutil.copytree(data, tmp_path / "data")
    Image.fromarray(chessboard(SIDE, SIDE)).save(tmp_path / "data/val/images/0.png")
    scores = agrizoo.evaluate(folder, tmp_path / "data", device="cpu")
    assert scores["refused"] == pytest.approx(1 / 3) and np.sum(scores["confusion"]) == 3 * SIDE**2
    assert "would refuse 33.3 %" in cli("eval", folder, tmp_path / "data", "--device", "cpu").stdout


def test_eval_reports_the_unlike_part_of_a_raster(folder, ortho, tmp_path):
    pixels, start = ortho
    write_raster(tmp_path / "val/images/a.tif", pixels)
    write_raster(tmp_path / "val/masks/a.tif", np.zeros(pixels.shape[:2], np.uint8))
    scores = agrizoo.evaluate(folder, tmp_path, device="cpu")
    assert scores["refused"] == pytest.approx(1 - start / pixels.shape[1])
    assert np.sum(scores["confusion"]) == pixels[..., 0].size


def test_statistics_do_not_depend_on_val_and_too_few_images_give_none(folder, data, cli, tmp_path):
    shutil.copytree(data, tmp_path / "data")
    Image.fromarray(chessboard(SIDE, SIDE)).save(tmp_path / "data/val/images/0.png")
    domain = agrizoo.train(small(), tmp_path / "data", tmp_path / "same", recipe=QUICK).spec.domain
    assert domain == agrizoo.create_model(folder).spec.domain and domain.images == MIN_IMAGES
    assert f"refused if it is unlike {MIN_IMAGES} training images" in cli("info", folder).stdout

    for part in ("images", "masks"):
        (tmp_path / "data/train" / part / "0.png").unlink()
    assert agrizoo.train(folder, tmp_path / "data", tmp_path / "few", recipe=QUICK).spec.domain is None
    assert "Input check: none" in cli("info", tmp_path / "few").stdout
    assert agrizoo.Predictor(tmp_path / "few", engine="torch")(chessboard(SIDE, SIDE)).mask.max() < 255


def test_a_classifier_of_other_bands_is_checked(tmp_path):
    def bands(pixels):
        return pixels[..., :2].astype(np.uint16) * 257

    for index in range(MIN_IMAGES + 2):
        split = "train" if index < MIN_IMAGES else "val"
        write_raster(tmp_path / f"data/{split}/{'ab'[index % 2]}/{index}.tif", bands(drawn(index)), names="red,nir")
    model = agrizoo.create_model("mobilenetv3", bands="ndvi,nir", classes="a,b")
    agrizoo.train(model, tmp_path / "data", tmp_path / "run", recipe=QUICK)
    predictor = agrizoo.Predictor(tmp_path / "run", engine="torch", bands=["red", "nir"])
    assert predictor.spec.bands == ("ndvi", "nir") and predictor(bands(drawn(60))).label in "ab"
    with pytest.raises(UnlikeTrainingDataError):
        predictor(bands(chessboard(SIDE, SIDE)))


def test_statistics_are_kept_only_while_they_hold(folder, tmp_path):
    model = agrizoo.create_model(folder)
    with pytest.raises(UnlikeTrainingDataError):
        agrizoo.Predictor(model, engine="torch")(chessboard(SIDE, SIDE))
    for changes in ({"bands": "red,green,nir"}, {"classes": "a,b,c"}, {"pretrained": False}):
        assert agrizoo.create_model(folder, **changes).spec.domain is None
    with torch.no_grad():
        next(model.parameters()).add_(0.01)
    assert agrizoo.Predictor(model, engine="torch")(chessboard(SIDE, SIDE)).mask.max() < 255
    assert agrizoo.create_model(agrizoo.save_model(model, tmp_path)).spec.domain is None


def test_an_export_is_checked_without_torch(folder, python, tmp_path):
    agrizoo.export(folder, tmp_path / "export")
    Image.fromarray(chessboard(SIDE, SIDE)).save(tmp_path / "board.png")
    code = (
        "import sys; sys.modules['torch'] = None; import agrizoo; print(agrizoo.predict('export', 'board.png', 'out'))"
    )
    assert "board.png: it is unlike the training data" in python("-c", code)


@pytest.mark.parametrize(
    "damage",
    [
        lambda domain: {"statistics": domain["statistics"][:-400]},
        lambda domain: {"statistics": domain["statistics"][:900] + "AAAA" + domain["statistics"][904:]},
        lambda domain: {"statistics": "é"},
        lambda domain: {"statistics": Gaussian(*np.full((2, 200), np.nan), np.eye(200)).encode()},
        lambda domain: {"layers": [0, 1]},
        lambda domain: {"layers": [99]},
        lambda domain: {"size": 100_000},
        lambda domain: {"window": 0},
        lambda domain: {"threshold": "nan"},
    ],
)
def test_damaged_statistics_get_a_clear_error(damage, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    config = json.loads((copy / "config.json").read_bytes())
    config["domain"] |= damage(config["domain"])
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(WeightsError, match=r"copy.*domain"):
        agrizoo.Predictor(copy, engine="torch")


def test_a_full_disk_leaves_no_mask_that_lacks_its_unlike_ground(folder, ortho, python, tmp_path):
    write_raster(tmp_path / "a.tif", ortho[0])
    code = f"""
import agrizoo, os, resource, signal
predictor = agrizoo.Predictor({str(folder)!r}, device="cpu")
size = os.path.getsize(agrizoo.predict(predictor, "a.tif", "complete")[0]["output"])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
from agrizoo.inference.jobs import Job
from agrizoo.imagery.raster_files import find_raster
from agrizoo.inference.writers import run_job
from pathlib import Path
job = Job(Path("a.tif"), find_raster(Path("a.tif")), Path("out/a"), (".tif", ".preview.jpg"))
for room in (size // 2, size - 3000, size - 100):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    print("cannot write" in run_job(predictor, job)["error"], os.path.exists("out/a.tif"))
"""
    assert python("-c", code).split() == ["True", "False"] * 3
