"""Groups stay on one side of a split, and a split file gives the same split again."""

from pathlib import Path

import pytest
from geodata import write_polygons, write_raster
from hypothesis import given
from hypothesis import strategies as st

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import Example, LabelledSet
from agrizoo.datasets.groups import read_groups
from agrizoo.datasets.split_files import example_name, split_text, with_split_file
from agrizoo.datasets.splits import Fold, split_train_val
from agrizoo.errors import AgrizooError


def listed(**splits):
    """Return a classification set of files that need not exist. The class is the folder of each."""
    parts = {part: [Example(Path(name), Path(name).parent.name) for name in names] for part, names in splits.items()}
    return LabelledSet("set", {part: examples.copy for part, examples in parts.items()})


def plots(examples):
    return {example.image.name.split("_")[0] for example in examples}


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 7)), max_size=40), st.integers(2, 4))
def test_no_group_is_on_both_sides_and_the_folds_cover_everything(images, folds):
    images = [*images, *(("a", plot) for plot in range(4))]
    found = listed(train=[f"{label}/plot{plot}_{index}.jpg" for index, (label, plot) in enumerate(images)])
    group = read_groups(r"plot(\d)", Path())
    splits = [split_train_val(found, Fold(number, folds), group) for number in range(1, folds + 1)]
    for split in [split_train_val(found, None, group), *splits]:
        assert split.val and not plots(split.train) & plots(split.val)
        assert len(split.train) + len(split.val) == len(images)
    assert len({example for split in splits for example in split.val}) == sum(len(split.val) for split in splits)
    assert sum(len(split.val) for split in splits) == len(images)


@pytest.mark.parametrize(
    "table",
    [
        "file,group\nrust/é 1.jpg,north\nrust/2.jpg,south\n",
        "\ufeffDate;Group;File\r\n1;north;RUST\\e\u0301 1.JPG\r\n\r\n2;south;rust\\2.jpg\r\n",
        "photo\tplot\né 1\tnorth\n2\tsouth\nunused\twest\n",
        "C:\\photos\\rust\\é 1.jpg,north\n/home/me/rust/2.jpg,south",
    ],
)
def test_a_table_of_groups_is_read_as_people_save_it(table, tmp_path):
    (tmp_path / "groups.csv").write_bytes(table.encode())
    examples = [Example(tmp_path / "rust" / name) for name in ("é 1.jpg", "2.jpg")]
    assert list(read_groups(str(tmp_path / "groups.csv"), tmp_path)(examples).values()) == ["north", "south"]


def test_a_group_that_is_typed_in_several_ways_stays_one_group(tmp_path):
    typed = ["Plot 1", "plot 1", "PLOT 1", "plot\xa01", "Plot  1", "Plot 11"]
    rows = [f"{number}.jpg,{group}" for number, group in enumerate(typed)]
    (tmp_path / "groups.csv").write_text("\n".join(["file,group", *rows]), encoding="utf-8")
    examples = [Example(tmp_path / f"{number}.jpg") for number in range(len(typed))]
    assert list(read_groups(tmp_path / "groups.csv", tmp_path)(examples).values()) == ["Plot 1"] * 5 + ["Plot 11"]


def test_a_pattern_with_a_slash_reads_the_folders():
    examples = [Example(Path("2024/may/1.jpg"))]
    assert [*read_groups(r"\d+", Path())(examples).values()] == ["1"]
    assert [*read_groups(r"(\d+)/(\w+)/", Path())(examples).values()] == ["2024 may"]


@pytest.mark.parametrize(
    ("rule", "splits", "message"),
    [
        ("plot(", {}, "not a CSV file or a regular expression"),
        (r"plot\d", {"train": ["a/plot1.jpg", "a/odd.jpg"]}, "does not match a/odd.jpg"),
        (r"plot\d", {"train": ["a/plot1_1.jpg", "a/plot1_2.jpg"]}, "too few groups"),
        (r"plot\d", {"train": ["a/plot1_1.jpg"], "val": ["a/plot1_2.jpg"]}, "plot1 in both train and val"),
        ("twice.csv", {"train": ["a/1.jpg"]}, "in the groups x, y"),
        ("twice.csv", {"train": ["a/2.jpg"]}, "no group for a/2.jpg"),
    ],
)
def test_groups_that_cannot_be_kept_are_refused(rule, splits, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("twice.csv").write_text("file,group\n1.jpg,x\n1.jpg,y\n")
    with pytest.raises(AgrizooError, match=message):
        split_train_val(listed(**splits), None, read_groups(rule, Path()))


def test_a_split_file_holds_odd_names_and_the_blocks_of_a_raster(field, tmp_path):
    raster = tmp_path / "=1+1, é.tif"
    write_raster(raster, field[0])
    write_polygons(tmp_path / "plants.gpkg", [(10, 10, 240, 190)])
    found = find_set(raster, "segmentation", tmp_path / "plants.gpkg")
    first = split_train_val(found, Fold(2, 3))
    text = split_text({"train": first.train, "val": first.val}, raster)
    (tmp_path / "split.csv").write_bytes(text.encode())
    again = split_train_val(with_split_file(found, raster, tmp_path))
    assert len(first.val) > 1 and '\n"./=1+1' in text
    for old, new in ((first.train, again.train), (first.val, again.val)):
        assert [example_name(each, raster) for each in old] == [example_name(each, raster) for each in new]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,part\na/1.jpg,train", "columns file and split"),
        ("file,split\na/3.jpg,train", "lists a/3.jpg, which"),
        ("file,split\na/1.jpg,train\na/1.jpg,val", "twice"),
        ("file,split\na/1.jpg,", "has no split"),
        ("file,split\na/1.jpg,train\na/2.jpg,trian", "a/2.jpg has the unknown split 'trian'"),
        ("file,split,block\na/1.jpg,val,rows 0 to 5 columns 0 to 5", "is not a block"),
    ],
)
def test_a_bad_split_file_is_refused(text, message, tmp_path):
    (tmp_path / "split.csv").write_text(text)
    with pytest.raises(AgrizooError, match=message):
        with_split_file(listed(all=["a/1.jpg", "a/2.jpg"]), Path(), tmp_path / "split.csv")
