import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import agrizoo
from agrizoo.bench.complexity import count_macs
from agrizoo.errors import UsageError
from agrizoo.models.layers.resample import quadrant_means

each_network = pytest.mark.parametrize("name", agrizoo.list_models())
SMALL = agrizoo.create_model("reslmffnet", num_classes=3, depths=(1, 1)).eval()


@pytest.mark.parametrize("name", ["lmffnet", "reslmffnet"])
@pytest.mark.parametrize(
    ("options", "parameters", "macs"),  # as counted on the authors' code, at 224 px
    [
        ({}, 1_341_166, 1_558_114_160),
        ({"num_classes": 19}, 1_346_692, 1_564_478_672),
        ({"kernel_size": 5}, 3_071_214, 3_264_900_976),
        ({"depths": (5, 8)}, 1_402_094, 1_746_173_808),
        ({"depths": (3, 12)}, 1_822_446, 1_932_427_120),
        ({"in_chans": 1}, 1_336_530, None),
        ({"in_chans": 5, "num_classes": 2}, 1_346_063, None),
        ({"in_chans": 10, "num_classes": 3}, 1_357_642, None),
    ],
)
def test_size_is_the_published_one(name, options, parameters, macs):
    model = agrizoo.create_model(name, **options)
    assert sum(weight.numel() for weight in model.parameters()) == parameters
    assert macs in (None, count_macs(model, 224))


@each_network
@pytest.mark.parametrize("bands", [1, 3, 5, 32, 40])
def test_every_parameter_gets_a_gradient(name, bands):
    model = agrizoo.create_model(name, in_chans=bands, num_classes=2)
    [(logits, _)] = model.training_outputs(torch.randn(2, bands, 37, 50))
    assert logits.shape == (2, 2, 37, 50)
    logits.square().mean().backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []


@given(st.integers(1, 70), st.integers(1, 70))
def test_any_size_is_the_corner_of_the_padded_size(height, width):
    image = torch.randn(1, 3, height, width)
    padded = image[:, :, torch.arange((height + 7) // 8 * 8).clamp(max=height - 1)]
    padded = padded[..., torch.arange((width + 7) // 8 * 8).clamp(max=width - 1)]
    torch.testing.assert_close(SMALL(image), SMALL(padded)[..., :height, :width])


@given(st.integers(1, 20), st.integers(1, 20))
def test_quadrant_means_are_adaptive_pooling(height, width):
    x = torch.randn(2, 3, height, width)
    torch.testing.assert_close(quadrant_means(x), F.adaptive_avg_pool2d(x, 2))


def test_reslmffnet_is_lmffnet_with_two_sums():
    residual, plain = agrizoo.reslmffnet().eval(), agrizoo.lmffnet().eval()
    plain.load_state_dict(residual.state_dict())
    image = torch.randn(1, 3, 64, 64)
    assert not torch.allclose(plain(image), residual(image))
    for block in (plain.block1, plain.block2):
        block.register_forward_hook(lambda _, inputs, output: output + inputs[0])
    torch.testing.assert_close(plain(image), residual(image))


@pytest.mark.parametrize(
    ("name", "options", "drops"),
    [("reslmffnet", {}, True), ("reslmffnet", {"dropout": 0}, False), ("lmffnet", {}, False)],
)
def test_dropout_acts_in_training(name, options, drops):
    model, image = agrizoo.create_model(name, **options), torch.randn(2, 3, 32, 32)
    assert torch.equal(model(image), model(image)) != drops


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": (3, 8)}, "Did you mean 'depths'"),
        ({"depths": 3}, "depths"),
        ({"depths": (3, 10**9)}, "1 to 64"),
        ({"kernel_size": 4}, "odd"),
        ({"dropout": 2}, "dropout"),
        ({"num_classes": 0}, "1 to 255"),
        ({"in_chans": 10**9}, "1 to 512"),
        ({"classes": ["a", "b"], "num_classes": 3}, "2 class names"),
        ({"classes": ["a", "A"]}, "different names"),
        ({"bands": ["r", "red"]}, "distinct"),
        ({"bands": ["red"], "in_chans": 2}, "1 band names"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        agrizoo.create_model("reslmffnet", **options)
