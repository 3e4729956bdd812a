import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

import agrizoo
from agrizoo.engines.runtime import core
from agrizoo.errors import ConversionError, UsageError, WeightsError
from agrizoo.exporting.onnx_graphs import require_onnxruntime
from agrizoo.imagery.demo_field import draw_field

MODEL = "scoutnet.canopy"


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("set"), {"train": 4, "val": 3}, size=(128, 144))


def test_onnx_carries_all_that_is_needed_to_run_it(cli, field, eager, tmp_path):
    done = json.loads(cli("export", MODEL, "--out", tmp_path / "a.onnx", "--json").stdout)
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    model, spec = agrizoo.create_model(MODEL), metadata(tmp_path / "a.onnx")["agrizoo_spec"]
    assert agrizoo.ModelSpec.from_dict(spec) == model.spec and len({tuple(shape[1:]) for shape in done["checked"]}) == 2
    assert [(opset.domain, opset.version) for opset in onnx.load(tmp_path / "a.onnx").opset_import] == [("", 17)]
    session = require_onnxruntime().InferenceSession(tmp_path / "a.onnx")
    assert session.get_inputs()[0].shape == ["batch", 3, "height", "width"] and session.get_outputs()[0].shape[1] == 2
    image = np.float32((field[0] / 255 - spec["mean"]) / spec["std"]).transpose(2, 0, 1)[None]
    assert (session.run(None, {"image": image})[0][0].argmax(0) == eager(model, field[0])).mean() > 0.9999


@pytest.mark.parametrize("logits", [1, 2])
def test_deepness_gets_probabilities_of_a_fixed_square(logits, eager, tmp_path):
    model = agrizoo.create_model("scoutnet.cropland", num_classes=logits, classes=["other", 'f"eld'])
    agrizoo.export(model, tmp_path / "a.onnx", "deepness")
    found, graph, pixels = metadata(tmp_path / "a.onnx"), onnx.load(tmp_path / "a.onnx"), draw_field(512, 512)[0]
    assert (found["model_type"], found["class_names"]) == ("Segmentor", {"0": "other", "1": 'f"eld'})
    assert (found["tile_size"], found["tiles_overlap"], found["resolution"]) == (512, 13, 100)
    assert "standardization_mean" not in found and graph.ir_version <= 9 and graph.opset_import[0].version == 17
    session = require_onnxruntime().InferenceSession(tmp_path / "a.onnx")
    assert session.get_inputs()[0].shape == ["batch", 3, 512, 512] and session.get_outputs()[0].shape[1:] == [
        2,
        512,
        512,
    ]
    [[chances]] = session.run(None, {"image": np.float32(pixels / 255).transpose(2, 0, 1)[None]})
    assert np.allclose(chances.sum(0), 1) and (chances.argmax(0) == eager(model, pixels)).mean() > 0.999


def test_deepness_gets_upscaled_tiles_without_overlap_or_overshoot(tmp_path):
    agrizoo.register_model("sharp")(lambda: nn.Sequential(nn.Upsample(scale_factor=2, mode="bicubic")))
    agrizoo.export(agrizoo.create_model("sharp"), tmp_path / "a.onnx", "deepness")
    stripes = np.resize(np.float32([0, 0, 1, 1]), (1, 3, 256, 256))
    [image] = require_onnxruntime().InferenceSession(tmp_path / "a.onnx").run(None, {"image": stripes})
    assert (image.min(), image.max(), metadata(tmp_path / "a.onnx")["tiles_overlap"]) == (0, 1, 0)


def test_deepness_gives_the_ndvi_threshold_red_and_near_infrared(tmp_path):
    agrizoo.export("threshold.ndvi", tmp_path / "a.onnx", "deepness")
    red, nir = bands = np.random.default_rng(0).uniform(0.01, 1, (2, 512, 512)).astype(np.float32)
    [[chances]] = require_onnxruntime().InferenceSession(tmp_path / "a.onnx").run(None, {"image": bands[None]})
    assert (chances.argmax(0) == ((nir - red) / (nir + red) > 0.5)).mean() > 0.9999


