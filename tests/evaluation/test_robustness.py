"""The degradations, and `eval --degrade`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.imagery.degradations import DEGRADATIONS, add_noise, blur_by_motion
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.training.augment import Augmenter
from agrizoo.training.recipe import Recipe


def test_noise_has_its_stated_deviation():
    noisy = add_noise(np.full((200, 200, 3), 0.5, np.float32), 20, np.random.default_rng(0))
    assert 255 * noisy.std() == pytest.approx(20, rel=0.01) and noisy.mean() == pytest.approx(0.5, abs=1e-3)


@given(st.integers(0, 1000), st.sampled_from([5, 9, 25]))
def test_motion_blur_spreads_a_point_along_a_centred_line(seed, length):
    point = np.zeros((61, 61, 1), np.float32)
    point[30, 30] = 1
    blurred = blur_by_motion(point, length, np.random.default_rng(seed))[..., 0]
    places = np.argwhere(blurred) - 30
    across, along = np.linalg.eigvalsh(np.cov(places.T, aweights=blurred[blurred > 0], bias=True))
    assert blurred.sum() == pytest.approx(1) and not places.sum(0).any()
    assert along**0.5 == pytest.approx(((length**2 - 1) / 12) ** 0.5, abs=0.4) and across < 0.25


@given(st.sampled_from(list(DEGRADATIONS.values())), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_any_image_keeps_its_shape_and_range(degradation, height, width, bands):
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (height, width, bands)).astype(np.float32)
    np.testing.assert_allclose(degradation.apply(values, degradation.harmless, rng), values, atol=1e-6)
    worst = degradation.apply(values, degradation.strengths[-1], rng)
    assert (worst.shape, worst.dtype) == (values.shape, np.float32) and np.abs(worst).max() <= 1 + 1e-6


def test_augmentation_degrades_some_crops_and_no_labels(field):
    image, mask = PreparedImage(field[0][-64:, :64], ("red", "green", "blue"), 255, None), field[1][-64:, :64]
    recipe = Recipe(scale=(1, 1), turn=False, light=0, blur=1, degrade=0.5)
    augmenter = Augmenter(recipe, 64, (0, 0, 0), np.random.default_rng(0))
    crops = [augmenter.for_segmentation(image, mask) for _ in range(100)]
    assert all(np.array_equal(label, mask) for _, label in crops)
    assert 35 < sum(np.allclose(crop, image.pixels / 255) for crop, _ in crops) < 65


def test_eval_gives_a_table_and_a_curve_that_agree_with_degraded_files(write_set, cli, tmp_path):
    data, out = write_set(tmp_path / "data", {"val": 2}), tmp_path / "out"
    text = cli("eval", "threshold.exg", data, "--degrade", "--out", out, "--engine", "torch").stdout
    scores = json.loads((out / "scores.json").read_text())
    found = {(row["degradation"], row["strength"]): row["miou"] for row in scores["degraded"]}
    assert len(found) == 12 and f"{found['motion_blur', 25]:.3f}" in text
    assert scores["miou"] == agrizoo.evaluate("threshold.exg", data, engine="torch")["miou"]
    assert scores["degraded"] == agrizoo.evaluate("threshold.exg", data, engine="torch", degrade=True)["degraded"]
    assert scores["miou"] > found["noise", 10] > found["noise", 40]
    assert len((out / "degraded.csv").read_text().splitlines()) == 14 and Image.open(out / "degraded.png").width
    for path in data.glob("val/images/*"):
        Image.open(path).resize((18, 16)).resize((72, 64)).save(path)
    assert agrizoo.evaluate("threshold.exg", data, engine="torch")["miou"] == pytest.approx(
        found["low_resolution", 4], abs=0.01
    )
