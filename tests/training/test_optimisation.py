"""The losses, the optimisers, and the gradients of each fast path against plain float32."""

import copy

import pytest
import torch
from segmentation_models_pytorch.losses import DiceLoss
from torch import nn
from torch.nn import functional as F

import agrizoo
from agrizoo.models.layers.conv import conv
from agrizoo.models.segmentation.lmffnet import SemBottleneck
from agrizoo.training import hardware
from agrizoo.training.losses import Objective, distillation_loss, segmentation_loss
from agrizoo.training.optim import Muon, create_optimisers
from agrizoo.training.recipe import Recipe


def test_the_loss_follows_its_definition():
    logit, labels = torch.randn(2, 1, 8, 8), torch.randint(2, (2, 8, 8))
    labels[:, :2] = 255
    probability, truth = logit[:, 0, 2:].sigmoid(), labels[:, 2:].float()
    dice = sum(2 * (p * t).sum() / (p + t).sum() for p, t in [(probability, truth), (1 - probability, 1 - truth)]) / 2
    expected = F.binary_cross_entropy(probability, truth) + 1 - dice
    torch.testing.assert_close(segmentation_loss(logit, labels), expected)
    torch.testing.assert_close(segmentation_loss(torch.cat([-logit, logit], 1) / 2, labels), expected)
    assert segmentation_loss(logit, torch.full_like(labels, 255)) == 0


def test_dice_and_its_gradient_are_those_of_segmentation_models_pytorch():
    logits, labels = torch.randn(2, 4, 9, 7, requires_grad=True), torch.randint(3, (2, 9, 7))  # One class is absent.
    labels[0, :4] = 255
    ours = segmentation_loss(logits, labels) - segmentation_loss(logits, labels, dice=0)
    theirs = DiceLoss("multiclass", ignore_index=255)(logits, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


def test_distillation_is_the_softened_divergence():
    ours, theirs = torch.randn(2, 5, 3)
    expected = 4 * F.kl_div((ours / 2).log_softmax(1), (theirs / 2).softmax(1), reduction="batchmean")
    torch.testing.assert_close(distillation_loss(ours, theirs), expected)


def test_the_l2_penalty_is_the_sum_of_squared_weights():
    model, batch = agrizoo.create_model("srcnn", scale=2), (torch.rand(1, 3, 8, 8), torch.rand(1, 3, 16, 16))
    plain, penalised = (Objective(model, Recipe(l2=l2), torch.float32, torch.channels_last)(*batch) for l2 in (0, 0.01))
    squares = sum(layer.weight.square().sum() for layer in model.modules() if isinstance(layer, nn.Conv2d))
    torch.testing.assert_close(penalised - plain, 0.01 * squares)


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (48, 12, 1, 1)])
def test_muon_steps_along_the_orthogonal_factor_of_the_gradient(shape):
    weight = torch.zeros(shape).contiguous(memory_format=torch.channels_last)
    weight.grad = torch.randn_like(weight)
    optimiser = Muon([weight], 1, 0, torch.float32)
    optimiser.step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert F.cosine_similarity(-weight.flatten(), (left @ right).flatten(), 0) > 0.97
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2, rel=0.25)


def test_small_pretrained_weights_get_a_lower_rate():
    model = agrizoo.create_model("srcnn")
    for weight in model.parameters():
        nn.init.constant_(weight, 0.02)
    for pretrained, expected in ((True, [0.0006, 0.003, 0.003]), (False, [0.006] * 3)):
        [adamw] = create_optimisers(model, Recipe(optimiser="adamw"), torch.float32, pretrained)
        assert [group["peak"] for group in adamw.param_groups] == pytest.approx(expected)


def gradients(model, batch, precision=torch.float32, layout=torch.contiguous_format, compiled=False, device="cpu"):
    model = copy.deepcopy(model).to(memory_format=layout)
    objective = Objective(model, Recipe(), precision, layout).to(device)
    with hardware.sensitive_layers_in_float32(model, device):
        (hardware.compile_with_fallback(objective) if compiled else objective)(
            *(part.to(device) for part in batch)
        ).backward()
    return {name: weight.grad.cpu() for name, weight in model.named_parameters() if weight.ndim > 1}


def assert_gradients_close(plain, fast, tolerance):
    errors = {name: ((plain[name] - fast[name]).norm() / plain[name].norm()).item() for name in plain}
    assert max(errors.values()) < tolerance, errors


