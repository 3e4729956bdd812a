"""Other people's files are data, and nothing opens a connection that the user did not ask for."""

import json
import pickle
import platform
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from fake_hub import Hub
from geodata import painted, write_polygons, write_raster
from planted import discs

import agrizoo
from agrizoo.errors import WeightsError
from agrizoo.store.folder import Graph, ModelFolder, checksum, write_export

SOCKET_CALLS = {"x86_64": 41, "aarch64": 198}
# The kernel kills the process, or a child, that makes an IPv4 socket: in C libraries too, and before anything is sent.
# IPv6 is refused instead, since urllib3 tries whether there is any. Whatever wants a host then turns to IPv4.
NO_SOCKETS = f"""
import ctypes, struct
LOAD, IF_EQUAL, RETURN, ALLOW, KILL, UNSUPPORTED = 0x20, 0x15, 6, 0x7FFF0000, 0x80000000, 0x50000 + 97
steps = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 5, {SOCKET_CALLS.get(platform.machine())}), (LOAD, 0, 0, 16)]
steps += [(IF_EQUAL, 0, 1, 2), (RETURN, 0, 0, KILL), (IF_EQUAL, 0, 1, 10), (RETURN, 0, 0, UNSUPPORTED)]
steps += [(RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, *map(long, (1, 0, 0, 0))) == 0  # no new privileges
assert prctl(22, long(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0  # the seccomp filter
"""
EVERY_COMMAND = """
demo
list
info scoutnet.canopy --layers
plots --corners 8.6820,47.4490 8.6821,47.4490 8.6821,47.4489 8.6820,47.4489 --rows 2 --columns 2 --out plots.kml
predict scoutnet ortho.tif set/val/images --plots plots.kml --polygons --out out
prescribe out/ortho.tif --class plant --cell 1 --rate 1 --unit L/ha --out rx.shp --out rx.tif
train scoutnet set --out run --recipe short.json
eval run set --out review
export run --out a.onnx
export run --out b.onnx --format deepness
export scoutnet --out small --int8 set
bench small --seconds 0 --size 32 --out costs.png
compare threshold.exg scoutnet --data set --no-speed
reproduce ulku set --out study --model scoutnet --runs 2 --epochs 0.1 --size 32 --no-speed
rows sown.tif --out weeds.tif
count sown.tif --out counts
height dsm.tif --ground dsm.tif --plots plots.kml --out heights
growth flights.csv --planted 2026-05-01 --out growth
"""
needs_seccomp = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in SOCKET_CALLS, reason="it needs Linux's seccomp"
)


@needs_seccomp
def test_no_command_opens_a_socket(python, write_set, field, tmp_path):
    from agrizoo.cli import app

    lines = EVERY_COMMAND.strip().splitlines()
    assert {line.split()[0] for line in lines} == {command.name for command in app.registered_commands} - {"push"}
    if sys.version_info >= (3, 15):  # ONNX Runtime has no build for it.
        lines = [line for line in lines if ".onnx" not in line]
    write_set(tmp_path / "set", {"train": 2, "val": 1})
    write_raster(tmp_path / "ortho.tif", field[0])
    sown = [(x, y + x % 7) for x in range(15, 250, 30) for y in range(5, 200, 15)]
    write_raster(tmp_path / "sown.tif", discs(field[1].shape, sown, 4).astype(np.uint8))
    write_raster(tmp_path / "dsm.tif", np.ones(field[1].shape, np.float32))
    (tmp_path / "flights.csv").write_text("plot,date,plant_percent\n1,2026-06-01,5\n1,2026-07-01,60\n")
    (tmp_path / "short.json").write_text('{"steps": 2, "crop": 32, "batch_size": 2}')
    (tmp_path / "home").mkdir()
    code = f"""{NO_SOCKETS}
from agrizoo.cli import app
for line in {lines}:
    assert not app(line.split(), standalone_mode=False), line
print("all ran")
"""
    # The libraries' telemetry holds back by itself where CI is true, and keeps its files in the home folder.
    assert python("-c", code, env={"CI": "", "HOME": str(tmp_path / "home")}).endswith("all ran\n")
    assert not (tmp_path / "home/intel").exists()


@needs_seccomp
def test_that_trap_springs():
    code = f"{NO_SOCKETS}\nctypes.CDLL(None).socket(2, 1, 0)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGSYS


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "place", ["a.tif", "a.tif.ovr", "A.TIF.MSK", "a.tif.ovr.ovr", "a.tif.aux.xml", "plots.geojson"]
)
def test_a_file_cannot_send_gdal_elsewhere(place, server, python, tmp_path):
    url = f"{server.url}/elsewhere.tif"
    write_raster(tmp_path / "a.tif", painted(np.ones((64, 1200))))
    write_raster(tmp_path / "a.tif.ovr", painted(np.ones((32, 600))), driver="GTiff")
    plots = json.loads(write_polygons(tmp_path / "plots.geojson", [(0, 0, 9, 9)]).read_text())
    source = f"<SimpleSource><SourceFilename>/vsicurl/{url}</SourceFilename></SimpleSource>"
    bands = f'<VRTRasterBand dataType="Byte">{source}</VRTRasterBand>' * 3
    contents = {
        "a.tif.aux.xml": f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">/vsicurl/{url}</MDI>'
        "</Metadata></PAMDataset>",
        "plots.geojson": json.dumps(plots | {"crs": {"type": "link", "properties": {"href": url}}}),
    }
    vrt = f'<VRTDataset rasterXSize="600" rasterYSize="32">{bands}</VRTDataset>'
    (tmp_path / place).write_text(contents.get(place, vrt))
    # In another process, since GDAL could hold the lock that this one's server needs.
    command = [sys.executable, "-m", "agrizoo", "predict", "threshold.exg", "a.tif", "--out", "out"]
    done = subprocess.run(
        [*command, *["--plots", place] * ("json" in place)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2 and re.search(r"a\.tif|plots\.geojson", done.stderr) and server.requests == []


@pytest.fixture
def folder(tmp_path):
    return agrizoo.save_model(agrizoo.create_model("threshold.exg"), tmp_path / "model")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "README.md"])
