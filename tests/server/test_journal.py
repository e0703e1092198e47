"""The event log, and the order in which events are stored and announced."""

import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest

from stream_hoi import Event, FrameResult, LoggedEvent, ServerError
from stream_hoi.server import journal as module
from stream_hoi.server.config import Retention
from stream_hoi.server.crew import Report
from stream_hoi.server.eventlog import FILE, EventLog
from stream_hoi.server.journal import Journal

DAY = 86_400


@pytest.fixture
def log(tmp_path):
    with closing(EventLog(tmp_path)) as opened:
        yield opened


def store(log, phrase, started, ended=None, camera="door", snapshot=b"jpeg"):
    start = log.add(
        LoggedEvent(0, "start", 0, camera, "person", *phrase.split(":"), 1, 0.5, started), snapshot
    )
    return log.add(replace(start, type="end", ended=ended)) if ended else start


def happen(journal, kind, number):
    event = Event(kind, number, "hold", "cup", number, 1, 0.5)
    result = FrameResult("door", 0, number, 480, 270, events=(event,))
    journal.record("stream", Report(result, time.time(), {number: bytes(20_000)}))


def test_search(log):
    ride, hold = (
        store(log, "ride:bicycle", 100, 200),
        store(log, "hold:100%_cup", 300, camera="yard"),
    )
    assert log.search() == [hold, ride]
    assert log.search(camera="yard") == [hold]
    assert log.search(phrase="A man is riding bicycles") == [ride]
    assert log.search(phrase="cycle") == log.search(phrase="' OR 1=1 --") == []
    assert log.search(since=150, until=160) == [ride]
    assert log.search(since=1000) == log.search(limit=1) == [hold]


def test_retention_by_age_spares_what_is_still_open(log):
    now = time.time()
    old = store(log, "ride:bicycle", now - 3 * DAY, now - 2 * DAY)
    kept = [store(log, "hold:cup", now - 1, now), store(log, "sit on:bed", now - 3 * DAY)]
    log.prune(Retention(days=1))
    assert (log.search(), log.snapshot(old.start_id)) == (kept, None)


def test_retention_by_size_drops_the_oldest_and_never_reuses_an_id(log):
    events = [
        store(log, "hold:cup", time.time(), time.time(), snapshot=bytes(50_000)) for _ in range(60)
    ]
    log.prune(Retention(megabytes=1))
    kept = log.search()
    assert 10 < len(kept) <= 20
    assert kept == events[::-1][: len(kept)]
    log.prune(Retention(megabytes=1e-6))
    assert store(log, "hold:cup", 1).id == events[-1].id + 1


def test_a_log_from_a_later_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ServerError, match="format 99"):
        EventLog(tmp_path)


def test_a_follower_that_falls_behind_misses_nothing(log, monkeypatch):
    monkeypatch.setattr(module, "_BACKLOG", 2)
    journal = Journal(log, Retention())
    following = iter(journal.follow())
    happen(journal, "start", 0)
    first = next(following)
    for number in range(1, 9):
        happen(journal, "start", number)
    journal.close()
    assert [event.id for event in (first, *following)] == list(range(1, 10))


def test_on_a_full_disk_events_are_announced_as_not_stored_and_ends_are_stored_later(log):
    journal = Journal(log, Retention())
    following = iter(journal.follow())
    happen(journal, "start", 1)
    log._db.execute("PRAGMA max_page_count = 1")  # SQLite now fails as it does on a full disk.
    happen(journal, "start", 2)
    assert [(event.id, event.stored) for event in islice(following, 2)] == [(1, True), (0, False)]
    assert "disk is full" in journal.problem

    log._db.execute("PRAGMA query_only = ON")
    happen(journal, "end", 1)
    assert not next(following).stored
    log._db.executescript("PRAGMA query_only = OFF; PRAGMA max_page_count = 100000")
    journal.upkeep()
    happen(journal, "end", 2)
    assert [(e.type, e.start_id, e.stored) for e in islice(following, 2)] == [
        ("end", 1, True),
        ("end", 0, True),
    ]
    assert (journal.problem, log.unended()) == ("", [])
