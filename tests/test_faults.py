"""Each fault loses nothing, leaves nothing that looks finished, and lets the next run work."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from geodata import painted, table, write_raster
from PIL import Image

import agrizoo
from agrizoo.store.folder import ModelFolder

resource = pytest.importorskip("resource", reason="these faults need the limits and signals of Unix")

CORNERS = "8.6820,47.4490 8.6826,47.4490 8.6826,47.4486 8.6820,47.4486"
RATE = "--class 1 --cell 0.1 --rate 100 --unit L/ha"
COMMANDS = {
    "predict": "predict threshold.exg photos mask.tif --out out",
    "eval": "eval threshold.exg set --out out/review",
    "onnx": "export threshold.exg --out out/a.onnx",
    "openvino": "export threshold.exg --out out/a",
    "plots": f"plots --corners {CORNERS} --rows 9 --columns 9 --out out/a.shp",
    "shapefile": f"prescribe mask.tif {RATE} --out out/rx.shp",
    "agras": f"prescribe mask.tif {RATE} --out out/rx.tif",
}
DEAD_PROCESS = 999_999_999


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Stops before so many files have got their names. As after SIGKILL, nothing is written or cleared from then on."""
    renamed, replace = count(1), Path.replace

    def replace_or_die(path, target):
        if next(renamed) > step:
            raise Killed
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "replace", replace_or_die)
        patch.setattr("agrizoo.writing._remove", lambda partial: None)
        patch.setattr("agrizoo.writing.getpid", lambda: DEAD_PROCESS)
        yield


@contextmanager
def disk_with_room(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def visible(folder):
    """The contents of each file. Those of an OpenVINO folder differ between runs, so it only has to open."""
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = [path for path in files if not any(part[0] == "." for part in path.parts)]
    if Path("a/model.xml") in files:
        return dict.fromkeys(files, agrizoo.Predictor(folder / "a").spec.classes)
    return {path: (folder / path).read_bytes() for path in files}


@pytest.fixture(params=COMMANDS)
def run(request, cli, write_set, tmp_path, monkeypatch):
    """Runs a command that writes in `out`. Its `whole` is what an undisturbed run writes."""
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "set", {"val": 2})
    (tmp_path / "photos").symlink_to(tmp_path / "set/val/images")
    plants = np.uint8(np.random.default_rng(0).random((64, 64)) < 0.01)
    write_raster(tmp_path / "mask.tif", painted(plants) if request.param == "predict" else plants)

    def run():
        return cli(*COMMANDS[request.param].split())

    assert run().exit_code == 0
    run.whole = visible(Path("out").rename("whole"))
    return run


def test_a_kill_at_any_moment(run):
    for step in count():
        finished = False
        with killed_at(step):
            finished = run().exit_code == 0
        if finished:
            break
        assert visible(Path("out")).items() < run.whole.items()
        assert run().exit_code == 0 and visible(Path("out")) == run.whole
        assert not list(Path("out").rglob("*.partial*"))
        Path("out").rename(f"out{step}")
    assert step > 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning:pyogrio")
@pytest.mark.parametrize("room", [0, 400])
def test_a_full_disk(run, room):
    with disk_with_room(room):
        done = run()
    assert done.exit_code in (1, 2) and done.stderr.strip()
    tables = {Path("results.csv")}  # which then names the failures
    assert {name: data for name, data in visible(Path("out")).items() if name not in tables}.items() < run.whole.items()
    assert run().exit_code == 0 and visible(Path("out")) == run.whole


def test_an_output_that_cannot_be_written(run):
    Path("out").write_text("mine")  # Permissions would not stop root.
    done = run()
    assert done.exit_code == 2 and "out" in done.stderr and len(done.stderr.splitlines()) <= 2
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize("first", [None, 0, 1, 2, 3, 4])
@pytest.mark.parametrize("second", range(5))
def test_a_killed_save_leaves_the_old_model_or_the_new(first, second, tmp_path):
    """`first` is when the save before it was killed, in a folder that may have had no model."""
    models, held = [agrizoo.srcnn() for _ in range(3)], None
    if first is not None:
        agrizoo.save_model(models[0], tmp_path)
        with killed_at(first):
            agrizoo.save_model(models[1], tmp_path)
        held = ModelFolder.open(tmp_path).read_weights()
    with killed_at(second):
        agrizoo.save_model(models[2], tmp_path)
    now = ModelFolder.open(tmp_path).read_weights() if held or visible(tmp_path) else None
    new = ModelFolder.open(agrizoo.save_model(models[2], tmp_path)).read_weights()
    assert now in (held, new) and sorted(map(str, visible(tmp_path))) == [
        "README.md",
        "config.json",
        "model.safetensors",
    ]


def test_a_full_disk_keeps_the_saved_model(tmp_path):
    before = visible(agrizoo.save_model(agrizoo.srcnn(), tmp_path))
    with disk_with_room(10_000), pytest.raises(agrizoo.AgrizooError, match="cannot write"):
        agrizoo.save_model(agrizoo.srcnn(), tmp_path)
    assert visible(tmp_path) == before and len(list(tmp_path.iterdir())) == 3


def start(*args, cwd, **env):
    command = [sys.executable, "-m", "agrizoo", *args]
    return subprocess.Popen(command, cwd=cwd, env=os.environ | env, stderr=subprocess.PIPE, text=True)


def test_two_processes_convert_one_model_at_once(field, tmp_path):
    Image.fromarray(field[0]).save(tmp_path / "a.png")
    cache = tmp_path / "cache"
    both = [
        start("predict", "threshold", "a.png", "--out", out, cwd=tmp_path, AGRIZOO_CACHE=str(cache)) for out in "xy"
    ]
    assert all("Converting" in process.communicate()[1] and process.returncode == 0 for process in both)
    assert (tmp_path / "x/a.png").read_bytes() == (tmp_path / "y/a.png").read_bytes()
    third = start("predict", "threshold", "a.png", "--out", "z", cwd=tmp_path, AGRIZOO_CACHE=str(cache))
    assert "Converting" not in third.communicate()[1] and len(list(cache.iterdir())) == 1


def test_ctrl_c_stops_within_a_large_photo_and_keeps_what_is_finished(predictor, field, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(field[0]).save(tmp_path / "in/a.png")
    Image.fromarray(np.tile(field[0], (30, 24, 1))).save(tmp_path / "in/b.bmp")
    process = start("predict", "reslmffnet", "in", "--out", "out", "--precision", "float32", cwd=tmp_path)
    while not (tmp_path / "out/a.overlay.jpg").exists() and process.poll() is None:
        time.sleep(0.02)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert sorted(map(str, visible(tmp_path / "out"))) == ["a.overlay.jpg", "a.png", "report.html", "results.csv"]
    assert [row["file"] for row in table(tmp_path / "out/results.csv")] == ["in/a.png"]
    assert not list(tmp_path.rglob("*.partial*"))