def segmentation_batch(side):
    image = F.interpolate(torch.rand(2, 3, side // 8, side // 8), side, mode="bilinear")
    return image, (image[:, 0] > 0.5).to(torch.uint8)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]
)
def test_channels_last_and_mixed_precision_give_the_gradients_of_float32(device):
    """At this size, torch 2.14.1 gets the first block's dilated depthwise gradients wrong in bfloat16 on AMX."""
    model, batch = agrizoo.create_model("reslmffnet", depths=(1, 1), dropout=0), segmentation_batch(224)
    plain = gradients(model, batch)
    assert_gradients_close(plain, gradients(model, batch, layout=torch.channels_last, device=device), 0.05)
    assert_gradients_close(plain, gradients(model, batch, torch.bfloat16, torch.channels_last, device=device), 0.3)


@pytest.mark.parametrize(
    ("width", "kernel", "dilation", "groups", "side"),
    [(59, (3, 1), 4, 1, 56), (31, (3, 1), 2, 1, 112), (16, 3, 2, 16, 112), (32, 3, 16, 32, 56)],
)
def test_layers_that_bfloat16_gets_wrong_run_in_float32(width, kernel, dilation, groups, side):
    """These are layers of FASSD-Net and LMFFNet."""
    layer, image = conv(width, width, kernel, dilation=dilation, groups=groups), torch.randn(2, width, side, side)
    [plain] = torch.autograd.grad(layer(image).square().sum(), layer.weight)
    with (
        hardware.sensitive_layers_in_float32(layer.to(memory_format=torch.channels_last), "cpu"),
        torch.autocast("cpu"),
    ):
        output = layer(image.bfloat16().contiguous(memory_format=torch.channels_last))
    assert_gradients_close({"": plain}, {"": torch.autograd.grad(output.float().square().sum(), layer.weight)[0]}, 0.02)


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("shape", [(3, 32, 45, 51), (5, 32, 17, 21), (1, 32, 6, 1100)])
def test_the_faster_gradients_are_those_of_torch(shape, layout, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    model = nn.Sequential(
        nn.Conv2d(32, 35, 3, padding=1),
        nn.PReLU(35),
        nn.Conv2d(35, 32, (3, 1), padding=(4, 0), dilation=(4, 1), bias=False),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 33, (2, 5), stride=(2, 3), padding=(0, 1), dilation=(1, 2)),
        nn.PReLU(),
    ).to(torch.float64, memory_format=layout)
    nn.init.normal_(model[1].weight)
    image = torch.randn(shape, dtype=torch.float64).contiguous(memory_format=layout).requires_grad_()

    def all_gradients():
        return torch.autograd.grad(model(image).sin().sum(), [image, *model.parameters()])

    plain = all_gradients()
    with hardware.faster_gradients(model):
        assert ["forward" in vars(layer) for layer in model] == [True, True, True, False, True, True]
        torch.testing.assert_close(all_gradients(), plain)
    assert not any("forward" in vars(layer) for layer in model)


def test_compiling_gives_the_gradients_of_float32(capsys, monkeypatch):
    """It compiles one unit with dilated depthwise convolutions, because a whole network takes minutes."""
    # Otherwise torch builds a probe for each vector instruction set, and loads it in a new interpreter.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", True)

    @agrizoo.register_model("one_unit", task="segmentation")
    def one_unit(in_chans, num_classes):
        unit = SemBottleneck(64, dilation=2, kernel_size=3)
        return nn.Sequential(nn.Conv2d(in_chans, 64, 1), unit, nn.Conv2d(64, num_classes, 1))

    model, batch = agrizoo.create_model("one_unit", num_classes=2), segmentation_batch(56)
    assert_gradients_close(
        gradients(model, batch), gradients(model, batch, torch.bfloat16, torch.channels_last, True), 0.15
    )
    assert "failed" not in capsys.readouterr().err


def test_only_long_runs_on_bfloat16_hardware_are_compiled(monkeypatch):
    model = agrizoo.create_model("reslmffnet")
    for has_it, expected in ((True, [False, True]), (False, [False, False])):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has_it=has_it: {"avx512_bf16": has_it})
        assert [hardware.should_compile(model, Recipe(), "cpu", seconds) for seconds in (60, 3600)] == expected
        assert hardware.choose_precision(Recipe(), "cpu") == (torch.bfloat16 if has_it else torch.float32)
