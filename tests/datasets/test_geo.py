"""A GeoTIFF that is labelled with polygons."""

import zipfile

import numpy as np
import pytest
from geodata import UTM, painted, write_polygons, write_raster

import agrizoo
from agrizoo.errors import DatasetError
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run

PLANTS = [(0, 0, 50, 70), (100, 90, 130, 200), (180, 150, 240, 240)]  # left, top, right and bottom, in pixels
TRUTH = np.zeros((240, 240), np.uint8)
for left, top, right, bottom in PLANTS:
    TRUTH[top:bottom, left:right] = 1


@pytest.fixture
def ortho(tmp_path):
    return write_raster(tmp_path / "data/ortho.tif", painted(TRUTH))


def write_labels(path, boxes=PLANTS, **options):
    return write_polygons(path, boxes, **options)


def score(data, **options):
    return agrizoo.evaluate("threshold.exg", data, engine="torch", **options)["confusion"]


PERFECT = [[(TRUTH == 0).sum(), 0], [0, TRUTH.sum()]]


@pytest.mark.parametrize(
    ("name", "crs", "fields"),
    [
        ("a.geojson", "EPSG:4326", {"class": ["plant"] * 3, "notes": ["a", "b", "c"]}),
        ("a.gpkg", "EPSG:3857", {"kind": ["Plant"] * 3}),
        ("a.shp", UTM, {"Class_ID": [1] * 3}),
        ("a.shp", "EPSG:3035", {"id": [1, 2, 3]}),
        ("a.kml", "EPSG:4326", {}),
    ],
)
def test_polygons_in_any_crs_fall_on_their_pixels(name, crs, fields, ortho, tmp_path):
    assert score(ortho, labels=write_labels(tmp_path / name, crs=crs, **fields)) == PERFECT


def test_polygons_are_found_beside_the_raster_or_in_a_zip(ortho, tmp_path):
    write_labels(ortho.with_suffix(".shp"))
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        for path in ortho.parent.iterdir():
            archive.write(path, f"labels/{path.name}")
    assert score(ortho) == score(ortho.parent) == score(ortho, labels=tmp_path / "labels.zip") == PERFECT


def test_only_the_labelled_area_is_scored(ortho, tmp_path):
    assert score(ortho, labels=write_labels(tmp_path / "a.gpkg", PLANTS[:2])) == [[130 * 200 - 6800, 0], [0, 6800]]
    samples = write_labels(tmp_path / "b.gpkg", [PLANTS[0], (200, 0, 240, 10)], label=["plant", "soil"])
    assert score(ortho, labels=samples) == [[400, 0], [0, 3500]]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.shp", {"declared": False}, "has no CRS"),
        ("a.geojson", {"declared": False, "crs": UTM}, "not in WGS 84"),
        ("a.gpkg", {"boxes": [(900, 900, 950, 950)]}, "none of its polygons lies on ortho.tif"),
        ("a.gpkg", {"plot": ["a", "b", "c"]}, "which attribute is the class"),
    ],
)
def test_ambiguous_polygons_give_a_clear_error(name, options, message, ortho, tmp_path):
    with pytest.raises(DatasetError, match=f"{name}: .*{message}"):
        score(ortho, labels=write_labels(tmp_path / name, **options))


def test_a_file_that_points_at_another_is_refused(ortho, tmp_path):
    layer = f"<OGRVRTLayer name='a'><SrcDataSource>{write_labels(tmp_path / 'a.gpkg')}</SrcDataSource></OGRVRTLayer>"
    (tmp_path / "b.geojson").write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    with pytest.raises(DatasetError, match="it is not GeoJSON"):
        score(ortho, labels=tmp_path / "b.geojson")


@pytest.mark.parametrize("as_mask", [False, True])
def test_whole_blocks_of_a_raster_are_held_out(as_mask, tmp_path):
    """Each pixel holds its own position. The top blocks are too dark to show the raster's value range by themselves."""
    rows, columns = np.indices(TRUTH.shape, np.uint16)
    raster = write_raster(tmp_path / "images/a.tif", np.dstack([256 * rows, columns + 1, columns]))
    if as_mask:
        write_raster(tmp_path / "masks/a.tif", TRUTH)
    data, labels = (tmp_path, None) if as_mask else (raster, write_labels(tmp_path / "a.gpkg"))
    run = prepare_run(
        agrizoo.create_model("enet"), data, tmp_path / "run", Options(labels=labels, recipe={"scale": [0.5, 2]})
    )
    dataset = run.dataset
    assert run.model.spec.ground_resolution_m == (0.025, 0.1)
    owner = np.zeros_like(TRUTH)
    for number, part in enumerate((dataset.train, dataset.val), 1):
        for image, mask in map(dataset.read, part):
            position = image.pixels[..., 0] // 256, image.pixels[..., 2]
            assert np.array_equal(mask, TRUTH[position]) and min(mask.shape) == 60
            owner[position] += number
    assert set(np.unique(owner)) == {1, 2} and 0.1 < (owner == 2).mean() < 0.2
