"""A model is an ordinary module, which a user may wrap, convert, export or change by hand."""

import copy

import numpy as np
import pytest
import timm
import torch
from torch import nn

import agrizoo
from agrizoo.errors import UnknownModelError, UsageError, WeightsError


def small():
    return agrizoo.create_model("lmffnet", depths=(1, 1), num_classes=2).eval()


def test_pretrained_takes_a_tag_also_in_torch_hub(root):
    model = torch.hub.load(str(root), "scoutnet", pretrained="soy_weeds", source="local")
    assert model.spec.classes == ("background", "soy", "weed")
    with pytest.raises(UnknownModelError, match="Did you mean 'soy_weeds'"):
        agrizoo.create_model("scoutnet", pretrained="soy_weed")
    with pytest.raises(UsageError, match="already names weights"):
        agrizoo.create_model("scoutnet.canopy", pretrained="soy_weeds")


@torch.no_grad()
def test_mobilenet_is_timms_and_survives_sync_batch_norm():
    ours, theirs = agrizoo.create_model("mobilenetv3"), timm.create_model("mobilenetv3_large_100")
    ours.body.load_state_dict(theirs.state_dict())
    image = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(ours(image), theirs(image))
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(ours).eval()
    torch.testing.assert_close(converted(image), theirs.eval()(image))


@torch.no_grad()
def test_any_timm_network_keeps_its_activations_in_sync_batch_norm():
    model, image = agrizoo.create_model("timm:test_efficientnet"), torch.randn(2, 3, 64, 64)
    expected = model(image)
    for _ in range(2):
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        assert isinstance(model.body.bn1, nn.SyncBatchNorm)
        torch.testing.assert_close(model(image), expected)


def test_a_compiled_model_trains_on_one_small_image():
    model, image = agrizoo.create_model("lmffnet", depths=(1, 1)), torch.randn(1, 3, 8, 8)
    torch.testing.assert_close(torch.compile(copy.deepcopy(model), backend="eager")(image), model(image))


@pytest.mark.parametrize("name", ["dfanet", "lednet", "unetformer", "scoutnet_tiny", "fehrnet_lite"])
def test_a_batch_of_one_gives_every_weight_a_gradient_as_ddp_needs(name):
    model = agrizoo.create_model(name)
    model(torch.randn(1, 3, 32, 32)).sum().backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())
    assert all(layer.training and not layer._forward_pre_hooks for layer in model.modules())


@pytest.mark.parametrize("create", [small, lambda: agrizoo.create_model("timm:test_vit").eval()])
@torch.no_grad()
def test_an_exported_program_takes_sizes_with_and_without_padding(create):
    model, free = create(), dict.fromkeys((2, 3), torch.export.Dim.AUTO)
    program = torch.export.export(model, (torch.randn(1, 3, 64, 96),), dynamic_shapes=(free,)).module()
    for size in ((160, 160), (37, 50)):
        image = torch.randn(1, 3, *size)
        torch.testing.assert_close(program(image), model(image))


def test_a_wrapped_or_converted_model_is_saved_as_itself(tmp_path):
    model = small()
    expected = (agrizoo.save_model(model, tmp_path / "plain") / "model.safetensors").read_bytes()
    wrapped = torch.compile(nn.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model)), backend="eager")
    assert (agrizoo.save_model(wrapped, tmp_path / "wrapped") / "model.safetensors").read_bytes() == expected


@torch.no_grad()
def test_a_head_and_first_layer_that_were_replaced_by_hand_are_followed(tmp_path):
    model = agrizoo.create_model("scoutnet.canopy")
    model.encoder.conv_stem = nn.Conv2d(5, 16, 3, 2, 1, bias=False)
    model.classifier = nn.ConvTranspose2d(16, 4, 2, 2)
    loaded, image = agrizoo.create_model(agrizoo.save_model(model, tmp_path)), torch.randn(1, 5, 32, 32)
    assert (len(loaded.spec.bands), len(loaded.spec.classes), loaded.spec.scores) == (5, 4, ())
    torch.testing.assert_close(loaded(image), model(image))
    assert len(agrizoo.Predictor(model, engine="torch")(np.zeros((32, 32, 5), np.uint8)).cover) == 4
    assert model.spec.classes == ("soil", "plant")


@pytest.mark.parametrize(
    ("path", "layer", "message"),
    [
        ("decoder.score", nn.Sequential(nn.Conv2d(259, 2, 1)), "other layers"),
        ("shrink", nn.MaxPool2d(3, 2, 1), "other results"),
        ("stem.0.conv", nn.Conv2d(4, 32, 3, 2, 1, bias=False), "do not fit together"),
    ],
)
def test_a_change_that_could_not_be_loaded_again_is_not_saved(path, layer, message, tmp_path):
    model = small()
    model.set_submodule(path, layer)
    with pytest.raises(UsageError, match=message):
        agrizoo.save_model(model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_weights_that_are_not_finite_are_refused():
    model = small()
    model.stem[0].conv.weight.data[0] = torch.nan
    with pytest.raises(WeightsError, match=r"not finite, in stem\.0\.conv\.weight"):
        agrizoo.Predictor(model)
