"""A user's own network runs in OpenVINO if its graph is right at every size, and in torch if it is not."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import agrizoo
from agrizoo.errors import ConversionError


def custom(finish, size_multiple, bands=3, logits=2):
    """Return a network that applies `finish` to the output of one convolution."""

    @agrizoo.register_model(size_multiple=size_multiple)
    class Custom(nn.Conv2d):
        def __init__(self):
            super().__init__(bands, logits, 3, padding=1)

        def forward(self, x):
            return finish(super().forward(x))

    return agrizoo.create_model("custom")


def pad_to_even(x):
    height, width = x.shape[-2:]
    pooled = F.avg_pool2d(F.pad(x, (0, width % 2, 0, height % 2)), 2)
    return F.interpolate(pooled, (height, width), mode="bilinear")


def require_multiple(x):
    assert x.shape[-1] % 4 == 0
    return x


@pytest.mark.parametrize(
    ("finish", "size_multiple", "bands", "logits"),
    [(pad_to_even, 1, 1, 1), (require_multiple, 8, 4, 5), (torch.tanh, 32, 3, 17)],
)
def test_a_network_without_branches_runs_in_openvino(finish, size_multiple, bands, logits, eager):
    model = custom(finish, size_multiple, bands, logits)
    predictor = agrizoo.Predictor(model, "cpu", precision="float32")
    assert predictor.engine.name == "openvino"
    for size in [(1, 1), (45, 64), (70, 33)]:
        pixels = np.random.default_rng(0).integers(0, 256, (*size, bands), np.uint8)
        assert (predictor.engine(pixels[None])[0] == eager(model, pixels)).mean() > 0.999


@pytest.mark.parametrize(
    ("condition", "size_multiple", "cause"),
    [
        (lambda x: x.shape[-1] > x.shape[-2], 1, "branches on the size of its input, in test_convert.py"),
        (lambda x: x.shape[-1] * x.shape[-2] > 900**2, 32, "branches on the size"),
        (lambda x: x.shape[-1] % 64 == 0, 32, "branches on the size"),
        (lambda x: x.shape[0] > 8, 32, "branches on the size"),
        (lambda x: x.shape[0] == 1, 32, "differs from torch"),
        (lambda x: x.shape[-1] <= 32, 32, "branches on the size"),
        (lambda x: F.max_pool2d(x, 32).mean(1).contiguous().shape[-1] < 2, 32, "branches on the size"),
        (lambda x: x.mean() > 0, 32, "data-dependent"),
        (lambda x: x.numpy(force=True).any(), 32, "numpy"),
    ],
)
def test_a_network_with_a_branch_runs_in_torch(condition, size_multiple, cause, field, eager, capfd):
    model, tall = custom(lambda x: x if condition(x) else -x, size_multiple), field[0][:, :50]
    predictor = agrizoo.Predictor(model, "cpu")
    [line] = capfd.readouterr().err.splitlines()
    assert predictor.engine.name == "torch" and cause in line and line.endswith("Using torch.")
    np.testing.assert_array_equal(predictor(tall).mask, eager(model, tall))


def test_asking_for_openvino_makes_a_branch_an_error():
    with pytest.raises(ConversionError, match="--engine torch"):
        agrizoo.Predictor(custom(lambda x: x if x.shape[-1] > 500 else -x, 32), "cpu", "openvino")