def test_a_link_cannot_lead_out_of_a_model_folder(name, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.store.hub.Repository.upload", lambda *args: pytest.fail("It was sent."))
    (folder / name).symlink_to((folder / name).rename(tmp_path / "secret"))
    with pytest.raises(WeightsError, match=f"{name} is a link that leads out"):
        agrizoo.push_to_hub(folder, "farm/x")


def test_a_snapshot_in_the_hubs_cache_and_a_linked_folder_open(folder, tmp_path):
    snapshot, blobs = tmp_path / "repo/snapshots/abc", folder.rename(tmp_path / "blobs")
    snapshot.mkdir(parents=True)
    for file in blobs.rename(tmp_path / "repo/blobs").iterdir():
        (snapshot / file.name).symlink_to(f"../../blobs/{file.name}")
    (tmp_path / "latest").symlink_to(snapshot)
    assert agrizoo.create_model(tmp_path / "latest").spec.classes == ("soil", "plant")


def test_a_snapshot_may_link_to_the_blobs_of_the_whole_cache_and_no_further(folder, tmp_path):
    repository, shared = tmp_path / "hub/models--farm--x", tmp_path / "hub/blobs/ab" / ("ab" * 32)
    for made in (repository / "snapshots/abc", repository / "blobs", shared.parent):
        made.mkdir(parents=True)
    (folder / "config.json").rename(repository / "blobs/1")
    (repository / "blobs/2").symlink_to((folder / "model.safetensors").rename(shared))
    for name, blob in (("config.json", 1), ("model.safetensors", 2)):
        (repository / "snapshots/abc" / name).symlink_to(f"../../blobs/{blob}")
    for name in (repository / "snapshots/abc", repository):
        assert agrizoo.create_model(name).spec.classes == ("soil", "plant")
    shared.symlink_to(shared.rename(tmp_path / "hub/token"))
    with pytest.raises(WeightsError, match="a link that leads out"):
        agrizoo.create_model(repository)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"architecture": "evil.py:network"},
        {"architecture": "os:system"},
        {"architecture": "../model/evil"},
        {"architecture": "unet_resnet18", "arch_args": {"encoder": "tu-local-dir:."}},
        {"architecture": "unet_resnet18", "arch_args": {"encoder_weights": "imagenet"}},
    ],
)
def test_a_model_folder_runs_no_code(changes, folder, cli, field, monkeypatch):
    monkeypatch.chdir(folder)
    write_raster(folder / "a.tif", field[0])
    for name in ("evil.py", "hubconf.py", "__init__.py"):
        Path(name).write_text("open('ran', 'w')")
    weights = Path("model.safetensors").read_bytes() if changes else pickle.dumps(Payload())
    Path("model.safetensors").write_bytes(weights)
    spec = json.loads(Path("config.json").read_text()) | changes | {"sha256": checksum(weights)}
    Path("config.json").write_text(json.dumps(spec))
    assert cli("predict", ".", "a.tif", "--out", "out").exit_code == 2 and not Path("ran").exists()


@pytest.mark.parametrize("kind", ["huge", "nonsense"])
def test_an_exported_graph_is_looked_over(kind, folder):
    from agrizoo.engines.convert import serialise
    from agrizoo.engines.runtime import openvino

    ops = openvino.opset13
    pixels = ops.parameter([-1, -1, -1, 3], np.uint8)
    graph = serialise(openvino.Model([ops.broadcast(np.float32(1), [10**6, 10**6])], [pixels]))
    write_export(folder, ModelFolder.open(folder).spec, graph if kind == "huge" else Graph(b"<net/>", b"0"))
    (folder / "model.safetensors").unlink()
    with pytest.raises(WeightsError, match="huge tensor" if kind == "huge" else "cannot read"):
        agrizoo.Predictor(folder)


def test_names_cannot_steer_a_terminal(cli, tmp_path):
    model = agrizoo.create_model("threshold", classes=["soil", "\x1b]0;title\x07"])
    shown = cli("info", agrizoo.save_model(model, tmp_path)).stdout + cli("info", "./\x1b]0;x\x07").stderr
    assert "0;title" in shown and "0;x" in shown and not {"\x1b", "\x07"} & set(shown)
