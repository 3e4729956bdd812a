"""Join a field book to a trial's plots, by each plot's position or else by its number."""

import re
from pathlib import Path
from typing import Any

from agrizoo.errors import UsageError, suggest
from agrizoo.files import read_table
from agrizoo.log import log

type Table = dict[str, list[Any]]
type Keys = dict[str, int]
"""The index of the book's column that stands for each of `row` and `column`, or for `plot`."""

_AXES = {
    "row": "row|zeile|fila|linha|ligne|positioncoordinatey",
    "column": "column|col|pass|spalte|columna|coluna|colonne|positioncoordinatex",
    "range": "range|rng",
}
_POSITIONS = (("row", "column"), ("range", "row"), ("range", "column"))
"""The pairs that give a row and a column. A range is a tier of plots, and beside it Row counts across the tier."""
_NUMBER_TITLES = ("plot", "plotnumber", "plotno", "plotnum", "plotnr")
PLOT_TITLES = (*_NUMBER_TITLES, "plotid", "id")
"""Breedbase's `plot_id` is a key of its database, so `plot_number` comes before it."""
_BLANK = ("", "NA")


def join_field_book(table: Table, path: Path, id_column: str | None) -> Table:
    """Add a field book's columns to the table of plots. Its values stay text, so that 007 does not become 7."""
    lines = read_table(path)
    start = next((at for at, line in enumerate(lines) if _key_choices(line, id_column)), 0)  # skips title lines
    header = lines[start]
    if not (choices := _key_choices(header, id_column)):
        wanted = id_column or "plot"
        raise UsageError(f"{path}: it has no column '{wanted}'. {suggest(wanted, lines[0])} Name it with --id-column.")
    book = [line + [""] * (len(header) - len(line)) for line in lines[start + 1 :]]
    keys = _choose_keys(choices, book, table)
    firsts = _first_numbers(keys, book, table)
    entries = _entries_in_order(path, header, book, keys, firsts, table)
    for name, index in keys.items():
        if name == "plot" and firsts[name] != 1:
            log.info("%s: the plots take its numbers, which start at %d.", path.name, firsts[name])
        elif firsts[name] != 1 or not _is_named(header[index], _AXES.get(name, ".*")):
            log.info("%s: %s %d is %s 1.", path.name, header[index], firsts[name], name)

    has_ranges = any(_is_named(header[index], _AXES["range"]) for index in keys.values())
    repeated = [index for name, index in keys.items() if firsts[name] == 1 and not has_ranges]
    if "plot" in keys and [entry[keys["plot"]] for entry in entries] != list(map(str, table["plot"])):
        repeated = []  # The book writes its numbers in another way, such as 007.
    for index, title in enumerate(header):
        if index not in repeated and (title or any(entry[index] for entry in entries)):
            title = title or f"column{index + 1}"
            while title.casefold() in map(str.casefold, table):
                title = f"book_{title}"
            table[title] = [entry[index] for entry in entries]
    if "plot" in keys:
        table["plot"] = [number + firsts["plot"] - 1 for number in table["plot"]]
    elif numbers := [at for name in _NUMBER_TITLES for at, title in enumerate(header) if bare_title(title) == name]:
        _take_plot_numbers(table, [entry[numbers[0]] for entry in entries], path)
    return table


def _take_plot_numbers(table: Table, cells: list[str], path: Path) -> None:
    """Give the plots the book's own numbers, because yields and scores are later joined by those."""
    if all(re.fullmatch(r"[0-9]+\.0", cell) for cell in cells):  # as pandas writes whole numbers
        cells = [cell.removesuffix(".0") for cell in cells]
    if cells == list(map(str, table["plot"])):
        return
    if len(set(cells) - set(_BLANK)) < len(cells):
        log.warning("%s: its plot numbers repeat or are missing, so `plot` holds the numbers of the layout.", path)
        return
    log.info("%s: the plots take its numbers, which differ from those of the layout.", path.name)
    table["plot"] = list(map(int, cells)) if all(re.fullmatch(r"0|[1-9]\d{0,8}", cell) for cell in cells) else cells


