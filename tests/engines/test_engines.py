"""The rewrites of a graph are exact, and every way of running one gives the same result."""

import copy
import threading
from concurrent.futures import CancelledError
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import agrizoo
from agrizoo.engines.base import choose_device
from agrizoo.engines.convert import ConvertibleModel
from agrizoo.engines.graph import argmax_by_comparison, margins
from agrizoo.engines.runtime import has_bfloat16
from agrizoo.engines.torch_engine import cudnn_settings
from agrizoo.errors import ConversionError, UsageError
from agrizoo.imagery.demo_field import draw_field
from agrizoo.prefetch import in_parallel

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@given(st.integers(2, 16), st.integers(0, 1000))
def test_the_chain_of_comparisons_is_argmax_even_in_ties(classes, seed):
    logits = np.random.default_rng(seed).integers(-2, 3, (classes, 50))
    np.testing.assert_array_equal(
        argmax_by_comparison(margins(torch.tensor(logits).float().unbind())), logits.argmax(0)
    )


@pytest.mark.parametrize("name", ["scoutnet", "reslmffnet", "esnet", "lednet"])
@pytest.mark.parametrize(("logits", "bands"), [(1, 1), (2, 3), (5, 4), (17, 3)])
@torch.no_grad()
def test_a_rewritten_network_gives_the_same_mask(name, logits, bands, eager):
    model = agrizoo.create_model(name, num_classes=logits, in_chans=bands)
    for layer in model.modules():
        layer.momentum = 1
    for weight in (weight for layer in model.head() for weight in layer.parameters() if weight.ndim > 1):
        nn.init.normal_(weight)  # so that the classes, and the pixels of a cell, differ
    model(torch.randn(6, bands, 32, 32) + torch.randn(6, 1, 1, 1))  # realistic BatchNorm statistics
    convertible = ConvertibleModel(copy.deepcopy(model.eval()))
    assert (convertible.subpixel_head is not None) == (logits <= 16)
    side = getattr(convertible.subpixel_head, "factor", 1)
    for height, width in [(1, 1), (45, 64)]:
        pixels = np.random.default_rng(0).integers(0, 256, (height, width, bands), np.uint8)
        padded = np.pad(pixels, [(0, model.padding_for(height)), (0, model.padding_for(width)), (0, 0)], "edge")
        batch = torch.tensor((padded / 255 - model.spec.neutral) * convertible.scale).float().permute(2, 0, 1)[None]
        blocks = convertible(batch)[0].reshape(len(padded) // side, -1, side, side)
        mask, expected = blocks.transpose(1, 2).reshape(padded.shape[:2]).numpy(), eager(model, pixels)
        assert (mask[:height, :width] == expected).mean() > 0.999
    assert len(np.unique(expected)) > 1


@pytest.mark.parametrize("name", ["scoutnet.canopy", "reslmffnet.canopy"])
def test_static_and_dynamic_graphs_bytes_floats_and_throughput_mode_agree(name, eager):
    model, predictor = agrizoo.create_model(name), agrizoo.Predictor(name, "cpu")
    photos = [draw_field(150, 160 + 7 * step)[0] for step in range(5)]  # more shapes than get a graph of their own
    masks = [predictor(photo).mask for photo in photos]
    assert all((mask == eager(model, photo)).mean() > 0.997 for mask, photo in zip(masks, photos, strict=True))
    assert all(np.array_equal(result.mask, mask) for result, mask in zip(predictor(photos), masks, strict=True))
    assert all(np.array_equal(predictor(photos[at] / 255).mask, masks[at]) for at in (0, -1))
    assert np.array_equal(agrizoo.Predictor(name, "cpu")(photos[-1]).mask, masks[-1])  # where its shape comes first
    between_levels = (photos[0] + np.float32(0.3)) / 256
    assert (predictor(between_levels).mask == eager(model, 255 * between_levels)).mean() > 0.997


def test_scoutnets_mask_does_not_depend_on_what_lies_far_away():
    pixels, predictor = draw_field(64, 1024)[0], agrizoo.Predictor("scoutnet.canopy", "cpu", "torch")
    np.testing.assert_array_equal(predictor(pixels).mask[:, :256], predictor(pixels[:, :512]).mask[:, :256])


def test_a_built_in_network_never_falls_back_to_torch(monkeypatch):
    monkeypatch.setattr("torch.export.export", Mock(side_effect=RuntimeError("no export")))
    with pytest.raises(ConversionError, match=r"cannot run threshold \(no export\)\. Use --engine torch"):
        agrizoo.Predictor(agrizoo.create_model("threshold"), "cpu")


@given(st.lists(st.floats(0, 1.5), max_size=12), st.integers(1, 4))
def test_parallel_work_keeps_its_order_and_its_share_of_memory(shares, workers):
    started, done = [], []
    for place in in_parallel(lambda at: started.append(at) or at, range(len(shares)), workers, shares.__getitem__):
        in_hand = set(started) - set(done)
        assert len(in_hand) == 1 or sum(shares[at] for at in sorted(in_hand)) <= 1 + 1e-9
        done.append(place)
    assert done == list(range(len(shares)))


def test_closing_parallel_work_ends_the_loops_within():
    inside, outcomes = threading.Event(), []

    def work(endless):
        try:
            for _ in in_parallel(lambda _: inside.set(), iter(int, 1), 1) if endless else ():
                pass
        except CancelledError:
            outcomes.append("cancelled")

    outer = in_parallel(work, [False, True], 2)
    next(outer)
    inside.wait()
    outer.close()
    assert outcomes == ["cancelled"]


@needs_cuda
@pytest.mark.parametrize("name", ["scoutnet.canopy", "reslmffnet.canopy", "enet.canopy"])
def test_cuda_graphs_in_half_precision_agree_with_the_cpu(name, eager):
    model, predictor = agrizoo.create_model(name), agrizoo.Predictor(name, "cuda", check=False)
    assert predictor.engine.precision == ("float32" if name == "enet.canopy" else "float16")
    for seed, width in enumerate([224, 224, 100, 101, 102, 103, 224]):  # replayed, and past the number of recordings
        pixels = draw_field(224, width, seed)[0]
        assert (predictor(pixels).mask == eager(model, pixels)).mean() > 0.998


@needs_cuda
def test_bench_on_cuda():
    [row] = agrizoo.benchmark("reslmffnet", device="cuda", seconds=0)["results"]
    assert (row["error"], row["precision"]) == (None, "float16") and row["peak_memory_mb"] > 0


@pytest.mark.skipif(not has_bfloat16(), reason="the processor has no bfloat16")
def test_bfloat16_does_not_tint_the_image():
    """The network gives each band's mean. The values lie far out on both sides, where bfloat16 is coarsest."""
    agrizoo.register_model("means")(lambda: nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model = agrizoo.create_model("means", classes=["r", "g", "b"])
    model.module[0].load_state_dict({"weight": torch.eye(3)[..., None, None], "bias": torch.zeros(3)})
    offsets = np.resize(np.r_[-100:-64, 65:101], (1, 224, 224, 1))
    pixels = np.uint8(np.round(255 * np.array(model.spec.mean)) + offsets)
    expected = (pixels.mean((1, 2)) / 255 - model.spec.mean) / model.spec.std
    found = agrizoo.Predictor(model, "cpu", "openvino", "bfloat16").engine(pixels)
    np.testing.assert_allclose(found, expected, atol=1.2e-3)


@needs_cuda
def test_float32_on_cuda_is_not_tf32():
    model = agrizoo.create_model("resnet18", classes=["a", "b"]).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    on_cpu, on_gpu = (agrizoo.Predictor(model, device, "torch", "float32").engine(pixels) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5 * abs(on_cpu).max())


@pytest.mark.parametrize("chosen", ["none", "tf32"])
def test_cudnn_computes_in_full_float32_whatever_the_program_chose(chosen):
    with torch.backends.flags(fp32_precision=chosen):
        before = torch.backends.cudnn.conv.fp32_precision
        with cudnn_settings():
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert torch.backends.cudnn.conv.fp32_precision == before


def test_a_gpu_that_torch_has_no_kernels_for_is_not_chosen(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr("agrizoo.engines.base._count_gpus", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    assert choose_device("auto") == "cpu"
    with pytest.raises(UsageError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")
