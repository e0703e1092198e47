"""Times history, marks, clips and crowds through each interface, small and large.

    python benchmarks/review.py DATA [PART...]

It prints tables of docs/performance.md. Run it on an otherwise idle machine.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import footage
from harness import Server, command, drained, serving, show
from stream_hoi import Detector
from stream_hoi.server.events.history import EventFilter
from stream_hoi.server.events.log import EventLog

PHRASE = "person talking on a phone"
DEEDS = (("carry", "package"), ("ride", "bicycle"), ("hold", "cup"), ("walk", "dog"))

Times = dict[str, float]


def history(_: Path, scratch: Path) -> None:
    sizes = (1000, 1_000_000)
    show("Milliseconds", {f"{n:,} events": _history(n, scratch / str(n)) for n in sizes})


def _history(count: int, folder: Path) -> Times:
    _fill_log(count, folder)
    export = "events", "--output", folder / "all.csv"
    with serving("--data", folder) as server:
        search, remote = ("events", "--phrase=bike"), ("--server", server.address)
        return {
            "A search by word, with its count: gRPC": _ms(
                lambda: server.client.page(EventFilter(phrase="bike"))
            ),
            "The same on the page": _ms(lambda: _get(server, "api/history?phrase=bike")),
            "The same by `events`": _ms(lambda: command(*search, "--data", folder)),
            "All of them as CSV": _ms(lambda: command(*export, "--data", folder), 1),
            "The same with `--server`": _ms(lambda: command(*export, *remote), 1),
        }


def _fill_log(count: int, folder: Path) -> None:
    """One event a second on 20 cameras, until now."""
    folder.mkdir()
    began = time.time() - count - 60
    rows = (
        (2 * n + 1 + is_end, kind, 2 * n + 1, str(n % 20), *deed, began + n, ended)
        for n, deed in zip(range(count), cycle(DEEDS))
        for is_end, (kind, ended) in enumerate((("start", None), ("end", began + n + 5)))
    )
    insert = """INSERT INTO events
    (id, type, start_id, camera, verb, object, started, ended, actor, track, score, words)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'person', 1, 0.7, '')"""
    with closing(EventLog(folder)) as log:
        log.database.transaction(lambda db: db.executemany(insert, rows))


def marks(data: Path, scratch: Path) -> None:
    pictures, columns = sorted((data / "field/drivers/train").iterdir()), {}
    with serving("--data", scratch) as server:
        client, remote = server.client, ("--server", server.address)
        todo = zip(pictures, cycle(("right", "wrong")))

        def mark() -> None:
            picture, verdict = next(todo)
            client.mark_picture(picture.read_bytes(), PHRASE, verdict)

        def mark_by_command() -> None:
            picture, verdict = next(todo)
            command("marks", verdict, picture, "-q", PHRASE, *remote)

        for count in (2, 100):
            while len(client.marks()) < count:
                mark()
            columns[f"{count} marks"] = {
                "Listing them: gRPC": _ms(client.marks),
                "The same on the page": _ms(lambda: _get(server, "api/marks")),
                "The same by `marks list`": _ms(lambda: command("marks", "list", *remote)),
                "Marking a picture, with its analysis: gRPC": _ms(mark),
                "The same by `marks right`": _ms(mark_by_command),
            }
    show("Milliseconds", columns)


def clips(data: Path, scratch: Path) -> None:
    """At a threshold so low that every phrase has an event."""
    columns = {}
    for video in (data / "field/shops/train/shops_001.mp4", data / "cameras/juggle_720p.mp4"):
        detect = "detect", video, "--fps=1", "--threshold=0.001", "-q", "person standing"
        plain, cut = (
            command(*detect, *more)[0] for more in ((), ("--clips", scratch / video.stem))
        )
        columns[video.name] = {
            "`detect --fps 1`": 1000 * plain,
            "The same with `--clips`": 1000 * cut,
            "(clips written)": len(list((scratch / video.stem).rglob("*.mp4"))),
        }
    show("Milliseconds", columns)


def crowd(data: Path, scratch: Path) -> None:
    columns = {}
    with Detector() as detector, serving() as server:
        for rows, across in ((1, 1), (2, 3), (5, 6)):
            pictures = islice(footage.crowd(data / "cameras/juggle_720p.mp4", rows, across), 96)
            video = footage.encode(pictures, scratch / f"{rows}.mp4")
            asked = {"queries": "person standing", "fps": 5, "threshold": 0}
            for each in (detector, server.client):
                next(each.detect(video, **asked))
            results, seconds = drained(detector.detect(video, **asked))
            columns[f"{rows * across} in view"] = {
                "A frame at `--fps 5`: Python": 1000 * seconds,
                "The same through gRPC": 1000 * drained(server.client.detect(video, **asked))[1],
                "(people scored)": median(len(result.actions) for result in results),
            }
    show("Milliseconds", columns)


def _get(server: Server, route: str) -> bytes:
    with urlopen(server.page + route) as response:
        return response.read()


def _ms(work: Callable[[], object], runs: int = 3) -> float:
    return 1000 * median(drained(work() for _ in range(1))[1] for _ in range(runs))


if __name__ == "__main__":
    for part in sys.argv[2:] or ["history", "marks", "clips", "crowd"]:
        with tempfile.TemporaryDirectory() as folder:
            globals()[part](Path(sys.argv[1]), Path(folder))
