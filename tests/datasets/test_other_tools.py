"""Labelled datasets as labelling tools and GIS programs leave them."""

import re

import numpy as np
import pytest
from affine import Affine
from geodata import grid, painted, write_raster
from label_files import (
    BOX,
    CLASSES,
    COLOURS,
    HEIGHT,
    LEAF,
    TRUTH,
    WIDTH,
    YOLO,
    coco,
    labelme,
    read,
    write,
)
from PIL import Image, ImageOps
from rasterio import warp

import agrizoo
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.splits import split_train_val
from agrizoo.errors import DatasetError

BRUSH = list(bytes.fromhex("00004800391bff0b8f00c4fffbdc0313ffef700c4fffbdc0313ffef700c4fffbdc0313fff36a7000"))
"""The lesion, as label-studio-sdk's encodes it."""
SIZE = {"original_height": HEIGHT, "original_width": WIDTH}
LEAF_REGION = {"points": (np.reshape(LEAF, (4, 2)) * 100 / [WIDTH, HEIGHT]).tolist(), "polygonlabels": ["leaf"]}
LESION_REGION = {"format": "rle", "rle": BRUSH, "brushlabels": ["lesion"]}
RESULTS = [SIZE | {"value": LESION_REGION}, SIZE | {"value": LEAF_REGION}, {"value": {"choices": ["sunny"]}}]
NAMES = "background\nleaf\nlesion"


def cvat(*images):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("leaf", "lesion"))
    shapes = '<polygon label="leaf" points="8,4;60,4;60,50;8,50"/><tag label="sunny"/>'
    shapes += f'<mask label="lesion" rle="1{", 10, 1" * 5}, 10" left="19" top="10" width="11" height="6"/>'
    listed = "".join(f'<image {each} width="{WIDTH}" height="{HEIGHT}">{shapes}</image>' for each in images)
    return f"<annotations><meta><job><labels>{labels}</labels></job></meta>{listed}</annotations>"


