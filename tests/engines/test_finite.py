"""An output that is not finite never becomes a result."""

import numpy as np
import pytest
import torch
from torch import nn

import agrizoo
from agrizoo.errors import WeightsError

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
ENDINGS = {
    "segmentation": nn.Identity(),
    "classification": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    "superres": nn.Upsample(scale_factor=2),
}


def loud(gain, task="segmentation", logits=3):
    """Return a network whose finite weights make its values grow by the square of `gain`."""
    agrizoo.register_model("loud")(lambda: nn.Sequential(nn.Conv2d(3, 3, 1), nn.Conv2d(3, logits, 1), ENDINGS[task]))
    model = agrizoo.create_model("loud")
    for weight in model.parameters():
        weight.data *= gain
    return model


@pytest.mark.parametrize(
    ("task", "logits"),
    [("segmentation", 1), ("segmentation", 3), ("segmentation", 17), ("classification", 3), ("superres", 3)],
)
def test_an_overflow_in_float32_is_an_error(task, logits):
    with pytest.raises(WeightsError, match="not finite"):
        agrizoo.Predictor(loud(1e25, task, logits), "cpu", "torch")(PIXELS)


def test_openvino_notices_it_too():
    model = agrizoo.create_model("scoutnet.canopy")
    for layer in (model.rises[-1].mix.bn, model.classifier):
        layer.weight.data *= 1e25
    with pytest.raises(WeightsError, match="not finite"):
        agrizoo.Predictor(model, "cpu", "openvino", check=False)(PIXELS)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_an_overflow_in_float16_is_repeated_in_float32(device):
    model = loud(3000)
    half, exact = (agrizoo.Predictor(model, device, "torch", precision) for precision in ("float16", "float32"))
    assert (half.engine.inner(PIXELS[None]) == 255).any()
    np.testing.assert_array_equal(half(PIXELS).mask, exact(PIXELS).mask)
