"""The rules by which every command writes its files."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agrizoo.errors import OutputError
from agrizoo.results_folder import ResultsFolder, with_suffixes
from agrizoo.writing import file_state, new_files

OUT, MAY, JUNE = Path("out"), Path("may/a.tif"), Path("june/a.tif")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, text, suffixes=(".tif", ".gpkg"), command="count"):
    with ResultsFolder(OUT, command) as folder:
        stem = folder.free_stem(OUT / source.stem, suffixes, [source])
        paths = with_suffixes(stem, suffixes)
        for path in paths:
            folder.draft(path).write_text(text)
        folder.commit(stem, paths, [source])
        folder.write_table(f"{command}.csv", {(source,): [{"file": source.parent.name, "figure": text}]})


def contents(pattern="[!.]*"):
    return {path.name: path.read_text() for path in OUT.glob(pattern) if path.suffix != ".csv"}


def figures(name="count.csv"):
    with (OUT / name).open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row["figure"] for row in csv.DictReader(file)}


def test_a_file_is_replaced_only_for_its_own_input_and_command():
    run(MAY, "1")
    run(MAY, "2")
    run(JUNE, "3", [".tif"])
    run(MAY, "4", [".gpkg"], "rows")
    assert contents() == {"a.tif": "2", "a.gpkg": "2", "a-2.tif": "3", "a-2.gpkg": "4"}
    assert (figures(), figures("count.earlier.csv")) == ({"june": "3"}, {"may": "2"})
    run(MAY, "5")
    assert (figures(), figures("count.earlier.csv")) == ({"may": "5"}, {"june": "3"})


@pytest.mark.parametrize("edited", ["a.tif", "a.gpkg", "a.tif.msk", "a.gpkg-wal", "a.tif.aux.xml"])
def test_an_edit_keeps_all_the_files_of_its_input(edited):
    run(MAY, "1")
    (OUT / edited).write_text("<NoDataValue>")
    before = contents()
    run(MAY, "2", [".tif"])
    assert contents() == before | {"a-2.tif": "2"}


def test_what_was_made_from_a_file_goes_when_it_changes():
    run(MAY, "1")
    run(MAY, "1", [".tif"])
    assert contents() == {"a.tif": "1", "a.gpkg": "1"}
    (OUT / "a.tif.ovr").write_text("overviews")
    (OUT / "a.tif.aux.xml").write_text('<MDI key="STATISTICS_MEAN">')
    run(MAY, "2", [".tif"])
    assert contents() == {"a.tif": "2"}


def test_an_edited_table_is_kept_and_a_table_of_the_users_is_not_touched():
    for note in ("hail", "frost"):
        run(MAY, "1")
        (OUT / "count.csv").write_text(note)
    run(MAY, "é")
    assert [(OUT / f"count.edited{number}.csv").read_text() for number in ("", "-2")] == ["hail", "frost"]
    assert figures() == {"may": "é"} and (OUT / "count.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    (OUT / "rows.csv").write_text("mine")
    with pytest.raises(OutputError, match="did not write it"):
        run(MAY, "1", command="rows")


def test_a_report_never_outlives_the_table_that_it_shows():
    for figure in (1, 2):
        with ResultsFolder(OUT, "height") as folder:
            folder.write_table("plots.csv", {(MAY,): [{"figure": figure}]})
            assert not contents()
            folder.write_summary("report.html", str(figure))


def test_a_project_can_be_moved(tmp_path, monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    run(MAY, "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(Path("first").rename("second"))
    run(MAY, "2")
    assert contents() == {"a.tif": "2", "a.gpkg": "2"}


def test_a_second_run_waits_for_the_first(monkeypatch):
    waiting, second = threading.Event(), threading.Thread(target=run, args=(JUNE, "2"))
    monkeypatch.setattr("agrizoo.folder_lock.log.warning", lambda *_: waiting.set())
    with ResultsFolder(OUT, "count") as folder:
        second.start()
        assert waiting.wait(30) and not contents()
        folder.draft(OUT / "a.tif").write_text("1")
        folder.commit(OUT / "a", [OUT / "a.tif"], [MAY])
    second.join()
    assert contents() == {"a.tif": "1", "a-2.tif": "2", "a-2.gpkg": "2"}


def test_a_second_run_does_not_wait_for_ever_for_one_that_does_nothing(monkeypatch):
    monkeypatch.setattr("agrizoo.folder_lock.PATIENCE_SECONDS", 0.01)
    with ResultsFolder(OUT, "count"), ThreadPoolExecutor() as pool, pytest.raises(OutputError, match="suspended"):
        pool.submit(run, JUNE, "2").result()
    run(JUNE, "2")
    assert figures() == {"june": "2"}


def test_a_run_that_works_shows_it(monkeypatch):
    monkeypatch.setattr("agrizoo.folder_lock.HEARTBEAT_SECONDS", 0.001)
    monkeypatch.setattr("agrizoo.folder_lock.MIN_CPU_SECONDS", 0)
    with ResultsFolder(OUT, "count"):
        before = file_state(OUT)
        assert any(file_state(OUT) != before for _ in range(10**6))


def write_new(text, request):
    with new_files([OUT / "rx.shp", OUT / "rx.tif"], request) as drafts:
        for draft in drafts.values():
            draft.write_text(text)


def test_new_files_are_finished_only_by_the_same_request(monkeypatch):
    replace = Path.replace

    def stop_at_the_last(path, target):
        if target.name == "rx.shp":
            raise KeyboardInterrupt
        replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_the_last)
        write_new("1", 100)
    with pytest.raises(OutputError, match=r"rx\.tif exists"):
        write_new("2", 250)
    write_new("3", 100)
    with pytest.raises(OutputError, match="exists"):
        write_new("4", 100)
    assert contents("*") == {"rx.shp": "3", "rx.tif": "3"}


def test_a_file_that_appears_during_the_work_is_not_replaced():
    with pytest.raises(OutputError, match="exists"), new_files([OUT / "a.onnx"]) as drafts:
        drafts[OUT / "a.onnx"].write_text("new")
        (OUT / "a.onnx").write_text("mine")
    assert contents("*") == {"a.onnx": "mine"}
