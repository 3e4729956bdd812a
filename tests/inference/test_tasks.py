"""Predicting with thresholds, classifiers and super-resolution."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

import agrizoo
from agrizoo.errors import ImageError
from agrizoo.imagery.preprocess import prepare, resized
from agrizoo.imagery.sources import read_image
from agrizoo.spec import Resize

RGB = ("red", "green", "blue")
NOISE = np.random.default_rng(0).integers(0, 256, (300, 300, 4), np.uint8)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_thresholds_are_exact(engine):
    red, green, blue, nir = np.moveaxis(NOISE.astype(int), 2, 0)
    for name, expected in [("threshold.exg", 2 * green - red - blue > 25.5), ("threshold.ndvi", nir > 3 * red)]:
        result = agrizoo.Predictor(name, engine=engine, bands="red,green,blue,nir")(NOISE)
        np.testing.assert_array_equal(result.mask, expected)
        assert result.cover == pytest.approx({"soil": 1 - expected.mean(), "plant": expected.mean()})


def test_black_is_soil_and_ndvi_needs_its_bands():
    assert not agrizoo.Predictor("threshold.ndvi", bands="red,nir")(np.zeros((9, 9, 2), np.uint8)).mask.any()
    with pytest.raises(ImageError, match="needs the bands nir, red"):
        agrizoo.Predictor("threshold.ndvi")(NOISE[..., :3])


def test_the_threshold_and_the_band_are_arguments():
    pixels = NOISE[..., :2].astype(int)
    lower = agrizoo.save_model(agrizoo.create_model("threshold.ndvi", cut=0.2), "lower")
    found = agrizoo.Predictor(lower, bands="red,nir")(NOISE[..., :2]).mask
    np.testing.assert_array_equal(found, 2 * pixels[..., 1] > 3 * pixels[..., 0])
    band = agrizoo.save_model(agrizoo.threshold(bands="red,thermal", index="Thermal", cut=0.8), "band")
    np.testing.assert_array_equal(
        agrizoo.Predictor(band, bands="red,thermal")(NOISE[..., :2]).mask, pixels[..., 1] > 204
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["train", "threshold", "data", "--out", "run"], "no weights to train"),
        (["predict", "edsr", "data", "--out", "run"], "no released weights"),
    ],
)
def test_an_impossible_command_says_why(args, message, cli, write_set):
    write_set(Path("data"), {"train": 1, "val": 1})
    done = cli(*args)
    assert done.exit_code == 2 and message in done.stderr


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0.5, 0.875, 1]))
def test_resizing_matches_torchvision(height, width, crop):
    pixels = NOISE[:height, :width, :3]
    steps = transforms.Compose([transforms.Resize(int(32 / crop)), transforms.CenterCrop(32)])
    found = resized(prepare(read_image(Image.fromarray(pixels)), RGB), Resize(32, crop, "bilinear"), (0, 0, 0))
    np.testing.assert_allclose(255 * found, steps(Image.fromarray(pixels)), atol=1.001)


def classifier(**options):
    model = agrizoo.resnet18(**options).eval()
    model.spec = replace(model.spec, resize=Resize(64), trained=True)
    return model


@pytest.mark.parametrize("options", [{"classes": ["rust", "=blight", "sain"]}, {"num_classes": 1}])
def test_a_classifier_sees_the_full_photo_in_any_type(options, field):
    model, pixels = classifier(**options), field[0]
    small = np.asarray(Image.fromarray(pixels).resize((64, 64), Image.Resampling.BICUBIC)) / 255
    logits = model(torch.tensor((small - model.spec.mean) / model.spec.std).float().permute(2, 0, 1)[None])[0].detach()
    expected = logits.softmax(0) if len(logits) > 1 else torch.cat([-logits, logits]).sigmoid()
    predictor = agrizoo.Predictor(model, "cpu", precision="float32")
    for result, tolerance in zip(
        predictor([pixels, pixels / 255, pixels * np.uint16(257)]), (1e-5, 5e-3, 5e-3), strict=True
    ):
        assert result.scores == pytest.approx(
            dict(zip(model.spec.classes, expected.tolist(), strict=True)), abs=tolerance
        )
        assert result.label == model.spec.classes[expected.argmax()]


def test_a_folder_is_classified(cli, field):
    agrizoo.save_model(classifier(classes=["=a", "=b"]), "model")
    Path("photos").mkdir()
    Image.fromarray(field[0]).save("photos/a.png")
    Image.new("RGBA", (20, 20)).save("photos/clear.png")
    assert cli("predict", "model", "photos", "--out", "out", "--engine", "torch").exit_code == 1
    result = agrizoo.Predictor("model", engine="torch")(field[0])
    good, bad = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    assert list(good.values())[1:] == ["", "", f"'{result.label}", f"{max(result.scores.values()):.5g}"]
    assert "nothing to classify" in bad["error"] and bad["label"] == bad["score"] == ""
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["report.html", "results.csv"]


def upscaler(**options):
    """An SRCNN that passes its bicubic upscaling through."""
    model = agrizoo.srcnn(scale=2, **options)
    for layer in (model.extract, model.map, model.reconstruct):
        torch.nn.init.dirac_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    return model


def bicubic(pixels):
    batch = torch.tensor(pixels).float().permute(2, 0, 1)[None]
    return torch.nn.functional.interpolate(batch, scale_factor=2, mode="bicubic")[0].permute(1, 2, 0).numpy()


def test_an_upscaled_image_has_no_seams_and_keeps_its_type():
    predictor, pixels = agrizoo.Predictor(upscaler()), NOISE[:270, :, :3]
    expected = bicubic(pixels).clip(0, 255)
    for image, unit, tolerance in [
        (pixels, 1, 0.51),
        (pixels * np.uint16(257), 257, 0.02),
        (pixels / 255, 1 / 255, 0.02),
    ]:
        found = predictor(image).image
        assert found.dtype == image.dtype
        np.testing.assert_allclose(found / unit, expected, atol=tolerance)
    with pytest.raises(ImageError, match=r"upscaled.*exceeds the limit"):
        predictor(np.broadcast_to(pixels[:1, :1], (11_000, 10_000, 3)))


@pytest.mark.parametrize(("bands", "suffix"), [("blue,green,red", "png"), ("red,blue", "tif")])
def test_upscaled_images_are_saved_with_their_bands_and_nodata(bands, suffix, cli):
    agrizoo.save_model(upscaler(bands=bands), "model")
    pixels = np.full((20, 30, 4), (200, 100, 50, 255), np.uint8)
    pixels[:, :10] = 0
    Image.fromarray(pixels).save("a.webp", lossless=True)
    for _ in range(2):  # The second run replaces the first's file.
        assert cli("predict", "model", "a.webp", "--out", "out", "--engine", "torch").exit_code == 0
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [f"a.{suffix}", "report.html", "results.csv"]
    image = prepare(read_image(f"out/a.{suffix}"), ("red", "blue"))
    assert (image.pixels[:, 20:] == (200, 50)).all()
    np.testing.assert_array_equal(image.valid, np.broadcast_to(np.arange(60) >= 20, (40, 60)))


def test_unpooling_stays_in_float32():
    assert agrizoo.Predictor(agrizoo.enet(), "cpu").engine.precision == "float32"
