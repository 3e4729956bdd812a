"""What every architecture in the registry must do."""

import copy
import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import agrizoo
from agrizoo.catalogue import ARCHITECTURES
from agrizoo.engines.graph import PixelsToResult
from agrizoo.exporting.onnx_graphs import require_onnxruntime
from agrizoo.spec import with_classes
from agrizoo.weights.adapt import adapt, with_bands

TINY_VIT = {"embed_dim": 16, "depth": 4, "num_heads": 2, "init_values": 1.0}
TASK = {arch.name: arch.task for arch in ARCHITECTURES}


@pytest.fixture(scope="module", params=TASK)
def name(request):
    with pytest.MonkeyPatch.context() as patch:
        # Narrower dense layers spare 450 MB of random numbers in each test. test_sizes.py builds the full ones.
        patch.setattr("agrizoo.models.classification.baselines.VGG16.options", {"mlp_ratio": 1 / 16})
        patch.setattr("agrizoo.models.classification.dinov2.DinoV2.options", TINY_VIT)
        yield request.param


def create(name, **options):
    classes = {} if TASK[name] == "superres" else {"classes": ["雑草", "plant"]}
    return agrizoo.create_model(name, **classes | options)


def images(name, count, bands, height, width):
    shrink = 8 if name == "lap_fehrnet" else 4 if TASK[name] == "superres" else 1
    return torch.randn(count, bands, -(-height // shrink), -(-width // shrink))


def output_shape(model, image):
    count, bands, height, width = image.shape
    return {
        "segmentation": (count, 2, height, width),
        "classification": (count, 2),
        "superres": (count, bands, 4 * height, 4 * width),
    }[model.spec.task]


@pytest.fixture(scope="module")
@torch.no_grad()
def model(name):
    """It has the BatchNorm statistics of real activations, or a random network's signal would vanish or explode."""
    torch.manual_seed(0)
    model = create(name)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    model.train()(images(name, 4, 3, 64, 64))
    return model.eval()


def test_every_parameter_gets_a_gradient_with_1_3_and_5_bands(name):
    reached = {}
    for bands in (1, 3, 5):
        model = create(name, in_chans=bands)
        image = images(name, 3, bands, 37, 70).requires_grad_()
        outputs = model.training_outputs(image)
        assert outputs[0][0].shape == output_shape(model, image)
        sum(weight * (output * torch.randn_like(output)).sum() for output, weight in outputs).backward()
        assert image.grad.any()
        for key, weight in model.named_parameters():
            assert weight.grad is not None and weight.grad.sum().isfinite(), key
            # A bias that BatchNorm takes away again may get zero, and so may a narrow gate in one draw of its weights.
            reached[key] = reached.get(key) or weight.ndim == 1 or bool(weight.grad.any())
    assert [key for key in reached if not reached[key]] == []


def test_any_size_and_a_round_trip(name, model, tmp_path):
    for size in [(1, 1), (5, 131), (67, 33)]:
        image = images(name, 1, 3, *size)
        with torch.no_grad():
            output = model(image)
        assert output.shape == output_shape(model, image) and output.isfinite().all()

    agrizoo.save_model(model, tmp_path)
    loaded = agrizoo.create_model(tmp_path)
    assert all(map(torch.equal, loaded.state_dict().values(), model.state_dict().values(), strict=True))
    assert torch.equal(loaded(image), output)
    assert replace(loaded.spec, sha256=None, trained=False) == model.spec
    assert loaded.spec.sha256 == hashlib.sha256((tmp_path / "model.safetensors").read_bytes()).hexdigest()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "config.json", "model.safetensors"]
    (tmp_path / "model.safetensors").unlink()


def test_the_hub_entry_and_the_factory(name, root):
    assert getattr(agrizoo, name).__name__ == name
    model = torch.hub.load(str(root), name, source="local", pretrained=False, bands="nir,red")
    assert (model.spec.architecture, model.spec.bands, model.spec.trained) == (name, ("nir", "red"), False)


def test_bands_and_classes_follow_their_names(name, model):
    spec = with_bands(model.spec, None, "blue,red,green")
    other = adapt(model, with_classes(spec, None, spec.classes[::-1])).double()
    image = images(name, 1, 3, 64, 64).double()
    with torch.no_grad():
        expected = copy.deepcopy(model).double()(image)
        expected = expected.flip(1) if spec.classes else expected[:, [2, 0, 1]]
        torch.testing.assert_close(other(image[:, [2, 0, 1]]), expected, rtol=1e-5, atol=1e-5)
        image = images(name, 1, 4, 40, 40)
        wider = adapt(model, with_bands(model.spec, None, "nir,red,green,blue"))
        assert wider(image).shape == output_shape(model, image)


def test_openvino_agrees_with_torch_at_other_sizes(name, model):
    sizes = [(161, 200), (45, 18), (1, 3)]
    if model.spec.resize:
        sizes = [(72, 72)] * 2
        model = copy.copy(model)
        model.spec = replace(model.spec, resize=replace(model.spec.resize, size=images(name, 1, 3, 72, 72).shape[-1]))
    engine = agrizoo.Predictor(model, "cpu", precision="float32").engine
    assert engine.name == "openvino"
    for count, size in zip((1, 3, 2), sizes, strict=False):
        batch = images(name, count, 3, *size).sigmoid().permute(0, 2, 3, 1).contiguous()
        with torch.no_grad():
            expected = PixelsToResult(model)(batch).numpy()
        found = engine(batch.numpy())
        assert found.shape == expected.shape
        assert np.isclose(found, expected, 1e-2, 1e-3 * np.abs(expected).max()).mean() > 0.995


def test_onnx_agrees_with_torch_at_other_sizes_and_batches(name, model, tmp_path):
    agrizoo.export(model, tmp_path / "model.onnx")
    session = require_onnxruntime().InferenceSession(tmp_path / "model.onnx")
    for count, size in [(3, (45, 18)), (1, (250 if name == "vgg16" else 70, 40))]:
        image = images(name, count, 3, *size)
        with torch.no_grad():
            expected = model(image).numpy()
        [found] = session.run(None, {"image": image.numpy()})
        assert found.shape == expected.shape
        assert np.isclose(found, expected, 1e-3, 1e-3 * np.abs(expected).max()).mean() > 0.995
    (tmp_path / "model.onnx").unlink()
