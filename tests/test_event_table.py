import csv
from contextlib import closing
from datetime import datetime

import pytest

from stream_hoi.event_table import EventRow, EventTable


def written(path, *rows):
    with closing(EventTable(path)) as table:
        table.add(rows)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rows_come_back_as_they_were_in_an_encoding_that_excel_knows(tmp_path):
    name, file = 'Tür, "north"\n门', tmp_path / "new" / "events.csv"
    first, second = written(
        file,
        EventRow(name, "ride:bike", 1.2, 3.4, 3.4 - 1.2, 0.91, 3, 1, "clips/1.mp4"),
        EventRow("bad-\udcff.mp4", "q", datetime(2027, 3, 1, 14, 0, 5, 7), None, None, 0.5, 1, 2),
    )
    assert list(first.values())[:9] == [
        *(name, "ride:bike", "1.2", "3.4", "2.2", "0.91", "3", "1", "clips/1.mp4")
    ]
    assert list(second.values())[:5] == ["bad-?.mp4", "q", "2027-03-01 14:00:05", "", ""]
    assert file.read_bytes().startswith(b"\xef\xbb\xbfsource,query,start,end,duration,score,")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"])
def test_no_text_is_a_formula(tmp_path, text):
    (row,) = written(tmp_path / "events.csv", EventRow(text, text, 0.0, 1.0, 1.0, 0.5, 1, 1, text))
    assert row["source"] == row["query"] == row["clip"]
    assert (row["query"][0], row["query"].replace("'", "")) == ("'", text)


@pytest.mark.parametrize("text", ["a;=1+1", "a\t=1+1", "a\n=1+1"])
def test_no_formula_appears_where_a_spreadsheet_splits_at_other_signs(tmp_path, text):
    (row,) = written(tmp_path / "events.csv", EventRow("door", text, 0.0, 1.0, 1.0, 0.5, 1, 1))
    assert row["query"] == text.replace("=", "'=")
