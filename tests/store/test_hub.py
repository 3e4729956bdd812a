"""Pushing and pulling, with the real client against a stand-in on loopback."""

import json
import os
import subprocess
import sys
import threading

import pytest
from fake_hub import TOKEN, Hub
from PIL import Image
from torch.nn import Identity

import agrizoo

CANOPY = "reslmffnet.canopy"


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(hub, tmp_path):
    """Runs Python with the stand-in as its Hub. The client reads its settings once, so each run is a new process."""

    def run(*args, **changes):
        env = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
        env |= {"no_proxy": "127.0.0.1"} | changes
        done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, cwd=tmp_path, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def command(client):
    return lambda *args, **changes: client("-m", "agrizoo", *args, "--json", **changes)


@pytest.fixture
def folder(tmp_path):
    return agrizoo.save_model(agrizoo.create_model(CANOPY), tmp_path / "run")


def test_a_pushed_folder_comes_back_and_then_loads_offline(hub, command, folder, predictor, field, tmp_path):
    (folder / "private notes.txt").write_text("not for the Hub")
    with (folder / "README.md").open("a") as card:
        card.write("My own words.")
    pinned = json.loads(command("push", folder, "farm/wheat").stdout)["model"]
    files = hub.files("farm/wheat")
    assert pinned == f"hf-hub:farm/wheat@{hub.repos['farm/wheat']['main']}"
    assert sorted(files) == ["README.md", "config.json", "model.safetensors"]
    assert all(files[name] == (folder / name).read_bytes() for name in ("config.json", "model.safetensors"))
    assert b'Predictor("hf-hub:farm/wheat")' in files["README.md"] and files["README.md"].endswith(b"My own words.")

    Image.fromarray(field[0]).save(tmp_path / "a.png")
    for name, changes in [("hf-hub:farm/wheat", {}), ("hf-hub:farm/wheat", {"HF_HUB_OFFLINE": "1"}), (pinned, {})]:
        hub.requests.clear()
        [row] = json.loads(command("predict", name, "a.png", "--out", "out", "--device", "cpu", **changes).stdout)[
            "results"
        ]
        assert row["plant_percent"] == pytest.approx(100 * predictor(field[0]).cover["plant"])
        assert bool(hub.requests) == (not changes and name != pinned)


def test_a_revision_is_kept_to_and_no_code_is_fetched(hub, client, command, folder):
    first = json.loads(command("push", folder, "farm/m").stdout)["model"]
    command("push", "threshold.ndvi", "farm/m")
    hub.commit("farm/m", {"hubconf.py": b"raise SystemExit(9)", "model.py": b"raise SystemExit(9)"})
    code = f"import agrizoo; print(*(agrizoo.create_model(n).spec.architecture for n in ({first!r}, 'hf-hub:farm/m')))"
    assert client("-c", code).stdout == "reslmffnet threshold\n"
    assert not [path for path in hub.requests if path.endswith(".py")]


def test_each_failure_has_its_own_line(hub, command, folder):
    config = (folder / "config.json").read_bytes()
    foreign = json.dumps(json.loads(config) | {"architecture": "model.py:net"}).encode()
    for repo, files in {
        "empty": {},
        "gated": {},
        "timm": {"config.json": b"{}"},
        "code": {"config.json": foreign},
    }.items():
        hub.repos[f"farm/{repo}"] = {"gated": repo == "gated"}
        hub.commit(f"farm/{repo}", files)
    for name, changes, cause in [
        ("farm/none", {}, "no such repository"),
        ("farm/gated", {}, "is gated"),
        ("farm/empty", {}, "has no config.json"),
        ("farm/empty@v2", {}, "no revision 'v2'"),
        ("farm/timm", {}, "agrizoo did not write it"),
        ("a/b/c", {}, "org/repo"),
        ("farm/new", {"HF_HUB_OFFLINE": "1"}, "cannot be reached, and config.json is not cached"),
    ]:
        done = command("info", f"hf-hub:{name}", **changes)
        assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1, done.stderr
    assert "never run code" in command("predict", "hf-hub:farm/code", "a.png", "--out", "out").stderr