def _key_choices(header: list[str], id_column: str | None) -> list[Keys]:
    """Return the ways in which a header could identify a plot, the most reliable first."""
    columns = {bare_title(title): index for index, title in reversed(list(enumerate(header)))}
    if id_column:
        return [{"plot": columns[bare_title(id_column)]}] if bare_title(id_column) in columns else []
    axes = {axis: [at for at, title in enumerate(header) if _is_named(title, words)] for axis, words in _AXES.items()}
    positions = [
        {"row": row, "column": column} for down, across in _POSITIONS for row in axes[down] for column in axes[across]
    ]
    return positions + [{"plot": columns[name]} for name in PLOT_TITLES if name in columns]


def bare_title(title: str) -> str:
    """Return a column's title in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", title).lower()


def _is_named(title: str, words: str) -> bool:
    return bool(re.fullmatch(f"(field|plot|grid)?({words})(number|num|no|nr|id|index|idx)?", bare_title(title)))


def _choose_keys(choices: list[Keys], book: list[list[str]], table: Table) -> Keys:
    """Choose the columns to join by. Plot numbers are used only if no position is filled in.

    A position that does not fit the grid must be an error, because the numbers could run in any order.
    """
    filled = [keys for keys in choices if all(any(line[at] not in _BLANK for line in book) for at in keys.values())]
    for keys in filled:
        fits = all(len(_numbers(book, index)) == max(table[name]) for name, index in keys.items())
        if "row" in keys and fits and len({tuple(line[at] for at in keys.values()) for line in book}) == len(book):
            return keys
    return (filled or choices)[0]


def _first_numbers(keys: Keys, book: list[list[str]], table: Table) -> dict[str, int]:
    """Return the number from which the book counts each key.

    It may count from 0, its plots may start at 101, and a trial in a larger field may start at any range.
    """
    firsts = {}
    for name, index in keys.items():
        numbers = _numbers(book, index)
        first = min(numbers, default=1)
        spans_the_grid = max(numbers, default=1) - first + 1 == max(table[name])
        firsts[name] = first if spans_the_grid and (name != "plot" or first % 100 in (0, 1)) else 1
    return firsts


def _entries_in_order(
    path: Path, header: list[str], book: list[list[str]], keys: Keys, firsts: dict[str, int], table: Table
) -> list[list[str]]:
    """Return the book's line for each plot. Raise a UsageError unless each plot has exactly one."""
    wanted = list(zip(*([number + firsts[name] - 1 for number in table[name]] for name in keys), strict=True))
    known = set(wanted)
    entries: dict[tuple[Any, ...], list[str]] = {}
    for line in book:
        key = tuple(_whole_number(line[index]) for index in keys.values())
        shown = ", ".join(f"{header[index]} '{line[index]}'" for index in keys.values())
        if key not in known:
            raise UsageError(f"{path}: {shown} is not in the trial. {_how_to_fit(header, book, keys, table)}")
        if key in entries:
            raise UsageError(f"{path}: {shown} is there twice. Keep one line for each plot.")
        if any(line[len(header) :]):
            raise UsageError(f"{path}: {shown} has more cells than the header. Give each column a title.")
        entries[key] = line
    if missing := sorted(known - entries.keys()):
        first = ", ".join(f"{header[index]} {number}" for index, number in zip(keys.values(), missing[0], strict=True))
        raise UsageError(f"{path}: it lacks {len(missing)} plots, such as {first}. Add a line for each.")
    return [entries[key] for key in wanted]


def _how_to_fit(header: list[str], book: list[list[str]], keys: Keys, table: Table) -> str:
    if "plot" in keys:
        return f"Its plots run from {min(table['plot'])} to {max(table['plot'])}. See --block-size."
    rows, columns = (f"{len(_numbers(book, index))} values of {header[index]}" for index in keys.values())
    return f"The book has {rows} and {columns}, but the grid is {max(table['row'])} by {max(table['column'])} plots."


def _numbers(book: list[list[str]], index: int) -> set[int]:
    return {number for line in book if (number := _whole_number(line[index])) is not None}


def _whole_number(text: str) -> int | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if number.is_integer() else None
