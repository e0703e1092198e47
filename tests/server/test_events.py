"""The event log, and the order in which events are stored and announced."""

import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest

from programs import event_result
from stream_hoi import LoggedEvent, ServerError
from stream_hoi.results import Clip
from stream_hoi.server.config import Retention
from stream_hoi.server.data_folder import EVENTS_FILE
from stream_hoi.server.events import database
from stream_hoi.server.events import dispatcher as module
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.server.events.log import Attachments, EventLog

DAY = 86_400


@pytest.fixture
def log(tmp_path):
    with closing(EventLog(tmp_path)) as opened:
        yield opened


def store(log, phrase, started, ended=None, camera="door", snapshot=b"jpeg"):
    start = log.add(
        LoggedEvent(0, "start", 0, camera, "person", *phrase.split(":"), 1, 0.5, started),
        Attachments(snapshot),
    )
    return log.add(replace(start, type="end", ended=ended)) if ended else start


def happen(dispatcher, kind, number):
    dispatcher.record("stream", event_result(kind, number, snapshot=bytes(20_000)))


def prune(log, retention):
    while log.prune(retention):
        pass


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
    prune(log, Retention(days=1))
    assert (log.search(), log.snapshot(old.start_id)) == (kept, None)


def test_retention_by_size_drops_the_oldest_and_never_reuses_an_id(log):
    events = [
        store(log, "hold:cup", time.time(), time.time(), snapshot=bytes(50_000)) for _ in range(60)
    ]
    prune(log, Retention(megabytes=1))
    kept = log.search()
    assert 10 < len(kept) <= 20
    assert kept == events[::-1][: len(kept)]
    prune(log, Retention(megabytes=1e-6))
    assert store(log, "hold:cup", 1).id == events[-1].id + 1


def test_a_log_from_a_later_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / EVENTS_FILE)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ServerError, match="format 99"):
        EventLog(tmp_path)


def test_a_migration_is_applied_once_and_wholly_or_not_at_all(tmp_path, monkeypatch):
    def format_and_notes():
        with closing(sqlite3.connect(tmp_path / EVENTS_FILE)) as db:
            db.row_factory = sqlite3.Row
            notes = [dict(row).get("note") for row in db.execute("SELECT * FROM events")]
            return db.execute("PRAGMA user_version").fetchone()[0], notes

    with closing(EventLog(tmp_path)) as log:
        event = store(log, "hold:cup", 1)
    so_far = database.MIGRATIONS
    add = "ALTER TABLE events ADD COLUMN note TEXT NOT NULL DEFAULT ''"
    fill = "UPDATE events SET note = note || verb || ':' || object"

    monkeypatch.setattr(database, "MIGRATIONS", [*so_far, (add,), (fill, "UPDATE nothing")])
    with pytest.raises(ServerError):
        EventLog(tmp_path)
    assert format_and_notes() == (len(so_far), [None])

    monkeypatch.setattr(database, "MIGRATIONS", [*so_far, (add,), (fill,)])
    for _ in range(2):
        with closing(EventLog(tmp_path)) as log:
            assert log.search() == [event]
        assert format_and_notes() == (len(so_far) + 2, ["hold:cup"])


def test_a_subscriber_that_falls_behind_misses_nothing(log, monkeypatch):
    monkeypatch.setattr(module, "_BACKLOG", 2)
    dispatcher = EventDispatcher(log, Retention())
    events = iter(dispatcher.subscribe())
    happen(dispatcher, "start", 0)
    first = next(events)
    for number in range(1, 9):
        happen(dispatcher, "start", number)
    dispatcher.close()
    assert [event.id for event in (first, *events)] == list(range(1, 19))  # With their ends.


def test_on_a_full_disk_events_are_announced_as_not_stored_and_ends_are_stored_later(log):
    dispatcher = EventDispatcher(log, Retention())
    events = iter(dispatcher.subscribe())
    happen(dispatcher, "start", 1)
    log.database._db.execute("PRAGMA max_page_count = 1")  # It now fails as on a full disk.
    happen(dispatcher, "start", 2)
    assert [(event.id, event.stored) for event in islice(events, 2)] == [(1, True), (0, False)]
    assert "disk is full" in dispatcher.problem

    log.database._db.execute("PRAGMA query_only = ON")
    happen(dispatcher, "end", 1)
    assert not next(events).stored
    log.database._db.executescript("PRAGMA query_only = OFF; PRAGMA max_page_count = 100000")
    dispatcher.checkpoint()
    happen(dispatcher, "end", 2)
    assert [(e.type, e.start_id, e.stored) for e in islice(events, 2)] == [
        ("end", 1, True),
        ("end", 0, True),
    ]
    assert (dispatcher.problem, log.unended()) == ("", [])


def test_old_clips_go_before_old_events_do(log):
    events = [store(log, "hold:cup", time.time(), time.time()) for _ in range(30)]
    for event in events:
        log.attach(event.start_id, Attachments(clip=Clip(bytes(100_000), 0, 1)))
    prune(log, Retention(megabytes=1))
    kept = [log.clip(event.start_id) is not None for event in events]
    assert len(log.search()) == 30
    assert kept == sorted(kept) and 5 <= sum(kept) < 10
