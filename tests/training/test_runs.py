"""Runs that are stopped, repeated, or shared between processes."""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import agrizoo
from agrizoo.errors import OutputError
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import Checkpoint, TrainState
from agrizoo.training.fit import FitResult
from agrizoo.training.loop import Loop
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.run import finish_run

OPTIONS = {"recipe": {"steps": 6, "batch_size": 4, "crop": 32, "dropout": True}, "arch_args": {"depths": [1, 1]}}
OPTIONS |= {"scratch": True, "device": "cpu"}


@pytest.fixture(scope="module")
def data(write_set, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("fields"), {"train": 6, "val": 2})


def stop(*_):
    raise KeyboardInterrupt


def test_a_stopped_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    uninterrupted = agrizoo.train("reslmffnet", data, tmp_path / "whole", **OPTIONS).spec
    run, step, steps = tmp_path / "run", Loop.step, []
    monkeypatch.setattr("agrizoo.training.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Loop, "step", lambda *args: steps.append(1) or (stop() if len(steps) == 4 else step(*args)))
    with pytest.raises(KeyboardInterrupt):
        agrizoo.train("reslmffnet", data, run, **OPTIONS)
    assert [path.name for path in run.iterdir()] == ["checkpoint.safetensors"]
    assert safetensors.torch.load_file(run / "checkpoint.safetensors")
    (run / ".1-0123456789abcdef.partial").write_bytes(b"a checkpoint that a kill cut short")

    with pytest.raises(OutputError, match="add --resume"):
        agrizoo.train("reslmffnet", data, run, **OPTIONS)
    with pytest.raises(OutputError, match="differs in the seed"):
        agrizoo.train("reslmffnet", data, run, **OPTIONS, resume=True, seed=1)
    for _ in range(2):  # The second finds it finished.
        assert agrizoo.train("reslmffnet", data, run, **OPTIONS, resume=True).spec.sha256 == uninterrupted.sha256
    assert len(steps) == 7 and {path.name for path in run.iterdir()} == {p.name for p in (tmp_path / "whole").iterdir()}
    with pytest.raises(OutputError, match="differs"):
        agrizoo.train("reslmffnet", data, run, **OPTIONS, resume=True, epochs=9)


def test_a_run_that_is_stopped_while_it_saves_is_not_trained_again(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("agrizoo.training.save.save_model", stop)
        agrizoo.train("reslmffnet", data, tmp_path, **OPTIONS)
    monkeypatch.setattr(Loop, "step", stop)
    assert agrizoo.train("reslmffnet", data, tmp_path, **OPTIONS, resume=True).spec.training["recipe"]["steps"] == 6


def test_another_fit_reuses_the_other_stages(data, tmp_path):
    def predict_plant_everywhere(run):
        run.model.module.weight.data.zero_()
        run.model.module.bias.data = torch.tensor([0.0, 1.0])
        curve = [{"step": 1, "loss": 0.0, "val_loss": 0.0, "learning_rate": 0.0}]
        return FitResult(TrainState(1, curve=curve), TrainingBudget(run.start_time, 1, None, 0), "float32")

    agrizoo.register_model("linear")(lambda in_chans, num_classes: torch.nn.Conv2d(in_chans, num_classes, 1))
    finish_run(prepare_run("linear", data, tmp_path, Options()), predict_plant_everywhere)
    cover = np.mean([Image.open(path) for path in data.glob("val/masks/*")])
    scores = {(score.metric, score.class_name): score.value for score in agrizoo.create_model(tmp_path).spec.scores}
    assert scores["iou", "plant"] == pytest.approx(cover, abs=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's list of mapped files")
def test_a_loaded_checkpoint_is_not_mapped_because_windows_could_not_replace_it(tmp_path):
    model, checkpoint = torch.nn.Linear(2, 2), Checkpoint(tmp_path, {})
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    model(torch.ones(2)).sum().backward()
    optimiser.step()
    checkpoint.save(model, [optimiser], TrainState(1))
    assert checkpoint.read_state().steps == 1
    checkpoint.load(model, [optimiser])
    assert str(checkpoint.path) not in Path("/proc/self/maps").read_text()


def test_a_damaged_checkpoint_gives_a_clear_error(data, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_bytes(b"junk")
    with pytest.raises(OutputError, match=r"checkpoint\.safetensors is damaged"):
        agrizoo.train("reslmffnet", data, tmp_path, **OPTIONS, resume=True)


def test_folds_and_seeds_give_a_mean_and_a_deviation(data, cli, tmp_path):
    (tmp_path / "recipe.json").write_text('{"steps": 2, "batch_size": 2, "crop": 32}')
    options = ["--recipe", tmp_path / "recipe.json", "--scratch", "--arg", "depths=[1,1]", "--folds", 2, "--seeds", 2]
    summary = json.loads(cli("train", "lmffnet", data, "--out", tmp_path / "out", *options, "--json").stdout)
    assert summary["runs"] == ["fold1-seed0", "fold2-seed0", "fold1-seed1", "fold2-seed1"]
    values = [json.loads((tmp_path / "out" / run / "scores.json").read_text())["miou"] for run in summary["runs"]]
    [row] = [score for score in summary["scores"] if score["metric"] == "miou"]
    assert (row["mean"], row["deviation"]) == pytest.approx(
        (statistics.mean(values), statistics.stdev(values)), abs=1e-4
    )
    assert cli("train", "lmffnet", data, "--out", tmp_path / "out", *options).exit_code == 2


def test_two_processes_train_one_model_on_different_batches(data, python, tmp_path):
    (tmp_path / "both.py").write_text(f"""
import os, pathlib, agrizoo
from agrizoo.training.loop import Loop
step, seen = Loop.step, []
def watch(loop, objective, batch, rate):
    loss = step(loop, objective, batch, rate)
    seen.append(f"{{batch[0].sum()}} {{sum(weight.sum() for weight in loop.model.parameters())}}")
    return loss
Loop.step = watch
sha256 = agrizoo.train("reslmffnet", {str(data)!r}, "run", epochs=1, **{OPTIONS}).spec.sha256
pathlib.Path("rank" + os.environ["RANK"]).write_text(" ".join([*seen, sha256]))
""")
    launch = [
        "--nproc-per-node",
        2,
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    python("-m", "torch.distributed.run", *launch, "both.py", env={"GLOO_SOCKET_IFNAME": "lo"})
    first, second = ((tmp_path / f"rank{rank}").read_text().split() for rank in (0, 1))
    assert first[1::2] == second[1::2] and not set(first[:-1:2]) & set(second[:-1:2])
    spec = agrizoo.create_model(tmp_path / "run").spec
    assert first[-1] == second[-1] == spec.sha256
    assert spec.training["recipe"]["steps"] == 4  # six 64 x 72 images, in eight 32 px crops a step
