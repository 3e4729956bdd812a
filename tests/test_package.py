"""What an installed copy does, and what it leaves alone."""

import json
import sys
import zipfile

import pytest
import yaml
from PIL import Image

import agrizoo
from agrizoo.exporting import onnx_graphs
from agrizoo.exporting.onnx_graphs import require_onnxruntime

# Stops any use of the network before it happens, in every Python process, and leaves a trace of it.
NO_NETWORK = """
import sys

def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        open(__file__ + ".tripped", "w").close()
        raise OSError("no network")

sys.addaudithook(refuse)
"""


def test_the_wheel_runs_alone_and_offline(root, python, tmp_path):
    python("-c", f"import os, hatchling.build as b; os.chdir({str(root)!r}); b.build_wheel({str(tmp_path)!r})")
    site, home = tmp_path / "site", tmp_path / "home"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (site / "sitecustomize.py").write_text(NO_NETWORK)
    home.mkdir()
    # OpenVINO's telemetry holds back by itself where CI is true, and keeps its files in the home folder.
    env = {"PYTHONPATH": str(site), "AGRIZOO_CACHE": str(tmp_path / "cache"), "CI": "", "HOME": str(home)}
    assert str(site) in python("-c", "import agrizoo; print(agrizoo.__file__)", env=env)

    demo = json.loads(python("-m", "agrizoo", "demo", "--json", env=env))
    report = python("-m", "agrizoo", "predict", "scoutnet", demo["sample"], "--out", "out", "--json", env=env)
    assert json.loads(report)["results"][0]["plant_percent"] == pytest.approx(100 * demo["cover"]["plant"], abs=1)
    assert not (site / "sitecustomize.py.tripped").exists() and not (home / "intel").exists()


@pytest.mark.parametrize(
    "args",
    [
        ["--help"],
        ["list"],
        ["info", "reslmffnet.canopy"],
        ["predict", "reslmffnet", "a.jpg", "--out", "out", "--device", "cpu"],
    ],
)
def test_everyday_commands_import_no_torch(args, python, predictor, field, tmp_path):
    Image.fromarray(field[0]).save(tmp_path / "a.jpg")
    code = "import sys; sys.modules['torch'] = None; from agrizoo.cli import main; main()"
    assert python("-c", code, *args)


def test_no_telemetry_even_if_openvino_came_first(python):
    code = """
import openvino, openvino_telemetry, agrizoo
events = []
openvino_telemetry.Telemetry.send_event = lambda *args, **options: events.append(args)
agrizoo.Predictor(agrizoo.threshold(), engine="openvino")
print(len(events))
"""
    assert python("-c", code, env={"CI": "true"}) == "0\n"


def test_hub_needs_only_what_it_declares(root, python):
    absent = ["openvino", "rasterio", "PIL", "rich", "typer", "platformdirs", "psutil", "torchvision", "timm"]
    load = f"torch.hub.load({str(root)!r}, 'reslmffnet', source='local')"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import torch; print({load}.spec.classes)"
    assert python("-c", code) == "('soil', 'plant')\n"


@pytest.mark.parametrize(
    ("library", "words", "message"),
    [
        ("onnxruntime", "export threshold.exg --out a.onnx", "Use Python 3.14"),
        ("onnxruntime", "export threshold.exg --out a.onnx --format deepness", "Use Python 3.14"),
        ("nncf", "export threshold.exg --out a --int8 .", "agrizoo[int8]"),
        ("pillow_heif", "predict threshold.exg a.heic --out out", "a.heic: HEIC photos need the heif extra"),
        (
            "ray",
            "predict threshold.exg a.heic --out out --ray auto",
            "Use Python 3.14" if sys.version_info >= (3, 15) else "agrizoo[ray]",
        ),
    ],
)
def test_a_missing_library_is_named_with_the_fix(library, words, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.setattr(onnx_graphs, "require_onnxruntime", require_onnxruntime)  # conftest.py replaces it on 3.15
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    done = cli(*words.split())
    assert done.exit_code == 2 and message in done.output


def test_info_lists_layers(cli):
    assert "Total params: 1,341,166" in cli("info", "reslmffnet", "--layers").stdout
    assert "GMACs at 224 x 224: 0.362" in cli("info", "enet", "--layers").stdout  # torchinfo's own count is wrong


def test_names_print_where_the_terminal_lacks_their_letters(python, tmp_path):
    agrizoo.save_model(agrizoo.create_model("threshold", classes=["soil", "雑草"]), tmp_path / "model")
    assert "soil, \\u96d1\\u8349" in python("-m", "agrizoo", "info", "model", env={"PYTHONIOENCODING": "cp1252"})


def test_the_citation_is_for_this_version(root):
    citation = yaml.safe_load((root / "CITATION.cff").read_text("utf-8"))
    assert (citation["cff-version"], citation["version"]) == ("1.2.0", agrizoo.__version__)
