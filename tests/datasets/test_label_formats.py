"""Every label format gives the same mask for the same image."""

import numpy as np
import pytest
from label_files import BOX, CLASSES, COLOURS, HEIGHT, TRUTH, WIDTH, YOLO, as_png, coco, labelme, read, runs, write

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.splits import Fold, split_train_val
from agrizoo.errors import DatasetError

BITMAP = {"points": [[20, 10], [29, 15]], "shape_type": "mask", "mask": as_png(np.ones((6, 10), np.uint8))}
PAIR = {"images/a.jpg": None, "masks/a.png": COLOURS[TRUTH]}
FORMATS = {
    "coco": {"images/a.jpg": None, "result.json": coco("C:\\upload\\a.jpg")},
    "coco run lengths": {"a.jpg": None, "labels.json": coco(lesion=runs(TRUTH == 2))},
    "coco's own layout": {
        "annotations/instances_val2017.json": coco(),
        "annotations/captions_val2017.json": coco(),
        "train2017/a.jpg": np.zeros((9, 9), np.uint8),
        "val2017/a.jpg": None,
    },
    "roboflow coco": {
        "valid/a.jpg": None,
        "valid/_annotations.coco.json": coco(categories=[{"id": 0, "name": "coffee", "supercategory": "none"}])
        | {
            "categories": [{"id": 0, "name": "coffee", "supercategory": "none"}]
            + [each | {"supercategory": "coffee"} for each in coco()["categories"]]
        },
        "README.roboflow.txt": "Exported",
    },
    "roboflow yolo": {"valid/images/a.jpg": None, "valid/labels/a.txt": YOLO, "data.yaml": "names: ['leaf', 'lesion']"},
    "ultralytics": {"images/val/a.jpg": None, "labels/val/a.txt": YOLO, "set.yaml": "names:\n  0: leaf\n  1: lesion"},
    "yolo beside its images": {"a.jpg": None, "a.txt": "\ufeff" + YOLO, "classes.txt": "leaf\nlesion\n"},
    "labelme": {"a.jpg": None, "a.json": labelme(BOX), "not yet labelled.jpg": None},
    "labelme bitmap": {"images/a.jpg": None, "annotations/a.json": labelme(BITMAP)},
    "roboflow masks": {
        "valid/a.jpg": None,
        "valid/a_mask.png": TRUTH,
        "valid/_classes.csv": "Pixel Value, Class\n0, background\n1, leaf\n2, lesion",
    },
    "colours in classes.txt": PAIR | {"classes.txt": "background 90,60,30\nleaf #00C800\nlesion 255 0 0"},
    "class_dict.csv": PAIR | {"class_dict.csv": "name,r,g,b\nbackground,90,60,30\nleaf, 0, 200, 0\nlesion,255,0,0"},
    "class_dict.csv from a spreadsheet": PAIR
    | {"class_dict.csv": 'R;G;B;Name;\n90;60;30;"background";\n0.0;200;0;leaf;\n255;0;0;lesion;\n;;;;'},
    "cvat": {
        "JPEGImages/a.jpg": None,
        "SegmentationClass/a.png": COLOURS[TRUTH],
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:90,60,30::\nleaf:0,200,0::\nlesion:255,0,0::",
    },
    "pascal voc colours": {
        "images/a.jpg": None,
        "masks/a.png": np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0]])[TRUTH],
        "classes.txt": "\n".join(CLASSES),
    },
    "shades": PAIR | {"masks/a.png": TRUTH * 100, "classes.txt": "background #000000\nleaf #646464\nlesion #c8c8c8"},
}


@pytest.mark.parametrize("label_format", FORMATS)
def test_each_format_gives_the_same_classes_and_mask(label_format, tmp_path):
    classes, [mask] = read(write(tmp_path, FORMATS[label_format]))
    assert classes == CLASSES and np.array_equal(mask, TRUTH)


@pytest.mark.parametrize("label_format", ["coco", "roboflow yolo", "labelme"])
def test_pixels_outside_the_shapes_get_the_models_background_class(label_format, tmp_path):
    classes, [mask] = read(write(tmp_path, FORMATS[label_format]), model_classes=("paper", "Lesion", "Leaf"))
    assert classes == ("paper", "Lesion", "Leaf") and np.array_equal(mask, np.uint8([0, 2, 1])[TRUTH])


def test_packed_run_lengths_are_read_as_pycocotools_wrote_them(tmp_path):
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[5:60, 3:6], expected[20:22, 4:9], expected[1:3, 70] = True, False, True
    labels = coco(lesion={"size": [HEIGHT, WIDTH], "counts": "U6g19hNIg07YOIg0SP4lNhSL"})
    _, [mask] = read(write(tmp_path, {"a.jpg": None, "labels.json": labels}) / "labels.json")
    assert np.array_equal(mask == 2, expected)


