"""Boxes and points become a small disc on each plant."""

import json
from pathlib import Path

import numpy as np
import pytest
from label_files import HEIGHT, WIDTH, YOLO, coco, read, write
from planted import discs
from scipy import ndimage

import agrizoo
from agrizoo.errors import DatasetError
from agrizoo.evaluation.counts import CountErrors

CENTRES = [(15, 12), (25, 12), (50, 45)]
"""The x and y of three plants that are 16 px wide. The first two overlap."""
SIZE = np.array([WIDTH, HEIGHT])
YOLO_BOXES = "".join(f"0 {x / WIDTH} {y / HEIGHT} {16 / WIDTH} {16 / HEIGHT}\n" for x, y in CENTRES)


def labelme(kind, offsets):
    shapes = [{"label": "maize", "shape_type": kind, "points": np.add(each, offsets).tolist()} for each in CENTRES]
    return {"a.json": {"shapes": shapes}}


def label_studio(x, y):
    left, top, width, height = (100 * np.array([x - 8, y - 8, 16, 16]) / [*SIZE, *SIZE]).tolist()
    value = {"x": left, "y": top, "width": width, "height": height, "rectanglelabels": ["maize"]}
    return {"original_width": WIDTH, "original_height": HEIGHT, "type": "rectanglelabels", "value": value}


BOXES = {
    "yolo": {"a.txt": YOLO_BOXES, "classes.txt": "maize"},
    "coco": {
        "labels.json": coco()
        | {
            "annotations": [{"image_id": 7, "category_id": 1, "bbox": [x - 8, y - 8, 16, 16]} for x, y in CENTRES],
            "categories": [{"id": 1, "name": "maize"}],
        }
    },
    "cvat": {
        "annotations.xml": f'<annotations><image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(f'<box label="maize" xtl="{x - 8}" ytl="{y - 8}" xbr="{x + 8}" ybr="{y + 8}"/>' for x, y in CENTRES)
        + "</image></annotations>"
    },
    "label studio": {
        "tasks.json": [{"data": {"image": "a.jpg"}, "annotations": [{"result": [label_studio(*c) for c in CENTRES]}]}]
    },
}
OTHERS = {"points": labelme("point", [(0, 0)]), "rectangles": labelme("rectangle", [(-8, -8), (8, 8)])}


def found_centres(mask):
    patches, count = ndimage.label(mask == 1, np.ones((3, 3)))
    return sorted((x + 0.5, y + 0.5) for y, x in ndimage.center_of_mass(mask, patches, range(1, count + 1)))


@pytest.mark.parametrize("kind", BOXES | OTHERS)
def test_each_plant_gets_a_disc_of_its_own_and_the_rest_is_background(tmp_path, kind):
    classes, [mask] = read(write(tmp_path, {"a.jpg": None} | (BOXES | OTHERS)[kind]), count=kind in OTHERS)
    assert classes == ("background", "maize_centre")
    assert np.allclose(found_centres(mask), CENTRES, atol=0.2)
    assert (mask == 0).mean() > 0.9


def test_boxes_among_outlines_are_refused_unless_counting_is_asked_for(tmp_path):
    data = write(tmp_path, {"a.jpg": None, "a.txt": YOLO_BOXES + YOLO, "classes.txt": "leaf\nlesion"})
    with pytest.raises(DatasetError, match=r"a\.txt: it has a box.*--count"):
        read(data)
    assert read(data, count=True)[0] == ("background", "leaf_centre", "lesion_centre")


def test_masks_cannot_be_labels_for_counting(tmp_path, write_set):
    with pytest.raises(DatasetError, match="a box, a point or an outline"):
        agrizoo.train("scoutnet", write_set(tmp_path / "set", {"train": 1}), tmp_path / "run", count=True)


def test_the_count_error_adds_up_each_images_error():
    errors, places = (
        CountErrors(("background", "maize_centre", "bean_centre")),
        [(15, 12), (45, 20), (22, 45), (50, 50)],
    )
    for true, found in ((4, 3), (1, 2)):
        errors.add(Path("a.jpg"), discs((64, 64), places[:true], 4), discs((64, 64), places[:found], 4))
    assert errors.scores() == {"maize_centre": 2 / 5, "bean_centre": None}


def test_a_model_that_was_trained_on_points_is_scored_on_them(tmp_path, cli):
    files = {"a.jpg": None} | OTHERS["points"]
    write(tmp_path / "set/train", files)
    write(tmp_path / "set/val", files | {"a.jpg": np.full((HEIGHT, WIDTH, 3), 50, np.uint8)})
    (tmp_path / "small.json").write_text(json.dumps({"crop": 32, "batch_size": 2, "steps": 1}))
    done = cli(
        "train", "scoutnet", tmp_path / "set", "--count", "--recipe", tmp_path / "small.json", "--out", tmp_path / "run"
    )
    assert done.exit_code == 0, done.stderr
    assert "count_error maize_centre" in done.stdout
    assert "count error" in cli("eval", tmp_path / "run", tmp_path / "set", "--engine", "torch").stdout
