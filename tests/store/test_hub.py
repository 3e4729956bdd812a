"""Pushing and pulling, with the real client against a stand-in on loopback."""

import importlib
import json
import logging
import os
import runpy
import threading
from contextlib import contextmanager

import pytest
from fake_hub import TOKEN, Hub
from huggingface_hub import HfApi, close_session, constants, hf_hub_url
from PIL import Image
from torch.nn import Identity

import agrizoo
from agrizoo.errors import WeightsError
from agrizoo.log import log
from agrizoo.store.names import resolve

CANOPY = "reslmffnet.canopy"


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def use_hub(hub, tmp_path, monkeypatch):
    """Returns a context manager that points the client at the stand-in, with some settings changed.

    The client reads the environment when `constants` is imported, so reloading that module replaces a new process.
    """
    monkeypatch.chdir(tmp_path)
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}

    @contextmanager
    def use(**changes):
        try:
            with pytest.MonkeyPatch.context() as patch:
                for key in [key for key in os.environ if key.startswith(("HF_", "HUGGING"))]:
                    patch.delenv(key)
                for key, value in (settings | {"no_proxy": "127.0.0.1"} | changes).items():
                    patch.setenv(key, value)
                # The client's own warnings then count as lines on stderr.
                patch.setattr(logging.getLogger("huggingface_hub"), "handlers", log.handlers)
                importlib.reload(constants)
                close_session()
                assert HfApi().endpoint == hub.url and hf_hub_url("a/b", "c").startswith(hub.url)
                yield
        finally:
            importlib.reload(constants)
            close_session()

    return use


@pytest.fixture
def command(use_hub, cli):
    def run(*args, **changes):
        with use_hub(**changes):
            return cli(*args, "--json")

    return run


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


def test_a_pinned_revision_is_used_and_no_code_is_fetched(hub, use_hub, command, folder):
    first = json.loads(command("push", folder, "farm/m").stdout)["model"]
    command("push", "threshold.ndvi", "farm/m")
    hub.commit("farm/m", {"hubconf.py": b"raise SystemExit(9)", "model.py": b"raise SystemExit(9)"})
    with use_hub():
        loaded = [agrizoo.create_model(name).spec.architecture for name in (first, "hf-hub:farm/m")]
    assert loaded == ["reslmffnet", "threshold"]
    assert not [path for path in hub.requests if path.endswith(".py")]


def test_each_failure_has_its_own_one_line_error(hub, command, folder):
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
        assert done.exit_code == 2 and cause in done.stderr and done.stderr.count("\n") == 1, done.stderr
    assert "never run code" in command("predict", "hf-hub:farm/code", "a.png", "--out", "out").stderr


def test_offline_a_cached_model_opens_and_another_fails_in_one_line(hub, command, folder):
    command("push", folder, "farm/m")
    online = command("info", "hf-hub:farm/m").stdout
    hub.shutdown()
    hub.server_close()
    assert command("info", "hf-hub:farm/m").stdout == online and "plant" in online
    [line] = command("info", "hf-hub:farm/other").stderr.splitlines()
    assert "cannot be reached" in line


def test_a_custom_network_is_pushed_without_its_code(hub, command, tmp_path):
    model = agrizoo.create_model(agrizoo.register_model(Identity).__name__)
    assert command("push", agrizoo.save_model(model, tmp_path / "own"), "farm/own").exit_code == 0
    assert b"These files hold no code" in hub.files("farm/own")["README.md"]


def test_damaged_weights_are_neither_pushed_nor_pulled(hub, command, folder, tmp_path):
    command("push", folder, "farm/m")
    hub.commit("farm/m", {"model.safetensors": b"other"})
    assert "is damaged" in command("predict", "hf-hub:farm/m", tmp_path / "run" / "README.md", "--out", "out").stderr
    (folder / "model.safetensors").write_bytes(b"other")
    assert "is damaged" in command("push", folder, "farm/other").stderr and "farm/other" not in hub.repos


def test_a_private_push_never_goes_to_a_public_repository(hub, command, folder):
    assert "hf auth login" in command("push", folder, "farm/m", HF_TOKEN="").stderr
    assert "transfer failed" in command("push", folder, "farm/m", HF_HUB_OFFLINE="1").stderr
    assert command("push", folder, "farm/m", "--private").exit_code == 0 and hub.repos["farm/m"]["private"]
    hub.repos["farm/public"] = {"private": False}
    assert "is public" in command("push", folder, "farm/public", "--private").stderr
    assert "main" not in hub.repos["farm/public"]


def test_one_command_publishes_every_bundled_tag(hub, use_hub, root, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["publish.py", "zoo"])
    with use_hub():
        runpy.run_path(str(root / "scripts" / "publish.py"), run_name="__main__")
    printed = capsys.readouterr().out
    bundled = [path.parent for path in (root / "agrizoo" / "pretrained").glob("*/model.safetensors")]
    assert sorted(hub.repos) == sorted(["zoo/lap_fehrnet.rice_diseases", *(f"zoo/{folder.name}" for folder in bundled)])
    for folder in bundled:
        assert hub.files(f"zoo/{folder.name}")["model.safetensors"] == (folder / "model.safetensors").read_bytes()
        assert f"zoo/{folder.name}@{hub.repos[f'zoo/{folder.name}']['main']}" in printed


def test_offline_an_imagenet_tag_has_its_card_but_no_weights(hub, command, write_set, tmp_path):
    assert len(json.loads(command("info", "resnet18.imagenet").stdout)["classes"]) == 1000 and not hub.requests
    data = write_set(tmp_path / "data", {"train": 1, "val": 1})
    done = command("train", "unetformer", data, "--out", "run", HF_HUB_OFFLINE="1")
    assert done.exit_code == 2 and "cannot be reached" in done.stderr and "--scratch" in done.stderr


def test_the_next_run_recovers_from_a_truncated_download_or_a_damaged_cache(hub, use_hub, tmp_path, monkeypatch):
    folder = agrizoo.save_model(agrizoo.srcnn(), tmp_path / "run")
    hub.repos["farm/x"] = {}
    hub.commit("farm/x", {file.name: file.read_bytes() for file in folder.iterdir()})
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between its retries.

    def download():
        with use_hub():
            return resolve("hf-hub:farm/x").folder.read_weights()

    expected = (folder / "model.safetensors").read_bytes()
    hub.cut_short = True
    with pytest.raises(WeightsError):
        download()
    hub.cut_short = False
    assert download() == expected
    cached = list((tmp_path / "hf").glob("**/snapshots/*/*"))
    for file in cached:
        file.resolve().chmod(0o644)
        file.write_bytes(file.read_bytes()[:-9])
    assert len(cached) == 2 and download() == expected


def test_a_config_over_the_size_limit_is_not_downloaded(hub, command, tmp_path):
    hub.repos["farm/x"] = {}
    hub.commit("farm/x", {"config.json": b" " * 16_000_001})
    assert "limit of 16 MB" in command("info", "hf-hub:farm/x").stderr
    assert not list((tmp_path / "hf").glob("**/blobs/*"))