def test_two_colours_or_a_black_and_white_jpeg_need_no_list(tmp_path):
    plant = np.uint8(TRUTH > 0)
    for name, mask in (("a.png", np.uint8([[0, 0, 0], [9, 200, 30]])[plant]), ("a.jpg", 255 * plant)):
        classes, [found] = read(write(tmp_path / name, {"images/a.jpg": None, f"masks/{name}": mask}))
        assert classes == ("background", "foreground") and np.array_equal(found, plant)


def test_unnamed_colours_become_class_names_that_match_later(tmp_path):
    classes, [mask] = read(write(tmp_path, PAIR))
    assert [classes[value] for value in mask[(0, 5, 12), (0, 9, 22)]] == ["#5a3c1e", "#00c800", "#ff0000"]
    assert np.array_equal(read(tmp_path, model_classes=classes[::-1])[1][0], 2 - mask)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (PAIR | {"classes.txt": "a\nb\nc"}, r"a\.png: it is in colour.*#00c800.*classes\.txt"),
        (PAIR | {"classes.txt": "a #5a3c1e\nb #00c800"}, r"a\.png: .*#ff0000"),
        ({"a.jpg": None, "x.json": coco(lesion=[])}, r"x\.json: a box is not four numbers"),
        ({"a.jpg": None, "x.json": coco("../b.jpg")}, r"x\.json: its image \.\./b\.jpg is not under"),
        ({"a.jpg": None, "x.json": coco(width=99)}, r"x\.json: it was drawn at 99 x 64, but a\.jpg"),
        ({"a.jpg": None, "x.json": coco(lesion={"size": [64, 72], "counts": [1, 10**12]})}, "does not fit a.jpg"),
        ({"a.jpg": None, "x.json": '{"images": ['}, r"x\.json: it is not COCO JSON"),
        ({"a.jpg": None, "x.json": coco(), "y.json": coco()}, "which holds the labels"),
        ({"a.jpg": None, "x.json": coco(), "classes.txt": "soil\nleaf"}, r"x\.json: it has lesion"),
        ({"a.jpg": None, "a.txt": "0 32 32 8 8", "classes.txt": "leaf"}, r"a\.txt: its coordinates must be"),
        ({"a.jpg": None, "a.txt": YOLO, "classes.txt": "leaf"}, r"a\.txt: it has the class '1'"),
        ({"a.jpg": None, "a.txt": "0 1 1 50 1 50 50", "classes.txt": "leaf"}, r"a\.txt: .* from 0 to 1"),
        ({"a.jpg": None, "a.txt": YOLO}, "nothing names the classes"),
        ({"images/a.jpg": None, "labels/b.txt": YOLO}, r"b\.txt: it has no image"),
        ({"a.jpg": None, "a.json": labelme(BOX | {"shape_type": "cuboid"})}, r"a\.json: its cuboid 'lesion' cannot be"),
        (PAIR | {"class_dict.csv": "name,r,g,b\nsoil,about 9,0,0"}, r"class_dict\.csv: 'about 9'"),
        ({"a.jpg": None}, "holds no labels"),
    ],
)
def test_a_bad_or_ambiguous_label_gives_a_clear_error(files, message, tmp_path):
    with pytest.raises(DatasetError, match=message):
        read(write(tmp_path, files))


def test_folds_keep_classes_even_and_copies_together(tmp_path):
    names = [f"{kind}{n}_jpg.rf.{str(copy) * 32}.jpg" for kind in "ab" for n in range(6) for copy in range(2)]
    table = "filename, a, b\n" + "\n".join(f"{name}, {int(name[0] == 'a')}, {int(name[0] == 'b')}" for name in names)
    write(tmp_path, {f"train/{name}": "" for name in names} | {"train/_classes.csv": table})
    found, held = find_set(tmp_path, "classification"), []
    for train_val in [split_train_val(found), *(split_train_val(found, Fold(number, 3)) for number in (1, 2, 3))]:
        train, val = ({each.image.name[:2] for each in part} for part in (train_val.train, train_val.val))
        assert not train & val and len(train | val) == 12
        assert [each.label for each in train_val.val].count("a") == len(train_val.val) / 2
        held += val if "fold" in train_val.val_name else []
    assert len(held) == len(set(held)) == 12


@pytest.mark.parametrize("label_format", ["yolo beside its images", "roboflow masks"])
def test_the_background_of_a_dataset_is_the_models_first_class(label_format, tmp_path):
    assert read(write(tmp_path, FORMATS[label_format]), model_classes=("paper", "lesion", "leaf"))[0] == (
        "paper",
        "leaf",
        "lesion",
    )
