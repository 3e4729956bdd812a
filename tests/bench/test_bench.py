import csv
import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch import nn

import agrizoo
from agrizoo.bench.formats import FORMATS
from agrizoo.bench.plot import plot
from agrizoo.bench.tables import cost_table


def test_the_module_prints_one_document_and_writes_each_file(python, tmp_path):
    outs = [f"--out=costs/a.{ending}" for ending in ("json", "csv", "md", "tex", "png", "svg")]
    report = json.loads(
        python("-m", "agrizoo.bench", "reslmffnet", "srcnn", "--batch=2", "--seconds=0", "--json", *outs)
    )
    assert report["machine"]["processor"]
    row, upscaler = report["results"]
    assert (row["params"], row["input_shape"], row["error"]) == (1_341_166, [2, 3, 224, 224], None)
    assert (row["gmacs"], row["gflops"]) == pytest.approx((1.55811416, 3.11622832))
    assert row["fps"] == pytest.approx(2000 / row["latency_ms"]) and row["latency_p95_ms"] >= row["latency_ms"]
    assert row["peak_memory_mb"] > 1_341_166 * 2 / 1e6
    saved = agrizoo.save_model(agrizoo.reslmffnet(), tmp_path / "model") / "model.safetensors"
    assert row["size_mb"] == saved.stat().st_size / 1e6
    assert (upscaler["input_shape"], upscaler["precision"]) == ([2, 3, 64, 64], "float32")

    costs = tmp_path / "costs"
    assert json.loads((costs / "a.json").read_text()) == report
    first, _ = csv.DictReader((costs / "a.csv").read_text().splitlines())
    assert (first["params"], first["gmacs"], first["input_shape"]) == ("1341166", "1.5581", "2x3x224x224")
    assert "| 1,341,166 | 1.558 | 3.116 |" in (costs / "a.md").read_text()
    assert "& 1,341,166 & 1.558 & 3.116 &" in (costs / "a.tex").read_text()
    assert Image.open(costs / "a.png").width > 1000 and "srcnn" in (costs / "a.svg").read_text()


def test_all_is_the_whole_registry_and_a_failure_costs_one_row(cli, monkeypatch):
    def measure(model, *settings):
        return {"fps": 1.0}

    def prepare(source, *sizes):
        if source.name != "srcnn":
            raise MemoryError("no room")
        return agrizoo.srcnn()

    monkeypatch.setattr("agrizoo.bench.suite._measure_in_subprocess", measure)
    monkeypatch.setattr("agrizoo.bench.suite._prepare", prepare)
    done = cli("bench", "--all", "--json")
    errors = {row["model"]: row["error"] for row in json.loads(done.stdout)["results"]}
    assert errors == dict.fromkeys(agrizoo.list_models(), "MemoryError: no room") | {"srcnn": None}
    assert done.exit_code == 1 and len(errors) == 29


def test_a_module_with_other_bands_in_torch():
    model = agrizoo.create_model("lmffnet")
    [row] = agrizoo.benchmark(model, size=64, in_chans=5, num_classes=2, engine="torch", seconds=0)["results"]
    assert (row["params"], row["engine"], row["precision"], row["error"]) == (1_346_063, "torch", "float32", None)
    assert model.training


def test_a_plain_module_with_attention_is_counted_whole_and_inflates_no_other():
    class Attending(nn.Module):
        def __init__(self, ballast):
            super().__init__()
            self.patches, self.attend = nn.Conv2d(3, 8, 16, 16), nn.MultiheadAttention(8, 2, batch_first=True)
            self.ballast = nn.Parameter(torch.rand(ballast))

        def forward(self, image):
            x = self.patches(image).flatten(2).transpose(1, 2)
            return self.attend(x, x, x, need_weights=False)[0].mean(1)

    modules = [Attending(25_000_000), Attending(1)]
    large, small = agrizoo.benchmark(modules, size=64, device="cpu", engine="torch", seconds=0)["results"]
    assert small["gmacs"] * 1e9 == pytest.approx(16 * (8 * 3 * 256 + 4 * 8 * 8 + 2 * 16 * 8))
    assert large["peak_memory_mb"] - small["peak_memory_mb"] == pytest.approx(100, abs=15)


