"""`result.probabilities` and `predict --probabilities`."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from geodata import write_raster
from PIL import Image

import agrizoo
from agrizoo.errors import ImageError, UsageError
from agrizoo.inference.probabilities import agreeing_with

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(scope="module")
def exg(_own_cache):
    return agrizoo.Predictor("threshold.exg", device="cpu", engine="torch")


def test_they_are_the_softmax_of_the_network_and_their_argmax_is_the_mask(predictor, field):
    model, result = agrizoo.create_model("reslmffnet.canopy"), predictor.without_check()(field[0])
    with torch.no_grad():
        logits = model(agrizoo.create_transform(model)(field[0])[None])[0]
    expected = (logits.sigmoid() if len(logits) == 1 else logits.softmax(0))[-1].numpy()
    found = result.probabilities
    assert (found.shape, found.dtype) == ((203, 251, 2), np.float32) and (found.argmax(2) == result.mask).all()
    assert np.isclose(found[..., 1], expected, atol=1e-3).mean() > 0.99
    np.testing.assert_allclose(found.sum(2), 1, atol=1e-5)


def test_only_close_calls_change():
    given = np.array([[[0.49, 0.48, 0.03], [0.2, 0.7, 0.1], [0.2, 0.7, 0.1]]], np.float32)
    found = agreeing_with(np.array([[1, 1, 255]], np.uint8), given)
    assert found[0, 0].argmax() == 1 and np.abs(found[0, 0] - given[0, 0]).max() < 0.01
    assert (found[0, 1] == given[0, 1]).all() and np.isnan(found[0, 2]).all()


def test_an_image_that_has_changed_is_refused_and_results_still_pickle(exg, field, tmp_path):
    pixels, path = field[0].copy(), tmp_path / "a.png"
    Image.fromarray(pixels).save(path)
    of_array, of_file, kept = exg(pixels), exg(path), exg([path])[0]
    assert kept.probabilities.shape == (203, 251, 2)
    pixels[:] = pixels[::-1].copy()
    Image.fromarray(pixels).save(path)
    for result in (of_array, of_file):
        with pytest.raises(ImageError, match="has changed"):
            _ = result.probabilities
    assert (pickle.loads(pickle.dumps(kept)).probabilities == kept.probabilities).all()
    with pytest.raises(UsageError, match="before you copy"):
        _ = pickle.loads(pickle.dumps(of_file)).probabilities


def read_bands(path):
    with rasterio.open(path) as dataset:
        return np.moveaxis(dataset.read(), 0, 2)


def test_the_command_writes_them_for_a_photo_and_on_a_rasters_grid(exg, field, cli, tmp_path):
    photo, out = tmp_path / "a.png", tmp_path / "out"
    Image.fromarray(field[0]).save(photo)
    pixels = np.tile(field[0].clip(1), (1, 6, 1))  # It takes more than one tile.
    pixels[:50, :70] = 0
    raster = write_raster(tmp_path / "b.tif", pixels, nodata=0)
    done = cli("predict", "threshold.exg", photo, raster, "--out", out, "--probabilities", "--engine", "torch")
    assert done.exit_code == 0, done.stderr
    np.testing.assert_array_equal(read_bands(out / "a.probabilities.tif"), exg(photo).probabilities)
    found, mask = read_bands(out / "b.probabilities.tif"), read_bands(out / "b.tif")[..., 0]
    np.testing.assert_array_equal(np.where(np.isnan(found[..., 0]), 255, found.argmax(2)), mask)
    np.testing.assert_allclose(found[:, -251:], found[:, 251:502], atol=1e-6)
    assert np.isnan(found).sum() == 2 * 50 * 70
    with rasterio.open(out / "b.probabilities.tif") as written, rasterio.open(raster) as source:
        assert (written.crs, written.transform) == (source.crs, source.transform)
        assert written.descriptions == ("soil", "plant")
    with pytest.raises(UsageError, match="only the results of earlier runs"):
        agrizoo.predict(exg, out, tmp_path / "again")


def test_they_are_added_later_kept_while_they_are_right_and_never_outlive_their_model(exg, field, tmp_path):
    photo, out = tmp_path / "a.png", tmp_path / "out"
    Image.fromarray(field[0]).save(photo)
    mask, written = out / "a.png", out / "a.probabilities.tif"
    agrizoo.predict(exg, photo, out)
    assert not written.exists()
    agrizoo.predict(exg, photo, out, probabilities=True)
    before = mask.read_bytes()
    (out / "a.overlay.jpg").unlink()
    agrizoo.predict(exg, photo, out)
    assert written.exists() and (out / "a.overlay.jpg").exists()
    other = agrizoo.create_model("threshold.exg")
    agrizoo.predict(other, photo, out, engine="torch")
    assert mask.read_bytes() == before and not written.exists()


def test_a_users_file_and_edited_probabilities_are_kept(exg, field, tmp_path):
    photo, out = tmp_path / "a.png", tmp_path / "out"
    Image.fromarray(field[0]).save(photo)
    out.mkdir()
    (out / "a.probabilities.tif").write_text("mine")
    for _ in range(2):
        [row] = agrizoo.predict(exg, photo, out, probabilities=True)
        Path(row["output"]).with_suffix(".probabilities.tif").write_text("mine")
    assert [path.read_text() for path in out.glob("*.probabilities.tif")] == ["mine"] * 3


def test_on_a_resampled_raster_they_follow_the_network(field, tmp_path):
    model = agrizoo.create_model("threshold.exg")
    coarse = Image.fromarray(field[0]).resize((30, 24)).resize((1500, 1200), Image.Resampling.BICUBIC)
    raster = write_raster(tmp_path / "a.tif", np.asarray(coarse))
    expected = agrizoo.Predictor(model, engine="torch")(raster).probabilities
    model.spec = replace(model.spec, ground_resolution_m=(0.13, 0.2), tile=256)
    predictor = agrizoo.Predictor(model, engine="torch")
    result = predictor(raster)
    assert predictor.open(raster).is_resampled and (result.probabilities.argmax(2) == result.mask).all()
    assert np.abs(result.probabilities - expected).mean() < 0.05 * expected[..., 1].std()


def test_an_export_and_a_classifier_say_that_they_have_none(root, tmp_path):
    for model, message in [(root / "tests/formats/1-openvino", "is an export"), ("fehrnet", "segmentation model")]:
        with pytest.raises(UsageError, match=message):
            agrizoo.predict(model, root / "tests/formats/1-openvino-photo.png", tmp_path / "out", probabilities=True)
    assert not (tmp_path / "out").exists()
    result = agrizoo.Predictor(root / "tests/formats/1-openvino")(root / "tests/formats/1-openvino-photo.png")
    with pytest.raises(UsageError, match="is an export"):
        _ = result.probabilities