EXPORTS = {
    "cvat xml": {"images/a.jpg": None, "annotations.xml": cvat('name="a.jpg"')},
    "cvat camvid": {
        "default/a.jpg": None,
        "defaultannot/a.png": COLOURS[TRUTH],
        "label_colors.txt": "0 200 0 leaf\n255 0 0 lesion\n90 60 30 background",
    },
    "cvat with the background last": {
        "JPEGImages/a.jpg": None,
        "SegmentationClass/a.png": COLOURS[TRUTH],
        "ImageSets/Segmentation/default.txt": "a",
        "labelmap.txt": "leaf:0,200,0::\nlesion:255,0,0::\nbackground:90,60,30::",
    },
    "label studio json": {
        "my a.jpg": None,
        "b.jpg": None,
        "project.json": [
            {"data": {"image": "/data/upload/1/0a1b2c3d-my_a.jpg"}, "annotations": [{"result": RESULTS}]},
            {"data": {"image": "b.jpg"}, "annotations": [{"result": [], "was_cancelled": True}]},
        ],
    },
    "label studio json-min": {
        "images/a b.jpg": None,
        "project.json": [
            {"img": "/data/local-files/?d=x/a%20b.jpg", "tag": [SIZE | LEAF_REGION, SIZE | LESION_REGION]}
        ],
    },
    "label studio coco": {"images/a.jpg": None, "result.json": coco("../../media/upload/2/0a1b2c3d-a.jpg")},
    "label studio yolo": {
        "images/a.jpg": None,
        "labels/0a1b2c3d__a.txt": YOLO,
        "classes.txt": "leaf\nlesion",
        "notes.json": {"categories": [{"id": 0, "name": "leaf"}]},
    },
    "labelme2voc": {
        "JPEGImages/a.jpg": None,
        "SegmentationClass/a.npy": "",
        "SegmentationClassPNG/a.png": TRUTH,
        "class_names.txt": NAMES,
    },
    "shapes with the background last": {
        "a.jpg": None,
        "a.json": labelme(BOX),
        "classes.txt": "leaf\nlesion\nbackground",
    },
    "indices without a background": {"images/a.jpg": None, "masks/a.png": TRUTH, "classes.txt": "leaf\nlesion"},
    "numbered from 1": {"images/a.jpg": None, "masks/a.png": TRUTH, "classes.txt": "2: lesion\n1: leaf\n255: void"},
    "any values": {
        "images/a.jpg": None,
        "masks/a.png": np.uint8([0, 128, 255])[TRUTH],
        "classes.txt": "128 leaf\n255 lesion",
    },
    "values from 1 with the background last": {
        "images/a.jpg": None,
        "masks/a.png": np.uint8([3, 1, 2])[TRUTH],
        "classes.txt": "1 leaf\n2 lesion\n3 background",
    },
    "label studio json beside its masks": {
        "images/a.jpg": None,
        "masks/task-1-annotation-1-by-1-tag-leaf-0.png": TRUTH,
        "project.json": [{"data": {"image": "a.jpg"}, "annotations": [{"result": RESULTS}]}],
    },
    "colours without a background": {
        "images/a.jpg": None,
        "masks/a.png": (COLOURS * np.uint8([[0], [1], [1]]))[TRUTH],
        "classes.txt": "leaf #00c800\nlesion #ff0000",
    },
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("unpacked_into", ["", "download/task 1"])
def test_each_export_gives_the_same_classes_and_mask(export, unpacked_into, tmp_path):
    write(tmp_path / unpacked_into, EXPORTS[export])
    classes, [mask] = read(write(tmp_path, {"README.txt": ""}))
    assert classes == CLASSES and np.array_equal(mask, TRUTH)


def test_labelmes_exported_folders_are_matched_by_name(tmp_path):
    for folder, mask, names in (("a_json", TRUTH, "leaf\nlesion"), ("b_json", TRUTH // 2, "lesion")):
        files = {"img.png": None, "label_viz.png": None, "label.png": mask}
        write(tmp_path / folder, files | {"label_names.txt": f"_background_\n{names}"})
    classes, found = read(tmp_path)
    assert classes == CLASSES and np.array_equal(found, [TRUTH, TRUTH // 2 * 2])


def test_label_studios_masks_alone_are_refused(tmp_path):
    with pytest.raises(DatasetError, match="Export the project as JSON"):
        read(write(tmp_path, {"images/a.jpg": None, "masks/task-1-annotation-1-by-1-tag-leaf-0.png": TRUTH}))


def test_a_shape_that_cvat_has_in_front_covers_a_smaller_one(tmp_path):
    xml = cvat('name="a.jpg"').replace("<polygon ", '<polygon z_order="1" ')
    _, [mask] = read(write(tmp_path, {"a.jpg": None, "annotations.xml": xml}))
    assert np.array_equal(mask, TRUTH > 0)


def test_zero_is_unlabelled_if_the_list_and_the_masks_count_from_one(tmp_path):
    files = {"images/a.jpg": None, "masks/a.png": TRUTH, "classes.txt": "1 soil\n2 plant"}
    classes, [mask] = read(write(tmp_path, files))
    assert classes == ("soil", "plant") and np.array_equal(mask, np.uint8([255, 0, 1])[TRUTH])
    with pytest.raises(DatasetError, match="it holds 0, but the classes are numbered 1, 2"):
        read(write(tmp_path, {"masks/a.png": TRUTH // 2}))


def test_white_that_is_read_as_the_background_is_named(tmp_path, capsys):
    read(write(tmp_path, {"images/a.jpg": None, "masks/a.png": TRUTH // 2 * 255, "classes.txt": "plant\nsoil"}))
    assert "White in the masks is soil" in capsys.readouterr().err


def test_an_ellipse_is_turned_clockwise(tmp_path):
    shape = '<ellipse label="leaf" cx="30" cy="30" rx="20" ry="5" rotation="45"/>'
    xml = f'<annotations><image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">{shape}</image></annotations>'
    _, [mask] = read(write(tmp_path, {"a.jpg": None, "annotations.xml": xml}))
    assert mask[40, 40] and not mask[20, 40] and mask.sum() == pytest.approx(np.pi * 100, rel=0.03)


@pytest.mark.parametrize("values", [0 * TRUTH, np.uint8(TRUTH > 0)])
def test_gray_masks_are_matched_by_colour_before_their_index(values, tmp_path):
    listed = "plant:255,255,255::\nbackground:0,0,0::"
    files = {"images/a.jpg": None, "masks/a.png": 255 * values, "labelmap.txt": listed}
    classes, [mask] = read(write(tmp_path, files), model_classes=("soil", "plant"))
    assert classes == ("soil", "plant") and np.array_equal(mask, values)


def test_indices_keep_their_order_and_the_background_is_matched_by_its_name(tmp_path):
    files = {"images/a.jpg": None, "masks/a.png": np.uint8(TRUTH == 0), "classes.txt": "plant\nbackground"}
    classes, [mask] = read(write(tmp_path, files), model_classes=("soil", "plant"))
    assert classes == ("plant", "soil") and np.array_equal(mask, TRUTH == 0)


def test_a_listed_weed_that_nobody_drew_is_not_the_background(tmp_path):
    files = {"a.jpg": None, "a.json": labelme(BOX), "classes.txt": "weed\nleaf\nlesion"}
    classes, [mask] = read(write(tmp_path, files))
    assert classes[mask[0, 0]] == "background"


def members(root, task="segmentation"):
    splits = find_set(root, task).splits
    return {name: "".join(sorted(each.image.stem for each in listing())) for name, listing in splits.items()}


def masks(names, folder=""):
    return {f"{folder}{kind}/{name}.png": TRUTH for name in names for kind in ("images", "masks")}


def polygons(*names):
    return {f"images/{name}.png": TRUTH for name in names} | {f"labels/{name}.txt": YOLO for name in names}


NAMED = "\nnames: [leaf, lesion]"
AB_C = {"train": "ab", "val": "c"}
COCO_ABC = coco() | {"images": [{"id": 7, "file_name": f"{name}.png"} for name in "abc"]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            masks("abc")
            | {
                "images/d.png": TRUTH,
                "ImageSets/Segmentation/Train.txt": "a\nb",
                "ImageSets/Segmentation/Validation.txt": "c",
            },
            AB_C,
        ),
        (masks("abc") | {"ImageSets/trainval.txt": "a\nb\nc", "ImageSets/val.txt": "c"}, AB_C),
        (masks("abc") | {"val_list.txt": "C:\\set\\images\\c.png masks/c.png"}, AB_C),
        (masks("abc") | {"train.txt": "a\nb\nc", "val.txt": ""}, {"train": "abc"}),
        (
            polygons(*"abc") | {"x.txt": "data/images/c.png", "data.yaml": "path: /elsewhere\nval: [x.txt]" + NAMED},
            AB_C,
        ),
        (polygons("x/a", "x/b", "y/c") | {"data.yaml": "train: ../images/x\nval: ../images/y" + NAMED}, AB_C),
        (polygons(*"abc") | {"data.yaml": "train: images\nval: images" + NAMED}, {"train": "abc"}),
        (
            polygons("train/a")
            | {"images/val/.gitkeep": "", "data.yaml": "train: images/train\nval: images/val" + NAMED},
            {"train": "a"},
        ),
        ({f"{name}.png": TRUTH for name in "abc"} | {"x.json": COCO_ABC, "splits/val.txt": "c.png"}, AB_C),
        (
            {f"images/{name}.png": TRUTH for name in ("Train/a", "Train/b", "Validation/c")}
            | {
                "annotations.xml": cvat(
                    'name="a.png" subset="Train"', 'name="b.png" subset="Train"', 'name="c.png" subset="Validation"'
                )
            },
            AB_C,
        ),
        (masks("ab", "train/") | {"val/images/Thumbs.db": "", "val/masks/.gitkeep": ""}, {"train": "ab"}),
        (masks("ab") | {"val/images/.gitkeep": ""}, {"all": "ab"}),
        (
            {"train/a.jpg": None, "train/x.json": coco(), "valid/x.json": coco() | {"images": [], "annotations": []}},
            {"train": "a"},
        ),
    ],
)
def test_splits_follow_their_lists_and_an_empty_split_does_not_count(files, expected, tmp_path):
    assert members(write(tmp_path, files)) == expected


def test_a_classifiers_splits_may_be_lists_or_empty(tmp_path):
    files = {"rust/a.png": TRUTH, "healthy/b.png": TRUTH, "rust/c.png": TRUTH, "val/rust/.gitkeep": ""}
    assert members(write(tmp_path, files), "classification") == {"all": "abc"}
    assert members(write(tmp_path, {"val.txt": "rust/c.png 1"}), "classification") == AB_C


def test_images_without_a_class_are_not_a_class(tmp_path):
    files = {"rust/a.png": TRUTH, "healthy/b.png": TRUTH, "Unlabeled/c.png": TRUTH}
    assert members(write(tmp_path, files), "classification") == {"all": "ab"}


def test_a_list_that_names_a_missing_image_is_refused(tmp_path):
    with pytest.raises(DatasetError, match=r"val\.txt: its image z is not under"):
        members(write(tmp_path, masks("ab") | {"val.txt": "b\nz"}))


@pytest.mark.parametrize(
    ("empty", "kept", "message"), [("b", "ab", "1 of 2.*background"), ("bcd", "a", "3 of 4.*left out")]
)
@pytest.mark.parametrize("is_coco", [True, False])
def test_images_without_shapes_are_bare_unless_they_are_most(empty, kept, message, is_coco, tmp_path, capsys):
    labels = coco()
    labels["images"] += [{"id": name, "file_name": f"{name}.jpg"} for name in empty]
    files = {"x.json": labels} if is_coco else {"a.txt": YOLO, "classes.txt": "leaf\nlesion"}
    _, found = read(write(tmp_path, files | {f"{name}.jpg": None for name in f"a{empty}"}))
    assert len(found) == len(kept) and re.search(message, capsys.readouterr().err)


def save_turned(path, orientation, pixels):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize(("orientation", "suffix"), [(5, "png"), (6, "jpg"), (7, "png"), (8, "tif")])
@pytest.mark.parametrize("kind", ["stored mask", "upright mask", "labelme"])
def test_labels_drawn_before_a_photos_rotation_are_rotated_with_it(orientation, suffix, kind, tmp_path):
    """The second photo is upside down, so only the first can show what the tool did."""
    expected = []
    (tmp_path / "set").mkdir()
    for name, turn in (("a", orientation), ("b", 3)):
        expected.append(save_turned(tmp_path / "truth.png", turn, TRUTH))
        save_turned(tmp_path / f"set/{name}.{suffix}", turn, COLOURS[TRUTH])
        mask = {f"{name}_mask.png": TRUTH if kind == "stored mask" else expected[-1]}
        write(tmp_path / "set", {f"{name}.json": labelme(BOX)} if kind == "labelme" else mask)
    assert all(np.array_equal(*pair) for pair in zip(read(tmp_path / "set")[1], expected, strict=True))


PLANTS = np.uint8(np.random.default_rng(0).random((10, 12)) < 0.4).repeat(8, 0).repeat(8, 1)


def confusion(tmp_path, labels, **options):
    ortho = write_raster(tmp_path / "ortho.tif", painted(PLANTS))
    file = write_raster(tmp_path / "labels.tif", labels, **options)
    return agrizoo.evaluate("threshold.exg", ortho, labels=file, engine="torch")["confusion"]


def perfect(plants):
    return [[(plants == 0).sum(), 0], [0, plants.sum()]]


@pytest.mark.parametrize(
    ("labels", "change", "options", "scored"),
    [
        (np.roll(PLANTS, -8, 1), Affine.translation(8, 0), {}, PLANTS[:, 8:]),
        (255 * PLANTS[16:, :40], Affine.translation(0, 16), {"crs": None}, PLANTS[16:, :40]),
        (np.pad(PLANTS, 5, constant_values=1), Affine.translation(-5, -5), {}, PLANTS),
        (PLANTS[::4, ::4], Affine.scale(4), {"nodata": 0}, PLANTS),
        (np.uint8([[0, 0, 0], [9, 200, 30]])[PLANTS.repeat(2, 1)], Affine.scale(0.5, 1), {}, PLANTS),
        (PLANTS[::-1], Affine(1, 0, 0, 0, -1, 80), {}, PLANTS),
        (
            np.where(np.arange(96) < 40, 255 * PLANTS.astype(np.int16), -9999).astype(np.int16),
            Affine.identity(),
            {"nodata": -9999},
            PLANTS[:, :40],
        ),
    ],
)
def test_a_label_raster_is_read_where_it_lies(labels, change, options, scored, tmp_path):
    assert confusion(tmp_path, labels, transform=grid()["transform"] @ change, **options) == perfect(scored)


@pytest.mark.parametrize("options", [{}, {"crs": None}])
def test_a_label_raster_is_placed_on_an_image_that_has_coordinates_but_no_crs(options, tmp_path):
    ortho = write_raster(tmp_path / "ortho.tif", painted(PLANTS), crs=None)
    shifted = grid()["transform"] @ Affine.translation(8, 0)
    file = write_raster(tmp_path / "labels.tif", np.roll(PLANTS, -8, 1), transform=shifted, **options)
    _, [mask] = read(ortho, labels=file)
    assert np.array_equal(mask[:, 8:], PLANTS[:, 8:]) and (mask[:, :8] == 255).all()


def test_a_label_raster_may_have_another_crs(tmp_path):
    target = grid("EPSG:3857", 0.02, lon=8.68199, lat=47.44901)
    labels = np.full((500, 500), 255, np.uint8)
    source = {f"src_{key}": value for key, value in grid().items()}
    warp.reproject(PLANTS, labels, **source, dst_crs=target["crs"], dst_transform=target["transform"], dst_nodata=255)
    assert confusion(tmp_path, labels, **target) == perfect(PLANTS)


def test_a_label_raster_elsewhere_is_refused_and_a_small_one_is_split_by_itself(tmp_path):
    with pytest.raises(agrizoo.errors.AgrizooError, match=r"labels\.tif: it does not lie on"):
        confusion(tmp_path, PLANTS, **grid(lon=9))
    write_raster(tmp_path / "labels.tif", PLANTS[:40, :64])
    train_val = split_train_val(find_set(tmp_path / "ortho.tif", "segmentation", tmp_path / "labels.tif"))
    assert all(each.window[0].stop <= 40 and each.window[1].stop <= 64 for each in train_val.train + train_val.val)