def test_a_model_that_fails_gets_a_row_that_says_why(cli):
    done = cli("bench", "srcnn", "enet", "--bands", 20, "--engine", "openvino", "--precision", "float16")
    _, first, second, _ = done.stdout.splitlines()
    assert done.exit_code == 2
    assert "OpenVINO cannot use float16" in first and "at most 15 bands" in second


@pytest.mark.parametrize(
    ("args", "message"),
    [(["--out", "mine.csv"], "not overwritten"), (["--out", "a.xlsx"], "ends in"), (["--format", "tex"], "'latex'")],
)
def test_bad_outputs_are_refused_before_measuring(args, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.csv").write_text("mine")
    done = cli("bench", "--all", *args)
    assert done.exit_code == 2 and message in done.stderr and Path("mine.csv").read_text() == "mine"


def test_names_stay_text_in_every_format():
    name = r"=a_b|<i>\input{x}%$\y$"
    document = agrizoo.benchmark("enet", in_chans=99)
    document["results"][0] |= {"model": name, "fps": 1.0, "gmacs": 1.0, "task": "superres"}
    text = {style: write(cost_table(document)) for style, (_, write) in FORMATS.items()}
    assert f"'{name}" in text["csv"]
    assert r"| \=a_b\|\<i\>\\input{x}%\$\\y\$ |" in text["markdown"]
    assert (
        r"=a\_b\textbar{}\textless{}i\textgreater{}\textbackslash{}input\{x\}\%\$\textbackslash{}y\$ &" in text["latex"]
    )
    assert plot(document, "pdf").startswith(b"%PDF")


def test_a_network_that_cannot_be_loaded_costs_only_its_row(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agrizoo.bench.suite._measure_in_subprocess", lambda *_: {"fps": 1.0})
    Path("exits.py").write_text("raise SystemExit(2)")
    Path("boxed.py").write_text(
        "import torch\nclass Boxed(torch.nn.Conv2d):\n"
        "    def forward(self, x): return {'out': super().forward(x)}\n"
        "def net(): return Boxed(3, 2, 1)"
    )
    Path("damaged").mkdir()
    done = cli("bench", "exits.py:net", "boxed.py:net", "damaged", "--json")
    exits, boxed, damaged = (row["error"] for row in json.loads(done.stdout)["results"])
    assert done.exit_code == 1 and "SystemExit" in exits and boxed is None and "config.json" in damaged


def test_a_registered_network_that_cannot_be_built_costs_only_its_row():
    agrizoo.register_model("broken")(lambda: 1 / 0)
    broken, sound = agrizoo.benchmark(["broken", "srcnn"], size=8, seconds=None)["results"]
    assert "ZeroDivisionError" in broken["error"] and sound["params"] and sound["error"] is None


def test_an_export_is_measured_on_the_cpu_of_a_machine_with_a_gpu(root, monkeypatch):
    monkeypatch.setattr("agrizoo.engines.factory.choose_device", lambda device: "cuda" if device == "auto" else device)
    document = agrizoo.benchmark(root / "tests/formats/1-openvino", size=32, seconds=0)
    [row] = document["results"]
    assert (row["error"], row["device"], row["engine"], document["machine"]["gpu"]) == (None, "cpu", "openvino", None)


def test_a_saved_model_is_converted_again_only_if_it_is_changed(monkeypatch):
    def fail(_):
        raise RuntimeError("converting")

    agrizoo.Predictor("scoutnet.canopy", "cpu")
    monkeypatch.setattr("agrizoo.engines.cache._convert", fail)
    [same], [changed] = (
        agrizoo.benchmark("scoutnet.canopy", in_chans=bands, device="cpu", seconds=0)["results"] for bands in (None, 4)
    )
    assert same["error"] is None and same["fps"] > 0
    assert changed["error"] == "RuntimeError: converting"
