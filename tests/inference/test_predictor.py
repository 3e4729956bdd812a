import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.windows import tiles

CANOPY = "reslmffnet.canopy"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


def test_the_released_weights_find_drawn_plants(predictor, field):
    pixels, plants = field
    result = predictor(pixels)
    assert (result.mask.shape, result.mask.dtype, predictor.engine.name) == (plants.shape, np.uint8, "openvino")
    assert result.cover == pytest.approx({"soil": 1 - result.mask.mean(), "plant": result.mask.mean()})
    fields = [draw_field(203, 251, seed) for seed in (1, 2, 3)]
    ious = [(mask & true).sum() / (mask | true).sum() for mask, true in ((predictor(x).mask, y) for x, y in fields)]
    assert np.mean(ious) > 0.8 and min(ious) > 0.78


@pytest.fixture(scope="module")
def eager_masks(eager):
    """Images of three shapes, each with its mask from eager torch."""
    model, images = agrizoo.create_model(CANOPY), [draw_field(*size)[0] for size in [(512, 512), (275, 801), (100, 33)]]
    return [(pixels, eager(model, pixels)) for pixels in images]


@pytest.mark.parametrize(
    ("options", "agreement"),
    [
        ({"device": "cpu"}, 0.998),
        ({"device": "cpu", "precision": "float32"}, 0.9999),
        ({"device": "cpu", "engine": "torch"}, 0.9999),
        pytest.param({"device": "cuda"}, 0.998, marks=needs_cuda),
    ],
)
def test_engines_agree_with_eager_torch(options, agreement, eager_masks):
    predictor = agrizoo.Predictor(CANOPY, **options)
    for pixels, expected in eager_masks:
        assert (predictor(pixels).mask == expected).mean() >= agreement


@pytest.mark.parametrize("size", [(1, 1), (8, 8), (8, 9), (9, 8), (1, 1500), (1500, 1)])
def test_tiny_and_thin_images_of_soil_are_soil(size, predictor):
    mask = predictor(np.full((*size, 3), (138, 116, 96), np.uint8)).mask
    np.testing.assert_array_equal(mask, np.zeros(size))


@pytest.mark.parametrize("engine", ["openvino", "torch"])
@pytest.mark.parametrize("num_classes", [1, 4])
def test_a_module_is_copied_when_the_predictor_is_made(engine, num_classes, field, eager):
    model, pixels = agrizoo.create_model("lmffnet", num_classes=num_classes, depths=(1, 1)), field[0]
    for _ in range(30):
        model(torch.tensor(pixels[:64, :64]).permute(2, 0, 1)[None] / 64 - 2)  # realistic BatchNorm statistics
    predictor = agrizoo.Predictor(model, "cpu", engine, "float32")
    assert model.training
    expected = eager(model.eval(), pixels)
    model.decoder.score.weight.data.zero_()
    assert len(np.unique(expected)) == max(2, num_classes)
    assert (predictor(pixels).mask == expected).mean() > 0.999


def test_paths_images_arrays_and_threads_agree(predictor, field, tmp_path):
    pixels = field[0]
    Image.fromarray(pixels).save(tmp_path / "a.png")
    images = [pixels, tmp_path / "a.png", str(tmp_path / "a.png"), Image.fromarray(pixels), pixels[::-1]]
    results = predictor(images)
    assert [np.array_equal(result.mask, results[0].mask) for result in results] == [True] * 4 + [False]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([r.mask for r in pool.map(predictor, images)], [r.mask for r in results])


def test_transparent_pixels_are_neither_seen_nor_counted(predictor, field):
    pixels = np.dstack([field[0], np.full(field[1].shape, 255, np.uint8)])
    pixels[:, :100] = (0, 255, 0, 0)
    result = predictor(pixels)
    assert (result.mask[:, :100] == 255).all()
    assert result.cover["plant"] == pytest.approx(result.mask[:, 100:].mean())
    pixels[:, :100] = 0
    np.testing.assert_array_equal(predictor(pixels).mask, result.mask)
    assert math.isnan(predictor(np.full((8, 8, 3), np.nan)).cover["plant"])


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(128, 1100))
def test_tiles_cover_each_pixel_once_with_context(height, width, size):
    covered = np.zeros((height, width), np.uint8)
    for tile in tiles((height, width), size):
        covered[tile.write] += 1
        for length, read, write, keep in zip((height, width), *tile, strict=True):
            assert range(length)[read][keep] == range(length)[write]
            assert 0 < len(range(length)[read]) < size + 32 and read.start % 32 == 0
            assert read.stop <= length
            assert read.start <= max(0, write.start - 32) and read.stop >= min(length, write.stop + 32)
    assert (covered == 1).all()
    assert len({covered[tile.read].shape for tile in tiles((height, width), size)}) == 1


def test_a_tiled_photo_has_no_seams(predictor):
    pixels, _ = draw_field(700, 900)
    tiled = agrizoo.Predictor(CANOPY, "cpu")
    tiled.spec = replace(tiled.spec, tile=512)
    same = tiled(pixels).mask == predictor(pixels).mask
    seams = np.zeros(same.shape, bool)
    for tile in tiles(same.shape, 512):
        row, column = (part.start for part in tile.write)
        seams[row - 4 : row + 4] = seams[:, column - 4 : column + 4] = True
    assert same.mean() > 0.99 and same[seams].mean() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "openvin"}, "Did you mean 'openvino'"),
        ({"precision": "int8"}, "agrizoo export"),
        ({"device": "cpu", "precision": "float16"}, "cannot use float16"),
        ({"device": "gpu"}, "cuda"),
        ({"device": "cuda:99"}, "no device"),
        ({"full_scale": 0}, "above 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        agrizoo.Predictor(CANOPY, **options)


def test_a_module_needs_a_spec():
    with pytest.raises(UsageError, match="create_model"):
        agrizoo.Predictor(torch.nn.Conv2d(3, 2, 1))


def test_changed_weights_do_not_reuse_a_cached_graph(field, predictor, tmp_path):
    model = agrizoo.create_model(CANOPY)
    model.decoder.score.weight.data *= -1
    swapped = agrizoo.Predictor(agrizoo.save_model(model, tmp_path), "cpu")
    assert (swapped(field[0]).mask != predictor(field[0]).mask).mean() > 0.99
