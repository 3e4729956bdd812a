"""`result.probabilities` and `predict --probabilities`."""

import pickle

import numpy as np
import pytest
import torch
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


def test_an_export_says_that_it_has_none(root):
    result = agrizoo.Predictor(root / "tests/formats/1-openvino")(root / "tests/formats/1-openvino-photo.png")
    with pytest.raises(UsageError, match="is an export"):
        _ = result.probabilities
