import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

import agrizoo
from agrizoo.errors import UsageError
from agrizoo.models.layers.resample import quadrant_means
from agrizoo.models.segmentation.unetformer import pad_end

SMALL = agrizoo.create_model("reslmffnet", num_classes=3, depths=(1, 1)).eval()


@pytest.mark.parametrize("bands", [32, 40])
def test_lmffnet_takes_more_bands_than_its_first_reduction_adds(bands):
    model = agrizoo.create_model("reslmffnet", in_chans=bands, num_classes=2)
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
    [
        ("reslmffnet", {}, True),
        ("reslmffnet", {"dropout": 0}, False),
        ("lmffnet", {}, False),
        ("unet", {}, False),
        ("unet", {"dropout": 0.5}, True),
        ("segnet", {}, False),
        ("segnet", {"dropout": 0.5}, True),
    ],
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
        ({"num_classes": 0}, "whole number from 1"),
        ({"num_classes": 256}, "2 to 255 classes"),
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


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("enet", {"in_chans": 16}, "at most 15 bands"),
        ("esnet", {"in_chans": 16}, "at most 15 bands"),
        ("lednet", {"in_chans": 32}, "at most 31 bands"),
        ("threshold", {"num_classes": 3}, "two classes"),
        ("threshold", {"index": "ndvi"}, "one of exg, red, green, blue"),
        ("lapsrn", {"scale": 3}, "2, 4, 8"),
        ("lapsrn", {"num_classes": 3}, "no classes"),
        ("edsr", {"size": "ful"}, "Did you mean 'full'"),
        ("unet_resnet18", {"encoder": "resnet43"}, "Did you mean 'resnet34'"),
        ("unet_resnet18", {"encoder": "tu-none"}, "Unknown model"),
        ("unet_resnet18", {"encoder": "tu-hf-hub:org/repo"}, "not the location"),
        ("resnet18", {"depth": 3}, "argument 'depth'"),
    ],
)
def test_limits_are_stated(name, options, message):
    with pytest.raises(UsageError, match=message):
        agrizoo.create_model(name, **options)


@pytest.mark.parametrize("encoder", ["mobilenet_v2", "tu-mobilenetv3_small_100"])
def test_other_encoders(encoder):
    model = agrizoo.create_model("unet_resnet18", encoder=encoder, in_chans=4, num_classes=3).eval()
    assert model(torch.randn(1, 4, 33, 50)).shape == (1, 3, 33, 50)


@given(st.integers(1, 12), st.integers(0, 7))
def test_unetformer_reflects_unless_the_map_is_too_small(side, extra):
    x = torch.randn(1, 2, side, 3)
    assert torch.equal(pad_end(x, 2, extra), F.pad(x, (0, 0, 0, extra), "reflect" if extra < side else "replicate"))


def test_unetformer_has_its_auxiliary_head_in_training_alone():
    model, image = agrizoo.unetformer().eval(), torch.randn(1, 3, 50, 70)
    (logits, one), (auxiliary, weight) = model.training_outputs(image)
    assert torch.equal(logits, model(image)) and (auxiliary.shape, one, weight) == (logits.shape, 1, 0.4)


def test_lednet_with_one_logit_can_say_no_and_trains_on_one_image():
    assert agrizoo.lednet()(torch.randn(1, 3, 128, 128)).min() < 0


@torch.no_grad()
def test_fehrnet_without_its_attention_is_timms_backbone_and_a_linear_head():
    model = agrizoo.fehrnet(channel_attention=False, spatial_attention=False).double()
    image = torch.randn(2, 3, 64, 96).double()
    maps = [F.interpolate(x, (16, 24), mode="bilinear") for x in model.body.forward_features(image)]
    torch.testing.assert_close(model(image), model.classifier(torch.cat(maps, 1).mean((2, 3))))


@torch.no_grad()
def test_fehrnets_shallow_maps_are_those_that_start_its_branches():
    model, seen = agrizoo.fehrnet(), []
    body = model.body
    for start in (*body.transition1, body.transition2[-1], body.transition3[-1]):
        start.register_forward_hook(lambda _, inputs, output: seen.append(output.clone()))
    shallow, _ = model.branches(torch.randn(2, 3, 64, 64))
    assert [x.shape[1] for x in shallow] == [18, 36, 72, 144] and all(map(torch.equal, shallow, seen, strict=True))


@torch.no_grad()
def test_lapsrn_upscales_y_and_leaves_cb_and_cr_to_bicubic():
    matrix = torch.tensor([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    offset = torch.tensor([16, 128, 128]).view(1, 3, 1, 1) / 255
    colour, gray, image = agrizoo.lapsrn(), agrizoo.lapsrn(in_chans=1), torch.rand(1, 3, 9, 12)
    gray.load_state_dict(colour.state_dict())
    small = torch.einsum("ij,njhw->nihw", matrix, image) + offset
    large = torch.cat([gray(small[:, :1]), F.interpolate(small[:, 1:], scale_factor=4, mode="bicubic")], 1)
    expected = torch.einsum("ij,njhw->nihw", matrix.inverse(), large - offset)
    torch.testing.assert_close(colour(image), expected, rtol=0, atol=1e-4)
    assert [level.shape[-2:] for level, _ in colour.training_outputs(image)] == [(36, 48), (18, 24)]


@torch.no_grad()
def test_an_untrained_lapsrn_is_bilinear_but_for_its_residuals():
    model, image = agrizoo.lapsrn(scale=2, in_chans=2, luminance=False), torch.rand(1, 2, 8, 8)
    model.levels[0].residual.weight.zero_()
    inner = (..., slice(1, -1), slice(1, -1))
    torch.testing.assert_close(model(image)[inner], F.interpolate(image, scale_factor=2, mode="bilinear")[inner])


@torch.no_grad()
def test_lap_fehrnet_normalises_after_it_upscales():
    model, image = agrizoo.lap_fehrnet().double(), torch.rand(2, 3, 8, 8).double()
    upscaled = normalize(model.lapsrn(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    torch.testing.assert_close(model(image), model.fehrnet(upscaled), rtol=0, atol=1e-4)
    assert (model.spec.mean, model.spec.std, model.spec.resize.size) == ((0, 0, 0), (1, 1, 1), 32)