def test_an_openvino_folder_is_a_model_for_every_command(cli, python, data, field, eager, tmp_path):
    out = tmp_path / "ir"
    assert cli("export", MODEL, "--out", out).exit_code == 0
    expected = eager(agrizoo.create_model(MODEL), field[0])
    alone = core().compile_model(out / "model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert (alone({"pixels": field[0][None]})["result"][0] == expected).mean() > 0.9999
    np.testing.assert_array_equal(agrizoo.Predictor(out)(field[0]).mask, agrizoo.Predictor(MODEL, "cpu")(field[0]).mask)
    assert agrizoo.evaluate(out, data) == agrizoo.evaluate(MODEL, data, device="cpu")
    [row] = agrizoo.benchmark(out, size=32, seconds=0)["results"]
    assert row["fps"] > 0 and row["params"] == sum(map(torch.numel, agrizoo.create_model(MODEL).parameters()))
    code = "import sys; sys.modules['torch'] = None; from agrizoo.cli import main; main()"
    assert "3 of 3" in python("-c", code, "predict", out, data / "val/images", "--out", "out", "--device", "cpu")
    with pytest.raises(WeightsError, match="is an export"):
        agrizoo.create_model(out)
    with pytest.raises(UsageError, match="is an export"):
        agrizoo.Predictor(out, engine="torch")
    (out / "model.bin").write_bytes((out / "model.bin").read_bytes()[::-1])
    with pytest.raises(WeightsError, match="damaged"):
        agrizoo.Predictor(out)


def test_int8_reports_its_true_cost(cli, data, field, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.exporting.int8.MAX_COMPARED_IMAGES", 2)
    cost = json.loads(cli("export", MODEL, "--out", tmp_path, "--int8", data, "--json").stdout)["int8"]
    before, after = agrizoo.evaluate(MODEL, data, engine="torch"), agrizoo.evaluate(tmp_path, data)
    assert cost["cost"] == pytest.approx(before["miou"] - after["miou"], abs=1e-3) and abs(cost["cost"]) < 0.02
    assert (cost["split"], cost["images"], cost["int8"]["images"]) == ("val", 2, 3) and 0.98 < cost["agreement"] < 1
    predictor = agrizoo.Predictor(tmp_path)
    assert predictor.fingerprint != agrizoo.Predictor(tmp_path, precision="float32").fingerprint
    assert predictor.engine.precision == "int8" and (tmp_path / "model.bin").stat().st_size < 1e6
    assert [score.value for score in predictor.spec.scores if score.metric == "miou"] == [round(after["miou"], 4)]
    assert (predictor(field[0] / 255).mask == predictor(field[0]).mask).mean() > 0.995


@pytest.mark.parametrize("name", ["scoutnet.soy_weeds", "lapsrn.x2", "mobilenetv3.bean_diseases"])
def test_int8_takes_unlabelled_images_and_never_calibrates_on_val(name, data, tmp_path, monkeypatch):
    from agrizoo.exporting import int8

    shutil.copytree(data / "train/images", tmp_path / "photos/train")
    (tmp_path / "photos/val").mkdir()
    Image.new("RGB", (64, 64), (0, 0, 255)).save(tmp_path / "photos/val/blue.png")
    seen, quantise = [], int8.quantise
    monkeypatch.setattr(int8, "quantise", lambda graph, batches: seen.extend(batches) or quantise(graph, batches))
    monkeypatch.setattr(int8, "MIN_AGREEMENT", 0)  # Nothing like blue was calibrated on.
    cost = agrizoo.export(name, tmp_path / "small", int8=tmp_path / "photos")["int8"]
    assert seen and all(batch[..., 0].mean() > 20 for batch in seen)
    assert 0 <= cost["agreement"] <= 1 and ("cost" in cost) == name.startswith("lapsrn")
    assert agrizoo.Predictor(tmp_path / "small").engine.precision == "int8"


@pytest.mark.parametrize(("out", "cause"), [("a.onnx", "differs from torch"), ("folder", "it branches on the size")])
def test_a_trace_that_is_wrong_at_another_size_is_not_kept(out, cause, tmp_path):
    @agrizoo.register_model
    class Branching(nn.Conv2d):
        def __init__(self):
            super().__init__(3, 2, 1)

        def forward(self, x):
            return super().forward(x) * (-1 if x.shape[-2] > 100 else 1)

    with pytest.raises(ConversionError, match=cause):
        agrizoo.export(agrizoo.create_model("Branching"), tmp_path / out)
    assert list(tmp_path.iterdir()) == []


def test_a_changed_module_loses_its_scores_and_stays_as_it_was(tmp_path):
    model = agrizoo.create_model(MODEL).train()
    model.classifier.bias.data += 1
    spec = replace(model.spec)
    agrizoo.export(model, tmp_path / "a.onnx")
    assert metadata(tmp_path / "a.onnx")["agrizoo_spec"]["scores"] == [] and model.training and model.spec == spec


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("unet --out a.onnx", "no released weights"),
        (f"{MODEL} --out mine.onnx", "not overwritten"),
        (f"{MODEL} --out .", "not overwritten"),
        (f"{MODEL} --out a.xml", "is a folder"),
        (f"{MODEL} --out a.onnx --format onx", "Did you mean 'onnx'"),
        (f"{MODEL} --out a.onnx --int8 .", "--int8 writes an OpenVINO folder"),
        ("threshold.exg --out a --int8 nowhere", "nowhere: no such file"),
        ("mobilenetv3.bean_diseases --out a.onnx --format deepness", "no classifiers"),
    ],
)
def test_a_mistake_writes_nothing(words, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.onnx").write_text("mine")
    done = cli("export", *words.split())
    assert done.exit_code == 2 and message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.onnx": "mine"}
