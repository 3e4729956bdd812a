"""The weights that we trained."""

import json
import shlex

import numpy as np
import pytest
import torch
from PIL import Image

import agrizoo
from agrizoo.bands import RGB
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.inference.domain import DomainCheck
from agrizoo.store.folder import BUNDLED, checksum
from agrizoo.store.names import resolve

OURS = [name for name in agrizoo.list_models(pretrained=True) if "imagenet" not in name and "threshold" not in name]


@pytest.mark.parametrize("name", OURS)
def test_the_card_is_whole_and_its_command_can_be_run_again(name, root):
    folder = resolve(name).folder
    spec = folder.spec
    assert spec.trained and spec.scores and all(vars(spec.about).values())
    assert checksum(folder.read_weights()) == spec.sha256
    for command in [] if folder.parts else [*spec.training.get("after", ()), spec.training["command"]]:
        files = [word for word in shlex.split(command) if word.endswith(".json")]
        assert files and all(json.loads((root / "model_cards/inputs" / file).read_text()) for file in files)


@pytest.mark.parametrize("name", [name for name in OURS if not name.startswith("lapsrn")])
def test_each_checked_tag_refuses_a_chessboard(name):
    squares = np.add.outer(np.arange(256) // 12, np.arange(256) // 12) % 2
    board = PreparedImage(np.uint8([(255, 0, 255), (0, 0, 0)])[squares], RGB, 255, None)
    assert DomainCheck(resolve(name).folder.spec.domain, name).is_unlike(board)


def test_they_fit_in_70_megabytes():
    assert sum(path.stat().st_size for path in BUNDLED.glob("*/model.safetensors")) < 70e6


@pytest.mark.parametrize("name", ["lmffnet", "enet", "dfanet", "fassdnet"])
def test_the_baselines_find_drawn_plants(name):
    pixels, plants = draw_field(320, 320, seed=1)
    mask = agrizoo.Predictor(name, engine="torch", check=False)(pixels).mask
    assert (mask & plants).sum() / (mask | plants).sum() > 0.6


@pytest.mark.parametrize("scale", [2, 4, 8])
def test_each_scale_has_its_weights_and_they_beat_bicubic(scale, tmp_path):
    Image.fromarray(draw_field(128, 128, seed=1)[0]).save(tmp_path / "a.png")
    scores = agrizoo.evaluate(agrizoo.lapsrn(pretrained=True, scale=scale), tmp_path, engine="torch")
    assert scores["psnr"] > scores["bicubic"]["psnr"] + 0.2


@torch.no_grad()
def test_lap_fehrnet_is_its_two_parts_and_saves_as_one(tmp_path):
    whole, enlarge, classify = map(
        agrizoo.create_model, ["lap_fehrnet.rice_diseases", "lapsrn.x8", "fehrnet.rice_diseases"]
    )
    image = torch.rand(1, 3, 8, 8)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (classify.spec.mean, classify.spec.std))
    np.testing.assert_allclose(whole(image), classify((enlarge(image) - mean) / std), atol=1e-4)
    assert resolve(agrizoo.save_model(whole, tmp_path)).folder.spec == whole.spec
