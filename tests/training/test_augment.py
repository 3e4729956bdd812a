import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.training.augment import Augmenter
from agrizoo.training.batches import Batches
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.recipe import Recipe

RGB = ("red", "green", "blue")
SEEDS, SIDES = st.integers(0, 2**16), st.integers(1, 150)


@given(SEEDS, SIDES, SIDES)
def test_labels_follow_their_pixels(seed, height, width):
    rng = np.random.default_rng(seed)
    mask = rng.integers(2, size=(10, 10), dtype=np.uint8).repeat(15, 0).repeat(15, 1)[:height, :width]
    image = PreparedImage(mask[..., None] * 255, ("gray",), 255, None)
    crop, label = Augmenter(Recipe(light=0, blur=1), 64, [0.25], rng).for_segmentation(image, mask)
    assert crop.shape == (64, 64, 1)
    assert (crop[label == 255] == 0.25).all()
    assert (np.abs(crop[..., 0] - label)[label != 255] < 0.57).all()


@given(SEEDS, SIDES, SIDES, st.sampled_from([2, 3, 8]))
def test_a_low_resolution_input_is_its_target_downscaled(seed, height, width, scale):
    rng = np.random.default_rng(seed)
    image = PreparedImage(rng.integers(256, size=(height, width, 3), dtype=np.uint8), RGB, 255, None)
    small, target = Augmenter(Recipe(), 50, [0] * 3, rng).for_superres(image, scale)
    assert target.shape == (scale * len(small), scale * len(small), 3)
    green = Image.fromarray(np.ascontiguousarray(target[..., 1])).resize(small.shape[:2], Image.Resampling.BICUBIC)
    assert np.abs(np.clip(green, 0, 1) - small[..., 1]).max() < 0.51 / 255


@given(SEEDS)
def test_colour_jitter_leaves_an_index_unchanged(seed):
    image = PreparedImage(np.tile(np.float32([0.4, -0.6]), (40, 40, 1)), ("red", "ndvi"), 1, None)
    crop, _ = Augmenter(Recipe(scale=(1, 1)), 32, [0, 0], np.random.default_rng(seed)).for_classification(image, 0)
    assert crop[..., 1].mean() == pytest.approx(-0.6, abs=0.005) and crop[..., 0].std() < 0.04


def test_an_epoch_shows_each_image_once_and_mosaics_keep_their_labels(tmp_path):
    for part in ("images", "masks"):
        for index in range(10):
            folder = tmp_path / "data" / ("train" if index < 8 else "val") / part
            folder.mkdir(parents=True, exist_ok=True)
            Image.new("L", (32, 32), index).save(folder / f"{index}.png")
    recipe = {"crop": 32, "light": 0, "blur": 1, "scale": [1, 1], "batch_size": 4, "balance": 0}
    run = prepare_run(
        agrizoo.create_model("enet", num_classes=10), tmp_path / "data", tmp_path / "run", Options(recipe=recipe)
    )
    batches = Batches(run.dataset, run.model.spec, run.recipe, seed=0)
    seen = []
    for images, labels in map(batches.batch, (0, 1)):
        assert images.shape == (1, 1, 64, 64) and ((255 * images[:, 0]).round() == labels).all()
        seen += labels.unique().tolist()
    assert sorted(seen + [int(example.image.stem) for example in run.dataset.val]) == list(range(10))


def test_a_rare_class_is_oversampled(write_set, tmp_path):
    def one_weed(mask):
        mask = np.zeros_like(mask)
        mask[3:6, 290:293] = 1
        return Image.fromarray(mask)

    data = write_set(tmp_path / "data", {"": 2}, one_weed, size=(200, 300))
    recipe = {"crop": 32, "scale": [1, 1], "batch_size": 200, "mosaic": False}
    run = prepare_run(agrizoo.create_model("enet"), data, tmp_path / "run", Options(recipe=recipe))
    _, labels = Batches(run.dataset, run.model.spec, run.recipe, seed=0).batch(0)
    assert (labels == 1).any((1, 2)).float().mean().item() == pytest.approx(0.35, abs=0.1)
