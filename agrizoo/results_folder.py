"""Write into a folder that may hold earlier results, so that no work is lost and the folder agrees with itself.

with ResultsFolder(out, "count") as folder:
    stem = folder.free_stem(out / raster.stem, [".plants.gpkg"], [raster])
    [path] = with_suffixes(stem, [".plants.gpkg"])
    write_plants(folder.draft(path))
    folder.commit(stem, [path], [raster])
    folder.write_table("counts.csv", {(raster,): rows})
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Self

from agrizoo.errors import OutputError
from agrizoo.folder_lock import locked
from agrizoo.log import log
from agrizoo.manifest import File, Finished, Manifest, Row, Rows, Source, file_checksum
from agrizoo.text import csv_text
from agrizoo.writing import (
    as_output_errors,
    draft_folder,
    file_state,
    gis_edits,
    remove_gis_caches,
    require_writable,
    write_csv,
    write_text,
)

UNLISTED_FOLDER = "from-0.1"

type Inputs = tuple[Path, ...]
"""The input files that a result is made from."""


def with_suffixes(stem: Path, suffixes: Iterable[str]) -> list[Path]:
    return [stem.with_name(stem.name + suffix) for suffix in suffixes]


def earlier_table(name: str) -> str:
    """Return the name of the table that keeps the rows of earlier runs, such as `results.earlier.csv`."""
    return name.removesuffix(".csv") + ".earlier.csv"


class ResultsFolder:
    """A folder that one command writes into. Use it in a `with` block, which waits for any other run to end.

    A file is replaced only if the manifest lists it for the same command and inputs, and it is unchanged. An input's
    files are written as drafts and get their names together, after the tables that they outdate have been removed.

    Args:
        path: the folder, which is created if necessary.
        command: the name of the command.
        is_unlisted_result: recognises the files of version 0.1, which kept no manifest. They may have been edited,
            so they are moved to a subfolder and not replaced.
    """

    def __init__(self, path: Path, command: str, is_unlisted_result: Callable[[Path], bool] = lambda _: False) -> None:
        self.path, self.command, self._is_unlisted_result = path, command, is_unlisted_result
        self._exits = ExitStack()
        self._draft_folders: dict[Path, Path] = {}
        self._outdated_tables: set[str] = set()
        self._input_names: dict[Path, str] = {}
        self._real_path = path.resolve()

    def __enter__(self) -> Self:
        require_writable(self.path)
        with ExitStack() as stack, as_output_errors(self.path):
            stack.enter_context(locked(self.path))
            self._manifest = Manifest(self.path)
            self._exits = stack.pop_all()
        self._by_stem: dict[str, set[str]] = defaultdict(set)
        for file in self._manifest.files.values():
            if file.command == self.command:
                self._by_stem[file.stem].add(file.path)
        self._tables_by_input: dict[str, set[tuple[str, Source]]] = defaultdict(set)
        self._index_rows(self._manifest.rows.values())
        self._unlisted_summaries: set[str] = set()
        if not self._manifest.was_empty:
            summaries = (path for suffix in ("csv", "html") for path in self.path.glob(f"*.{suffix}"))
            self._unlisted_summaries = {path.name for path in summaries if self._is_unlisted(path)}
        return self

    def __exit__(self, *_: object) -> None:
        with self._exits:
            for name in sorted(self._outdated_tables):
                self._write_earlier_table(name, ())

    def can_write(self, stem: Path, paths: Iterable[Path], inputs: Sequence[Path]) -> bool:
        """Return whether these files, and any others that were written with this stem, are free or replaceable."""
        source = self._source(inputs)
        return all(self._can_replace(path, source) for path in {*paths, *self._written_with(stem)})

    def free_stem(self, stem: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> Path:
        """Return `stem` if the files with these suffixes can be written, or else the first such `stem-2`, `stem-3`."""
        free = next(each for each in numbered(stem) if self.can_write(each, with_suffixes(each, suffixes), inputs))
        if free != stem:
            self.warn_of_other_name(stem, free, inputs)
        return free

    def input_names(self, stem: Path) -> set[str]:
        """Return the file names of the inputs whose results have this stem."""
        files = (self._manifest.files[self._name(path)] for path in self._written_with(stem))
        return {Path(name).name for file in files for name in file.source}

    def warn_of_other_name(self, stem: Path, chosen: Path, inputs: Sequence[Path]) -> None:
        log.warning(
            "%s: its results are %s.*, because %s.* was edited or is not this input's.",
            inputs[0],
            chosen,
            stem,
        )

    def draft(self, path: Path) -> Path:
        """Return the hidden path to write a result to. It has the same name, and is deleted unless it is committed."""
        if path.parent not in self._draft_folders:
            self._draft_folders[path.parent] = self._exits.enter_context(draft_folder(path.parent))
        return self._draft_folders[path.parent] / path.name

    def commit(
        self,
        stem: Path,
        paths: Sequence[Path],
        inputs: Sequence[Path],
        key: str | None = None,
        row: Row | None = None,
        independent: Collection[Path] = (),
    ) -> None:
        """Give the drafts of one input their names, and remove the earlier results that would disagree with them.

        Args:
            stem: the path that the files share, without their suffixes.
            paths: the files, with the main one first. A file without a draft is one that this run does not write.
            inputs: the files that they are made from.
            key: changes whenever the results would, through a setting or an input's `file_state`.
            row: what `find_finished` returns in a later run with the same `key`.
            independent: files that are not made from the main one, so that any other `key` outdates them.
        """
        source = self._source(inputs)
        finished = self._manifest.finished.get((self.command, source))
        outdated = () if finished and finished.key == key else independent
        with as_output_errors(stem):
            new = {path: file_checksum(draft) for path in paths if (draft := self.draft(path)).exists()}
            earlier = {*new, *self._written_with(stem), *filter(self._is_unlisted, paths)} if new else set()
            if not all(self._can_replace(path, source) for path in earlier):
                raise OutputError(f"{stem}.* was changed during this run, and is kept. Run the command again.")
            changed = [path for path in new if self._manifest.intact_checksum(self._name(path)) != new[path]]
            if any(path in changed for path in list(new)[:1]):
                self._withdraw_summaries(earlier)
            else:  # The main file is the same as before, so all that was made from it is still right.
                earlier = set(changed) | (earlier - new.keys()).intersection(outdated)
            # The main file goes last and comes first, so that no other file is ever there without it.
            for path in sorted(filter(os.path.lexists, earlier), key=lambda path: path in changed[:1]):
                self._remove(path)
            placed = self._place(new, source, self._name(stem))
        checksums = {self._name(path): checksum for path, checksum in new.items()}
        record = Finished(self.command, source, key or "", checksums, row or {})
        self._manifest.add(*placed, *([record] if key or finished else []))

    def find_finished(self, inputs: Sequence[Path], key: str | None, needed: Iterable[Path] = ()) -> Row | None:
        """Return the `row` that was committed with this key, if its files include `needed` and all are unchanged."""
        found = self._manifest.finished.get((self.command, self._source(inputs)))
        if found is None or found.key != key or any(self._name(path) not in found.checksums for path in needed):
            return None
        is_intact = all(self._manifest.intact_checksum(name) == wanted for name, wanted in found.checksums.items())
        return found.row if is_intact else None

    def require_summaries(self, *names: str) -> None:
        """Raise an OutputError, before any work, if a table or a report would replace a file of another origin."""
        for name in names:
            record, path = self._manifest.files.get(name), self.path / name
            is_ours = record.command == self.command and not record.source if record else self._is_unlisted(path)
            if os.path.lexists(path) and not (is_ours and path.is_file()):
                raise OutputError(f"{path} exists, and agrizoo {self.command} did not write it. Choose another --out.")

    def has_figures(self, name: str) -> bool:
        """Return whether a table is there, and holds more than failures. A run that wholly fails must leave it."""
        has_rows = any(table == name for table, _ in self._manifest.rows)
        return (self.path / name).exists() and (has_rows or self._manifest.intact_checksum(name) is None)

    def write_table(
        self,
        name: str,
        rows: Mapping[Inputs, Sequence[Row]],
        failed: Collection[Inputs] = (),
        about: Row | None = None,
    ) -> None:
        """Write a CSV table of this run. Rows that earlier runs gave for other inputs move to the `earlier_table`.

        Args:
            name: the file's name.
            rows: the rows of each input. Their columns may differ. Of several inputs, the committed one comes first.
            failed: the inputs whose rows hold no figures. Their earlier rows are kept.
            about: further columns, such as the model, for when these rows are in the earlier table.
        """
        records = [
            Rows(name, self._source(inputs), [(about or {}) | row for row in each])
            for inputs, each in rows.items()
            if inputs not in failed
        ]
        for report in self._reports():
            self._remove_summary(report)
        self._write_earlier_table(name, {record.source for record in records})
        self._manifest.add(*records)
        self._index_rows(records)
        self._write_summary(name, lambda path: write_csv(path, _csv_of(rows.values())))
        self._outdated_tables.discard(name)

    def write_summary(self, name: str, text: str) -> None:
        """Write a report, or any other text about the whole run, after the tables. It is removed when they change."""
        self._write_summary(name, lambda path: write_text(path, text))

    def _write_earlier_table(self, name: str, current: Collection[Source]) -> None:
        rows = [each.rows for each in self._manifest.rows.values() if each.table == name and each.source not in current]
        if rows:
            self._write_summary(earlier_table(name), lambda path: write_csv(path, _csv_of(rows)))
        else:
            self._remove_summary(earlier_table(name))

    def _write_summary(self, name: str, write: Callable[[Path], None]) -> None:
        self.require_summaries(name)
        path = self.path / name
        write(self.draft(path))
        with as_output_errors(path):
            if self._manifest.intact_checksum(name) is None:
                self._remove_summary(name)
            self._manifest.add(*self._place({path: file_checksum(self.draft(path))}, (), ""))

    def _remove_summary(self, name: str) -> None:
        """Remove a table or a report of agrizoo's. If it was edited, rename it."""
        path = self.path / name
        with as_output_errors(path):
            if self._manifest.intact_checksum(name) or self._is_unlisted(path):
                self._remove(path)
            elif name in self._manifest.files and path.is_file():
                stems = numbered(path.with_name(f"{path.stem}.edited"))
                kept = _first_unused(stem.with_name(stem.name + path.suffix) for stem in stems)
                path.rename(kept)
                log.warning("%s was edited, so it is kept as %s.", path, kept.name)

    def _withdraw_summaries(self, paths: Collection[Path]) -> None:
        """Remove the tables and reports that describe files which are about to change."""
        owners = [file.source for path in paths if (file := self._manifest.files.get(self._name(path)))]
        outdated = {key for owner in owners for name in owner for key in self._tables_by_input.pop(name, ())}
        tables = {table for table, _ in outdated}
        names = {*tables, *map(earlier_table, tables)}
        if owners:
            names |= self._reports()
        if any(map(self._is_unlisted, paths)):
            names |= self._unlisted_summaries
        for name in names:
            self._remove_summary(name)
        self._outdated_tables |= tables
        self._manifest.add(*(Rows(table, each, []) for table, each in outdated))

    def _reports(self) -> set[str]:
        return {name for name in self._by_stem[""] if not name.endswith(".csv")}

    def _place(self, checksums: Mapping[Path, str], source: Source, stem: str) -> list[File]:
        """Rename drafts, and return their final records. They are listed first, so that a kill leaves none unknown."""
        records = []
        for path, checksum in checksums.items():
            old = self._manifest.intact_checksum(self._name(path))
            records.append(File(self._name(path), self.command, source, stem, [checksum, *filter(None, [old])]))
        self._manifest.add(*records)
        for path, record in zip(checksums, records, strict=True):
            self._by_stem[stem].add(record.path)
            remove_gis_caches(path)
            self.draft(path).replace(path)
            record.checksums, record.state = record.checksums[:1], file_state(path)
        return records

    def _remove(self, path: Path) -> None:
        """Delete a result, or move it away if it has no checksum to prove that it was not edited."""
        if self._is_unlisted(path):
            moved = self.path / UNLISTED_FOLDER / self._name(path)
            if not moved.parent.exists():
                log.warning("Results of agrizoo 0.1 that this run would replace are moved to %s.", moved.parent)
            kept = _first_unused(stem.with_name(stem.name + moved.suffix) for stem in numbered(moved.with_suffix("")))
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.rename(kept)
        remove_gis_caches(path)
        path.unlink(missing_ok=True)

    def _can_replace(self, path: Path, source: Source) -> bool:
        if gis_edits(path):
            return False
        if not os.path.lexists(path):
            return True
        record = self._manifest.files.get(self._name(path))
        if record is None:
            return self._is_unlisted(path)
        is_ours = (record.command, record.source) == (self.command, source)
        return is_ours and self._manifest.intact_checksum(record.path) is not None

    def _is_unlisted(self, path: Path) -> bool:
        may_be = not self._manifest.was_empty and self._name(path) not in self._manifest.files
        return may_be and self._is_unlisted_result(path)

    def _written_with(self, stem: Path) -> list[Path]:
        name = self._name(stem)
        return [self.path / each for each in self._by_stem[name] if self._manifest.files[each].stem == name]

    def _index_rows(self, records: Iterable[Rows]) -> None:
        for record in records:
            self._tables_by_input[record.source[0]].add((record.table, record.source))

    def _name(self, path: Path) -> str:
        return "/".join(path.parts[len(self.path.parts) :])

    def _source(self, inputs: Sequence[Path]) -> Source:
        return tuple(map(self._input_name, inputs))

    def _input_name(self, path: Path) -> str:
        if path not in self._input_names:
            real = path.resolve()
            with suppress(ValueError):  # On Windows, a path on another drive stays absolute.
                real = real.relative_to(self._real_path, walk_up=True)
            self._input_names[path] = real.as_posix()
        return self._input_names[path]


def numbered(stem: Path) -> Iterator[Path]:
    """Yield `stem`, `stem-2`, `stem-3`, and so on."""
    yield stem
    yield from (stem.with_name(f"{stem.name}-{number}") for number in count(2))


def _first_unused(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not os.path.lexists(path))


def _csv_of(groups: Iterable[Sequence[Row]]) -> str:
    rows = [row for group in groups for row in group]
    columns = dict.fromkeys(name for row in rows for name in row)
    return csv_text([columns | row for row in rows])
