"""Synthetic scenes: their masks are true, they repeat, and they form an ordinary labelled folder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.datasets.synthetic.scenes import SceneComposer, mask_with_same_cover
from agrizoo.datasets.synthetic.sources import Source, random_patch
from agrizoo.errors import DatasetError

SOIL, LEAF = (130, 100, 80), (40, 160, 50)


def photo(leaf_side=30, outline_margin=0):
    """A square leaf on plain soil, and a mask that is `outline_margin` wider on each side."""
    image, mask = np.full((100, 120, 3), SOIL, np.uint8), np.zeros((100, 120), bool)
    image[10 : 10 + leaf_side, 10 : 10 + leaf_side] = LEAF
    outline = slice(10 - outline_margin, 10 + leaf_side + outline_margin)
    mask[outline, outline] = True
    return image, mask


def composer(**options):
    return SceneComposer([Source([photo()])], side=64, drawings=2, **options)


def excess_green(image):
    return np.asarray(image, float) @ (-1, 2, -1)


def test_a_loose_outline_is_trimmed_to_the_leaf():
    [cutout] = Source([photo(outline_margin=5)], loose_outlines=True).cutouts
    assert np.array_equal(np.asarray(cutout)[..., 3] > 0, photo()[1])


def test_ground_has_no_plants_even_where_nobody_labelled_them():
    image, mask = photo()
    image[70:76, 90:96] = LEAF
    [ground] = Source([(image, mask)]).grounds
    assert (np.asarray(ground) == SOIL).all()


def test_photos_without_bare_ground_are_refused():
    with pytest.raises(DatasetError, match="bare soil"):
        SceneComposer([Source([photo(leaf_side=90)])])


@given(st.floats(0.05, 3), st.integers(0, 999))
def test_a_mask_follows_its_photo_at_any_zoom(zoom, seed):
    patch = random_patch(Source([photo()]).labelled, zoom, 48, np.random.default_rng(seed))
    mixture = SOIL + patch[..., 3:] * np.subtract(LEAF, SOIL)
    assert patch.shape == (48, 48, 4)
    assert np.abs(255 * patch[..., :3] - mixture).mean() < 1.5


@given(st.floats(0.2, 1), st.integers(0, 999))
def test_leaves_narrower_than_a_pixel_keep_their_cover(most, seed):
    cover = most * np.random.default_rng(seed).random((50, 50), np.float32)
    mask = mask_with_same_cover(cover).astype(bool)
    one_level = 1 / (255 * most)  # Pixels with the same 8-bit cover are marked together.
    assert mask.mean() == pytest.approx(cover.mean(), abs=one_level)
    assert not mask.any() or cover[mask].min() > cover[~mask].max()


@pytest.mark.parametrize("value", [0, 1])
def test_bare_soil_and_a_closed_canopy_stay_so(value):
    assert (mask_with_same_cover(np.full((8, 8), value, np.float32)) == value).all()


def test_composed_plants_are_greener_than_their_ground():
    scenes = composer(real_fraction=0)
    differences, covers = [], []
    for image, mask in map(scenes.scene, range(60)):
        covers.append(mask.mean())
        if 0.02 < mask.mean() < 0.98:
            differences.append(excess_green(image)[mask == 1].mean() - excess_green(image)[mask == 0].mean())
    assert np.mean(np.greater(differences, 0)) > 0.9
    assert min(covers) == 0 and max(covers) == 1


def test_a_scene_depends_only_on_the_seed_and_its_index():
    first, second = composer(), composer()
    second.scene(0)
    assert all(map(np.array_equal, first.scene(5), second.scene(5), strict=True))
    assert not np.array_equal(first.scene(5)[0], composer(seed=1).scene(5)[0])


def test_written_scenes_are_a_labelled_folder(tmp_path):
    scenes = composer(real_fraction=1)
    scenes.write(tmp_path, 12)
    assert np.array_equal(Image.open(tmp_path / "train/masks/000003.png"), scenes.scene(3)[1])
    assert agrizoo.evaluate("threshold.exg", tmp_path, engine="torch")["iou"]["plant"] > 0.8
