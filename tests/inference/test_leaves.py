import copy
from types import SimpleNamespace

import numpy as np
import pytest
from geodata import table
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import agrizoo
from agrizoo.errors import UnlikeTrainingDataError

COLOURS = np.uint8([(230, 230, 230), (40, 140, 40), (140, 80, 20)])


class ByColour:
    """An engine that, like the real model, sees a lesion only if a leaf fills much of its input."""

    streams = 1

    def __call__(self, batch, throughput):
        red, green = np.moveaxis(batch[..., :2] / (255 if batch.dtype == np.uint8 else 1), 3, 0)
        leaf = green < 0.7
        return np.uint8(leaf) + (leaf & (red > green) & (leaf.mean() > 0.3))


@pytest.fixture(scope="module")
def by_colour():
    predictor = agrizoo.Predictor("scoutnet.coffee_lesions", engine="torch", check=False)
    predictor.engine = ByColour()
    return predictor


def sheet(*leaves):
    """Return a photo of oval leaves, each at (x, y) with a square lesion of a given side, and their severities."""
    mask, severities = Image.new("L", (700, 400)), []
    for x, y, side in leaves:
        ImageDraw.Draw(mask).ellipse((x - 70, y - 30, x + 70, y + 30), 1)
        mask.paste(2, (x, y - 10, x + side, y - 10 + side))
        severities.append(side**2 / (np.pi * 70.5 * 30.5))
    ImageDraw.Draw(mask).rectangle((690, 390, 695, 395), 1)  # a crumb
    return COLOURS[np.array(mask)], severities


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(-12, 12), st.integers(0, 30)), min_size=2, max_size=8))
def test_each_leaf_is_measured_at_its_own_scale_in_reading_order(by_colour, leaves):
    placed = [(90 + 150 * (n % 4), 60 + 100 * (n // 4) + shift, side) for n, (shift, side) in enumerate(leaves)]
    photo, severities = sheet(*placed)
    result = by_colour(photo)
    assert np.allclose([leaf[:2] for leaf in result.leaves], [leaf[:2] for leaf in placed], atol=2)
    assert [leaf.severity["lesion"] for leaf in result.leaves] == pytest.approx(severities, abs=0.005)
    assert sum(leaf.pixels for leaf in result.leaves) == pytest.approx(np.count_nonzero(result.mask), abs=50)
    assert result.severity["lesion"] == pytest.approx(np.mean(severities), abs=0.005)


def test_the_tables_and_the_report_have_each_leaf_also_when_the_photo_is_skipped(by_colour, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    photo, severities = sheet((100, 100, 20), (400, 90, 0), (100, 300, 30))
    for name, pixels in {"a": photo, "b": photo[60:140, 20:180], "c": photo[150:250]}.items():
        Image.fromarray(pixels).save(tmp_path / f"in/{name}.png")
    for _ in range(2):
        rows = agrizoo.predict(by_colour, tmp_path / "in", tmp_path / "out")
        leaves = table(tmp_path / "out/leaves.csv")
        assert [row["leaves"] for row in rows] == [3, 1, 0] and list(rows[0]) == list(rows[2])
        assert [row["file"][-5] + row["leaf"] for row in leaves] == ["a1", "a2", "a3", "b1", "c"]
        found = [float(row["lesion_percent_of_leaf"]) / 100 for row in leaves[:4]]
        assert found == pytest.approx([*severities, severities[0]], abs=0.005)
    assert "Skipping 3" in capsys.readouterr().err and "<h2>Leaves" in (tmp_path / "out/report.html").read_text()
    number = np.array(Image.open(tmp_path / "out/a.overlay.jpg"))[80:100, 390:410]
    assert number.min(2).max() > 200 and number.max(2).min() < 50


def test_the_input_check_judges_a_photo_by_its_leaves(by_colour):
    def distance(image):
        return 2 if (image.pixels[..., 1] < 180).mean() < needed else 0.5

    predictor, (photo, _) = copy.copy(by_colour), sheet((100, 100, 20), (400, 90, 0))
    predictor.check = SimpleNamespace(
        distance=distance, is_unlike=lambda image: distance(image) > 1, refusal=UnlikeTrainingDataError
    )
    needed = 0.3
    assert len(predictor(photo).leaves) == 2
    with pytest.raises(UnlikeTrainingDataError):
        predictor(photo[:, :300])
    needed = 0.9
    with pytest.raises(UnlikeTrainingDataError):
        predictor(photo)
