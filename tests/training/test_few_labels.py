"""Training from few labels. A tiny random ViT stands in for DINOv2."""

import json
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import safetensors.torch
import shapely
import timm
import torch
from geodata import grid, read_polygons, table, write_polygons, write_raster
from PIL import Image
from scipy import ndimage

import agrizoo
from agrizoo import registry
from agrizoo.errors import DatasetError, HubError, UsageError, WeightsError
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.vectors import Features, transformed, write_layer
from agrizoo.store.folder import checksum
from agrizoo.training.few_labels import distil
from agrizoo.training.few_labels.ridge import fit_ridge
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run

TINY_VIT = {"embed_dim": 16, "depth": 4, "num_heads": 2, "init_values": 0.1}
QUICK = {"base": "few_labels", "steps": 1, "batch_size": 4, "crop": 32, "precision": "float32"}
CLASSES = ("background", "crop", "weed")


@pytest.fixture(autouse=True)
def vit(monkeypatch, tmp_path_factory):
    """timm's own network, whose weights the Hub now serves."""
    model = timm.create_model("vit_small_patch14_reg4_dinov2", dynamic_img_size=True, **TINY_VIT).eval()
    file = tmp_path_factory.mktemp("hub") / "model.safetensors"
    safetensors.torch.save_file(model.state_dict(), file)
    arch, _ = registry.find("dinov2")
    backbone = arch.hub_backbone._replace(sha256=checksum(file.read_bytes()))
    monkeypatch.setitem(registry._BUILT_IN, "dinov2", replace(arch, hub_backbone=backbone))
    monkeypatch.setattr("agrizoo.models.classification.dinov2.DinoV2.options", TINY_VIT)
    monkeypatch.setattr("agrizoo.store.hub.Repository.download", lambda *_, **__: file)
    return model


