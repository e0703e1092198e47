"""Looking through the event log."""

import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from stream_hoi import InputError, LoggedEvent, Query
from stream_hoi.server.data_folder import EVENTS_FILE
from stream_hoi.server.errors import NotFound
from stream_hoi.server.events import database
from stream_hoi.server.events.history import EventFilter
from stream_hoi.server.events.log import EventLog

PARK = "person walking a dog in the park"
TEXTS = (PARK, "ride:bicycle", "person carrying a package", "man in a red coat carrying a box")


@pytest.fixture
def log(tmp_path):
    with closing(EventLog(tmp_path)) as opened:
        opened.database._db.execute("PRAGMA synchronous = OFF")
        yield opened


def store(log, text, started, ended=None, camera="door"):
    query = Query.parse(text.removesuffix(" in the park"))
    about = camera, query.actor, query.verb, query.object
    start = log.add(LoggedEvent(0, "start", 0, *about, 1, 0.5, started, query=text))
    return log.add(replace(start, type="end", ended=ended)) if ended else start


def all_pages(log, wanted, size):
    pages = [log.page(wanted, size)]
    while pages[-1].next:
        pages.append(log.page(wanted, size, pages[-1].next))
    return pages


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (PARK, [0]),
        ("  Walks DOGS ", [0]),
        ("walki", [0]),
        ("bike", [1]),
        ("someone riding their bikes", [1]),
        ("ride:bicycle", [1]),
        ("pack", [2]),
        ("parcels", [2]),
        ("carried", [2, 3]),
        ("red coat", [3]),
        ("person", [0, 1, 2, 3]),
        ("cycle", []),
        ("blue coat", []),
    ],
)
def test_words(log, typed, found):
    for number, text in enumerate(TEXTS):
        store(log, text, -number)
    assert [event.query for event in log.search(phrase=typed)] == [TEXTS[n] for n in found]


def test_pages_of_any_filter_hold_each_of_its_events_once(log):
    pick = random.Random(0)
    events = []
    for _ in range(150):
        started = pick.randrange(1, 60)
        ended = pick.choice([None, started + 40, *8 * [started + 1]])
        events.append(store(log, pick.choice(TEXTS), started, ended, pick.choice("abc")))
    events.sort(key=lambda event: (event.started, event.start_id), reverse=True)
    for _ in range(40):
        camera, phrase = pick.choice(["", "a", "none"]), pick.choice(["", "carrying"])
        query, since = pick.choice(["", "", TEXTS[2]]), pick.randrange(80)
        expected = [
            event
            for event in events
            if camera in ("", event.camera) and query in ("", event.query)
            if phrase in event.query and event.started <= since + 9 and (event.ended or 99) >= since
        ]
        pages = all_pages(log, EventFilter(camera, phrase, since, since + 9, query), 7)
        assert [event for page in pages for event in page.events] == expected
        assert {page.total for page in pages} == {len(expected)}


def test_a_cursor_holds_while_events_come_and_end(log):
    oldest, still_open, _ = (store(log, PARK, 5, ended) for ended in (6, None, 6))
    cursor = log.page(EventFilter(), 2).next
    log.add(replace(still_open, type="end", ended=9))
    store(log, PARK, 7, 8)
    assert log.page(EventFilter(), 2, cursor).events == [oldest]


def test_bad_cursors_and_ranges(log):
    with pytest.raises(InputError, match="cursor"):
        log.page(EventFilter(), 1, "next")
    with pytest.raises(InputError, match="Swap"):
        EventFilter(since=2, until=1)


def test_one_event_and_the_cameras(log):
    end, start = store(log, PARK, 1, 3.5, "yard"), store(log, PARK, 2)
    assert log.event(end.start_id) == log.event(end.id) == end
    assert (end.duration, log.event(start.id).duration) == (2.5, None)
    assert log.cameras() == ["door", "yard"]
    with pytest.raises(NotFound):
        log.event(2**70)


def test_a_page_takes_no_more_work_in_a_larger_log(log):
    def steps():
        taken = []
        log.database._db.set_progress_handler(lambda: taken.append(1), 10)
        log.page(EventFilter(since=50, until=90), 10, "70.0_1")
        log.page(EventFilter(phrase="bike", since=50, until=90), 10)
        log.search(limit=10), log.search("a", limit=10), log.search(phrase="carry", limit=10)
        log.search(phrase="nothing"), log.cameras(), log.event(1)
        log.database._db.set_progress_handler(None, 0)
        return len(taken)

    def fill(times):
        for time in times:
            store(log, TEXTS[time % 4], time, time + 1, "abc"[time % 3])

    fill(range(1, 300))
    small = steps()
    fill([*range(-1200, -1), *range(300, 1500)])
    assert steps() < 1.2 * small


@pytest.mark.parametrize("stored_format", [1, 2, 3])
def test_a_log_of_each_earlier_format_is_searched_by_the_watched_phrase(
    tmp_path, monkeypatch, stored_format
):
    shutil.copy(Path(__file__).parents[1] / "released/server" / EVENTS_FILE, tmp_path)
    with closing(sqlite3.connect(tmp_path / EVENTS_FILE)) as db, monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", database.MIGRATIONS[:stored_format])
        database._migrate(db, tmp_path)
    with closing(EventLog(tmp_path)) as log:
        assert log.page(EventFilter()).total == 3
        for typed in ("bike", "person riding a bicycle in the park"):
            assert [event.query for event in log.search(phrase=typed)] == ["ride:bicycle"]
