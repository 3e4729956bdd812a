import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image
from typer.testing import CliRunner

import agrizoo
from agrizoo.cli import app
from agrizoo.engines.convert import ConvertibleModel
from agrizoo.imagery.demo_field import draw_field

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The garbage collector would otherwise scan all of torch again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    gc.unfreeze()  # Triton reports frozen objects as leaks when the process exits.


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """All workers of a run share one conversion cache, so each saved model is converted once."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGRIZOO_CACHE", str(folder / "cache"))
        yield


@pytest.fixture(scope="session", autouse=True)
def _trace_each_architecture_once():
    """Tracing takes seconds and does not depend on the weights, so later conversions put their weights in the trace."""
    export, programs = torch.export.export, {}

    def export_once(module, inputs, **options):
        # A user's own network, and a threshold, can differ in ways that neither their layers nor their weights show.
        if not (isinstance(module, ConvertibleModel) and module.network.traces_exactly and module.network.head()):
            return export(module, inputs, **options)
        spec = module.network.spec
        key = repr((module, inputs[0].shape, spec.architecture, spec.arch_args, spec.bands, spec.neutral, spec.gain))
        if key not in programs:
            programs[key] = export(module, inputs, **options)
        for name, tensor in module.state_dict().items():
            programs[key].state_dict[name].data = tensor
        return programs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.export, "export", export_once)
        yield


@pytest.fixture(autouse=True)
def _clean_start(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("agrizoo.registry._custom", {})


@pytest.fixture(autouse=True)
def _skip_at_onnx_without_its_runtime(monkeypatch):
    """Where ONNX Runtime has no build, a test runs up to its first ONNX export."""
    if sys.version_info >= (3, 15):
        monkeypatch.setattr(
            "agrizoo.exporting.onnx_graphs.require_onnxruntime", lambda: pytest.skip("no onnxruntime on Python 3.15")
        )


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def field():
    """A drawn photo whose sides are not multiples of 8, and its true mask."""
    return draw_field(203, 251, seed=1)


@pytest.fixture(scope="session")
def predictor(_own_cache):
    return agrizoo.Predictor("reslmffnet.canopy", device="cpu")


@pytest.fixture(scope="session")
def eager():
    """The mask that a user gets from plain torch, by following the model card."""

    def run(model, pixels):
        values = (pixels / 255 - np.array(model.spec.mean)) / np.array(model.spec.std)
        with torch.no_grad():
            logits = model(torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None])[0]
        return (logits[0] > 0 if len(logits) == 1 else logits.argmax(0)).numpy()

    return run


@pytest.fixture
def cli():
    """Runs a command in this process. An exception that would show a traceback fails the test."""
    return lambda *args: CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter outside the checkout, and returns what it printed."""

    def run(*args, env=None):
        command = [sys.executable, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | (env or {}))
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def write_set():
    """Writes drawn fields as a labelled folder, and returns it."""

    def write(folder, splits, mask=Image.fromarray, classes="soil\nplant\n", size=(64, 72)):
        seeds = iter(range(100))
        for split, count in splits.items():
            for part in ("images", "masks"):
                (folder / split / part).mkdir(parents=True)
            for index in range(count):
                pixels, plants = (part[-size[0] :] for part in draw_field(size[0] + 50, size[1], next(seeds)))
                Image.fromarray(pixels).save(folder / split / "images" / f"{index}.png")
                mask(plants).save(folder / split / "masks" / f"{index}.png")
        if classes:
            (folder / "classes.txt").write_bytes(classes.encode())
        return folder

    return write
