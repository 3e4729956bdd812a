import random

import pytest

from agrizoo.errors import UsageError
from agrizoo.fields.field_books import join_field_book

SOWN = [(1, 1), (1, 2), (1, 3), (2, 3), (2, 2), (2, 1)]  # there and back
IN_ORDER = ["1.1", "1.2", "1.3", "2.1", "2.2", "2.3"]


def join(tmp_path, header, line, sown=SOWN):
    """Join a shuffled book to a grid of 2 x 3. `line` makes the cells from a plot's number, row and column."""
    lines = [",".join(map(str, [f"{r}.{c}", *line(n, r, c)])) for n, (r, c) in enumerate(sown, 1)]
    random.Random(0).shuffle(lines)
    (tmp_path / "book.csv").write_text("\n".join([f"entry,{header}", *lines]))
    table = {"plot": [1, 2, 3, 4, 5, 6], "row": [1, 1, 1, 2, 2, 2], "column": [1, 2, 3, 1, 2, 3]}
    return join_field_book(table, tmp_path / "book.csv", None)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("plot_number,range_number,row_number,col_number", lambda n, r, c: (n, 1, r, c)),
        ("plotNumber,rowNumber,colNumber", lambda n, r, c: (n, r - 1, c - 1)),
        ("Plot,Row,Range", lambda n, r, c: (n, c, r)),
        ("Plot,Range,Row", lambda n, r, c: (n, r + 10, c - 1)),
        ("Plot,Range,Pass", lambda n, r, c: (n, r, c)),
        ("Plot,Range,Row,Column", lambda n, r, c: (n, r, c, "NA")),
        ("Plot,Range,Row,Column", lambda n, r, c: (n, r, c, c)),
        ("Plot,Row No.,Col #", lambda n, r, c: (n, f"{r}.0", f"0{c}")),
    ],
)
def test_a_position_is_used_before_a_plot_number(header, line, tmp_path):
    assert join(tmp_path, header, line)["entry"] == IN_ORDER


@pytest.mark.parametrize("first", [0, 1, 101])
def test_plot_numbers_are_used_if_the_positions_are_empty(first, tmp_path):
    header = "plot_id,plot_number,row_number,col_number"
    table = join(tmp_path, header, lambda n, r, c: (7 - n, n + first - 1, "", ""), sorted(SOWN))
    assert table["entry"] == IN_ORDER and table["plot"] == list(range(first, first + 6))


def test_the_plot_numbers_of_a_book_are_neither_replaced_nor_lost(tmp_path):
    assert join(tmp_path, "plot_number,row,column", lambda n, r, c: (n, r, c))["plot"] == [1, 2, 3, 6, 5, 4]
    table = join(tmp_path, "plot", lambda n, r, c: (f"00{n}",))
    assert table["book_plot"] == [f"00{number}" for number in table["plot"]]


def test_the_books_own_numbers_are_kept_where_they_differ(tmp_path):
    table = join(tmp_path, "Range,Row", lambda n, r, c: (r, c))
    assert table["Range"] == list("111222") and table["book_Row"] == list("123123")
    assert join(tmp_path, "row,column", lambda n, r, c: (r - 1, c))["book_row"] == list("000111")


def test_positions_that_do_not_fit_are_refused_although_the_plot_numbers_do(tmp_path):
    with pytest.raises(UsageError, match="3 values of Range and 2 values of Row, but the grid is 2 by 3"):
        join(tmp_path, "Plot,Range,Row", lambda n, r, c: (n, c, r))
    with pytest.raises(UsageError, match="lacks 3 plots"):
        join(tmp_path, "Plot,Range,Row", lambda n, r, c: (n, r, c), SOWN[3:])


def test_whole_plot_numbers_may_be_written_with_a_point(tmp_path):
    assert join(tmp_path, "Plot,Range,Row", lambda n, r, c: (f"{n}.0", r, c))["plot"] == [1, 2, 3, 6, 5, 4]