def test_without_a_network_the_cache_serves_and_the_rest_fails_in_one_line(hub, command, folder):
    command("push", folder, "farm/m")
    online = command("info", "hf-hub:farm/m").stdout
    hub.shutdown()
    hub.server_close()
    assert command("info", "hf-hub:farm/m").stdout == online and "plant" in online
    [line] = command("info", "hf-hub:farm/other").stderr.splitlines()
    assert "cannot be reached" in line


def test_a_users_own_network_is_pushed_without_its_code(hub, command, tmp_path):
    model = agrizoo.create_model(agrizoo.register_model(Identity).__name__)
    assert command("push", agrizoo.save_model(model, tmp_path / "own"), "farm/own").returncode == 0
    assert b"These files hold no code" in hub.files("farm/own")["README.md"]


def test_damaged_weights_travel_neither_way(hub, command, folder, tmp_path):
    command("push", folder, "farm/m")
    hub.commit("farm/m", {"model.safetensors": b"other"})
    assert "is damaged" in command("predict", "hf-hub:farm/m", tmp_path / "run" / "README.md", "--out", "out").stderr
    (folder / "model.safetensors").write_bytes(b"other")
    assert "is damaged" in command("push", folder, "farm/other").stderr and "farm/other" not in hub.repos


def test_private_stays_private(hub, command, folder):
    assert "hf auth login" in command("push", folder, "farm/m", HF_TOKEN="").stderr
    assert "transfer failed" in command("push", folder, "farm/m", HF_HUB_OFFLINE="1").stderr
    assert command("push", folder, "farm/m", "--private").returncode == 0 and hub.repos["farm/m"]["private"]
    hub.repos["farm/public"] = {"private": False}
    assert "is public" in command("push", folder, "farm/public", "--private").stderr
    assert "main" not in hub.repos["farm/public"]


def test_one_command_publishes_every_bundled_tag(hub, client, root):
    printed = client(root / "scripts" / "publish.py", "zoo").stdout
    bundled = [path.parent for path in (root / "agrizoo" / "pretrained").glob("*/model.safetensors")]
    assert sorted(hub.repos) == sorted(["zoo/lap_fehrnet.rice_diseases", *(f"zoo/{folder.name}" for folder in bundled)])
    for folder in bundled:
        assert hub.files(f"zoo/{folder.name}")["model.safetensors"] == (folder / "model.safetensors").read_bytes()
        assert f"zoo/{folder.name}@{hub.repos[f'zoo/{folder.name}']['main']}" in printed


def test_offline_an_imagenet_tag_has_its_card_but_no_weights(hub, command, write_set, tmp_path):
    assert len(json.loads(command("info", "resnet18.imagenet").stdout)["classes"]) == 1000 and not hub.requests
    data = write_set(tmp_path / "data", {"train": 1, "val": 1})
    done = command("train", "unetformer", data, "--out", "run", HF_HUB_OFFLINE="1")
    assert done.returncode == 2 and "cannot be reached" in done.stderr and "--scratch" in done.stderr


def test_a_download_cut_short_or_a_damaged_cache_works_on_the_next_run(hub, client, tmp_path):
    folder = agrizoo.save_model(agrizoo.srcnn(), tmp_path / "run")
    hub.repos["farm/x"] = {}
    hub.commit("farm/x", {file.name: file.read_bytes() for file in folder.iterdir()})
    code = """
import time
time.sleep = lambda seconds: None  # between the client's own tries
from agrizoo.store.folder import checksum
from agrizoo.store.names import resolve
try:
    print(checksum(resolve("hf-hub:farm/x").folder.read_weights()))
except Exception as error:
    print(type(error).__name__)
"""
    expected = json.loads((folder / "config.json").read_text())["sha256"] + "\n"
    hub.cut_short = True
    assert client("-c", code).stdout in ("HubError\n", "WeightsError\n")
    hub.cut_short = False
    assert client("-c", code).stdout == expected
    cached = list((tmp_path / "hf").glob("**/snapshots/*/*"))
    for file in cached:
        file.resolve().chmod(0o644)
        file.write_bytes(file.read_bytes()[:-9])
    assert len(cached) == 2 and client("-c", code).stdout == expected


def test_a_config_past_the_limit_is_not_downloaded(hub, command, tmp_path):
    hub.repos["farm/x"] = {}
    hub.commit("farm/x", {"config.json": b" " * 16_000_001})
    assert "limit of 16 MB" in command("info", "hf-hub:farm/x").stderr
    assert not list((tmp_path / "hf").glob("**/blobs/*"))