@pytest.fixture(scope="module")
def weedy():
    """A drawn field in which the plants of every other band of columns are bluer, and its true mask."""
    pixels, plants = draw_field(330, 320, seed=2)
    truth = plants * np.uint8(1 + np.arange(320) // 80 % 2)
    pixels[truth == 2] = pixels[truth == 2] * (0.5, 0.8, 1.0)
    return pixels, truth


def clicks(truth, count, labels=(1, 2)):
    """Return the class, column and row of points well inside the plants, which do not touch each other."""
    found = []
    for label in labels:
        inside = np.argwhere(ndimage.binary_erosion(truth == label, iterations=2)[::7, ::7]) * 7
        found += [(label, x + 0.5, y + 0.5) for y, x in np.random.default_rng(0).permutation(inside)[:count].tolist()]
    return found


def write_clicks(path, points):
    shapes = [shapely.Point(x, y) for _, x, y in points]
    return write_polygons(path, shapes, **{"class": [CLASSES[label] for label, _, _ in points]})


def prepared(data, out, name="scoutnet", **options):
    return prepare_run(name, data, out, Options(**options))


def taught(run, monkeypatch):
    """Return the patches, with their labels, that the student of a run would learn from."""

    def stop(student_run):
        raise StopIteration(student_run.dataset)

    monkeypatch.setattr(distil, "fit_by_gradient_descent", stop)
    with pytest.raises(StopIteration) as stopped:
        distil.fit_student(run)
    return [stopped.value.value.read(example) for example in stopped.value.value.train]


@pytest.mark.parametrize("size", [(224, 224), (14, 70), (560, 42)])
@torch.no_grad()
def test_dinov2_has_the_tokens_of_timms(size, vit):
    image = torch.randn(2, 3, *size)
    class_token, patches = agrizoo.create_model("dinov2", pretrained=True, num_classes=2).tokens(image)[-1]
    expected = vit.forward_features(image)
    torch.testing.assert_close((class_token, patches.flatten(1, 2)), (expected[:, 0], expected[:, 5:]))


def test_dinov2_without_a_head_does_not_predict():
    with pytest.raises(WeightsError, match=r"Train it.*dinov2\.lvd142m"):
        agrizoo.Predictor("dinov2")


@pytest.mark.parametrize("count", [5, 40])
def test_ridge_is_penalised_least_squares_on_standardised_features(count):
    features, labels, weights = 3 * torch.randn(count, 12) + 5, torch.arange(count) % 3, torch.rand(count) + 0.1
    root = np.sqrt((weights / weights.sum()).numpy())[:, None]
    design = np.hstack([features / (features.std(0, correction=0) + 1e-3), np.ones((count, 1))])
    system = np.vstack([root * design, np.sqrt(0.3) * np.eye(12, 13)])
    solution = np.linalg.lstsq(system, np.vstack([root * np.eye(3)[labels], np.zeros((12, 3))]))[0]
    np.testing.assert_allclose(fit_ridge(features, labels, 3, 0.3, weights)(features), design @ solution, atol=1e-4)


def write_photos(folder, count):
    rng = np.random.default_rng(count)
    for name, colour in {"green": (60, 140, 60), "rusty": (150, 100, 40)}.items():
        (folder / name).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(np.uint8(colour + rng.integers(-40, 40, (30, 40, 3)))).save(folder / name / f"{index}.png")
    return folder


def test_a_classifier_learns_from_every_photo_and_is_scored_on_held_out_ones(cli, vit, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.training.few_labels.head.MIN_IMAGES_TO_CHOOSE", 8)
    write_photos(tmp_path / "data/train", 4)
    new = write_photos(tmp_path / "data/unlabelled", 1)
    done = cli("train", "dinov2", tmp_path / "data", "--out", tmp_path / "run")
    assert "recipe few_labels" in done.stderr and "8 images, each held out in one of 5 folds" in done.stdout
    assert json.loads((tmp_path / "run/scores.json").read_text())["confusion"] == [[4, 0], [0, 4]]
    model = agrizoo.create_model(tmp_path / "run")
    assert torch.equal(model.body.blocks[0].attn.qkv.weight, vit.blocks[0].attn.qkv.weight.half().float())
    assert "8 images" in model.spec.about.trained_on and "Meta AI" in model.spec.about.credit
    result = agrizoo.Predictor(model, engine="torch")(new / "rusty/0.png")
    assert result.label == "rusty" and 0.7 < result.scores["rusty"] < 0.999
    assert sorted(row["guess"] for row in table(tmp_path / "run/mark_next.csv")) == ["green", "rusty"]


@pytest.mark.parametrize(("limit", "side"), [(4, 224), (3, 168)])
def test_many_photos_are_seen_smaller_unless_the_recipe_gives_a_size(limit, side, tmp_path, monkeypatch):
    monkeypatch.setattr("agrizoo.training.method.MANY_PHOTOS", limit)
    data, recipe = write_photos(tmp_path / "data", 2), {"base": "few_labels", "crop": 56}
    assert prepared(data, tmp_path / "run", "dinov2").model.spec.input_size == side
    assert prepared(data, tmp_path / "run", "dinov2", recipe=recipe).model.spec.input_size == 56


def test_two_photos_of_a_class_are_too_few_to_score_and_options_override_the_head(cli, tmp_path):
    data = write_photos(tmp_path / "data", 2)
    done = cli("train", "dinov2", data, "--out", tmp_path / "run")
    assert "too few labels to score" in done.stdout and agrizoo.create_model(tmp_path / "run").spec.scores == ()
    assert prepared(data, tmp_path / "again", "dinov2", recipe=tmp_path / "run/recipe.json").recipe.few_labels
    for options in ({"recipe": "ours"}, {"epochs": 1}, {"scratch": True}):
        assert not prepared(data, tmp_path / "other", "dinov2", **options).recipe.few_labels
    with pytest.raises(UsageError, match="Leave out --epochs"):
        prepared(data, tmp_path / "other", "dinov2", recipe="few_labels", epochs=1)


def test_points_on_a_raster_give_a_model_a_score_and_places_to_mark(weedy, tmp_path):
    pixels, truth = weedy
    points = clicks(truth, 50)
    raster, marks = write_raster(tmp_path / "ortho.tif", pixels), write_clicks(tmp_path / "marks.gpkg", points)
    recipe = QUICK | {"steps": 50, "crop": 48, "light": 0}
    model = agrizoo.train("scoutnet", raster, tmp_path / "run", labels=marks, recipe=recipe)
    assert model.spec.classes == CLASSES and "DINOv2" in model.spec.about.credit
    mask = agrizoo.Predictor(model, engine="torch")(raster).mask
    assert all(((mask == k) & (truth == k)).sum() / ((mask == k) | (truth == k)).sum() > 0.55 for k in range(3))
    scores = json.loads((tmp_path / "run/scores.json").read_text())
    assert scores["split"] == "20 held-out marks" and scores["accuracy"] >= 0.8

    assert pyogrio.read_info(tmp_path / "run/mark_next.gpkg")["geometry_type"] == "Point"
    places, attributes, _ = read_polygons(tmp_path / "run/mark_next.gpkg")
    columns, rows = ~grid()["transform"] @ tuple(shapely.get_coordinates(places).T)
    listed = [(int(row["column"]) + 0.5, int(row["row"]) + 0.5) for row in table(tmp_path / "run/mark_next.csv")]
    np.testing.assert_allclose(np.column_stack([columns, rows]), listed, atol=1e-3)
    classes_meet = ndimage.maximum_filter(mask, 7) != ndimage.minimum_filter(mask, 7)
    assert classes_meet[rows.astype(int), columns.astype(int)].mean() >= 0.8
    assert len(places) == 20 and list(attributes["doubt"]) == sorted(attributes["doubt"], reverse=True)
    assert min(np.hypot(columns - x, rows - y).min() for _, x, y in points) > 5


def test_points_and_lines_in_two_layers_are_both_marks(weedy, tmp_path):
    raster, marks = write_raster(tmp_path / "ortho.tif", weedy[0]), tmp_path / "marks.gpkg"
    layers = {"crop": shapely.Point(20, 20), "weed": shapely.LineString([(90, 40), (120, 40)])}
    for name, shape in layers.items():
        on_map = transformed(np.array([shape]), grid()["transform"])
        write_layer(marks, Features(marks, on_map, {"class": [name]}, str(grid()["crs"])), shape.geom_type, layer=name)
    dataset = prepared(raster, tmp_path / "run", labels=marks).dataset
    assert dataset.read(dataset.train[0])[1][[20, 40, 60], [20, 105, 105]].tolist() == [1, 2, 255]


def test_held_out_marks_do_not_reach_the_teacher(weedy, tmp_path, monkeypatch):
    points = clicks(weedy[1], 50)
    raster, marks = write_raster(tmp_path / "ortho.tif", weedy[0]), write_clicks(tmp_path / "marks.gpkg", points)
    patches, teacher = [], distil.MarkTeacher
    monkeypatch.setattr(distil, "MarkTeacher", lambda maps, *rest: patches.extend(maps) or teacher(maps, *rest))
    run = prepared(raster, tmp_path / "run", labels=marks)
    taught(run, monkeypatch)
    drawn = sum(np.count_nonzero(run.dataset.read(block)[1] != 255) for block in run.dataset.train)
    assert sum(np.count_nonzero(patch.marks != 255) for patch in patches) == pytest.approx(0.8 * drawn, rel=0.04)


def test_loose_outlines_of_some_plants_are_samples_and_get_their_edges(weedy, tmp_path, monkeypatch):
    pixels, truth = weedy
    boxes = [(0, 0, 78, 130), (242, 190, 320, 330)]
    marks = write_polygons(tmp_path / "marks.gpkg", boxes, label=["crop", "weed"])
    run = prepared(write_raster(tmp_path / "ortho.tif", pixels), tmp_path / "run", labels=marks)
    assert run.recipe.few_labels and not run.dataset.val
    shares = np.bincount(np.concatenate([mask.ravel() for _, mask in taught(run, monkeypatch)])) / truth.size
    assert shares[0] == pytest.approx((truth == 0).mean(), abs=0.06)  # The soil in the boxes is 0.14 of the field.
    assert shares[1:].min() > 0.07


def test_one_kind_of_plant_among_undrawn_ones_needs_the_users_word(weedy, cli, tmp_path):
    raster, out = write_raster(tmp_path / "ortho.tif", weedy[0]), tmp_path / "run"
    some = write_polygons(tmp_path / "some.gpkg", [(0, 0, 78, 130), (242, 190, 320, 330)], label=["weed"] * 2)
    done = cli("train", "scoutnet", raster, "--labels", some, "--out", out)
    assert done.exit_code == 2 and "--undrawn background" in done.stderr and not out.exists()
    for undrawn, default in (("background", 0), ("unknown", 255)):
        assert prepared(raster, out, labels=some, undrawn=undrawn).dataset.labels.default_class == default
    every = write_polygons(tmp_path / "every.gpkg", [(0, 0, 320, 140), (0, 180, 320, 330)], label=["weed"] * 2)
    assert prepared(raster, out, labels=every).dataset.labels.default_class == 0
    with pytest.raises(DatasetError, match="only weed is marked"):
        prepared(raster, out, labels=write_clicks(tmp_path / "points.gpkg", clicks(weedy[1], 3, [2])))
    with pytest.raises(UsageError, match="Did you mean 'unknown'"):
        prepared(raster, out, labels=some, undrawn="unkown")


def test_labelme_marks_train_without_the_hub_and_the_run_says_so(weedy, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise HubError("The Hub cannot be reached.")

    monkeypatch.setattr("agrizoo.store.hub.Repository.download", offline)
    (data := tmp_path / "photos").mkdir()
    for name in ("marked.png", "other.png"):
        Image.fromarray(weedy[0][:128, :160]).save(data / name)
    points = clicks(weedy[1][:128, :160], 4)
    shapes = [{"label": CLASSES[label], "points": [[x, y]], "shape_type": "point"} for label, x, y in points]
    (data / "marked.json").write_text(json.dumps({"shapes": shapes}))
    spec = agrizoo.train("scoutnet", data, tmp_path / "run", recipe=QUICK).spec
    warnings = " ".join(spec.training["warnings"])
    assert "DINOv2 could not be downloaded" in warnings and "too few labels to score" in warnings
    assert spec.scores == () and "DINOv2" not in spec.about.credit
    assert {row["file"] for row in table(tmp_path / "run/mark_next.csv")} == {"marked.png", "other.png"}
    assert Image.open(tmp_path / "run/mark_next.jpg").width == 1280


def test_sparse_masks_of_plants_alone_get_a_class_for_the_ground(weedy, tmp_path):
    pixels, truth = weedy
    for part, array in (("images", pixels), ("masks", truth - np.uint8(1))):  # The soil wraps round to 255.
        (tmp_path / "data" / part).mkdir(parents=True)
        Image.fromarray(array).save(tmp_path / "data" / part / "a.png")
    (tmp_path / "data/classes.txt").write_text("Zea\nAmaranthus")
    run = prepared(tmp_path / "data", tmp_path / "run", recipe="ours")
    assert run.dataset.classes == ("background", "Zea", "Amaranthus") and run.recipe.few_labels
    assert np.array_equal(run.dataset.read(run.dataset.train[0])[1], np.where(truth, truth, 255))


@pytest.mark.parametrize(
    ("images", "options", "few_labels", "scored"),
    [(3, {}, True, 0), (7, {}, True, 2), (11, {}, False, 2), (3, {"recipe": "ours"}, False, 1)],
)
def test_the_number_of_labelled_images_chooses_the_recipe(images, options, few_labels, scored, write_set, tmp_path):
    run = prepared(write_set(tmp_path / "data", {"": images}, size=(32, 32)), tmp_path / "run", **options)
    assert (run.recipe.few_labels, len(run.dataset.val)) == (few_labels, scored)


def test_scored_photos_never_serve_as_unlabelled_ones(tmp_path):
    shapes = [{"label": name, "points": [[5, 5], [20, 9]], "shape_type": "linestrip"} for name in ("crop", "weed")]
    shapes[1]["points"] = [[5, 20], [20, 25]]
    for name in ("train/a", "train/b", "val/c", "val/d", "unlabelled/e"):
        (path := tmp_path / f"data/{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 32), (ord(name[-1]), 0, 0)).save(path)
        if name[-1] in "ac":
            path.with_suffix(".json").write_text(json.dumps({"shapes": shapes}))
    run = prepared(tmp_path / "data", tmp_path / "run")
    assert sorted(example.image.stem for example in run.unlabelled) == ["b", "e"]
    rows, columns = np.indices((32, 32)) + 0.5
    distance = shapely.distance(shapely.points(columns, rows), shapely.LineString(shapes[0]["points"]))
    mask = run.dataset.read(run.dataset.train[0])[1]
    assert (mask[distance < 1.9] == 1).all() and (mask[distance > 2] != 1).all() and (mask != 0).all()
