"""Making, listing and undoing a server's marks, and keeping its streams up to date with them."""

import logging
import threading
import time
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.paraphrases import meaning
from stream_hoi.pipeline.marks import Correction, ModelIdentity, corrected
from stream_hoi.pipeline.samples import PAST, Sample
from stream_hoi.queries import Query
from stream_hoi.results import Box, Mark, Verdict
from stream_hoi.server.backends.base import Backend
from stream_hoi.server.cameras.camera import Camera
from stream_hoi.server.errors import LimitExceeded, NotFound
from stream_hoi.server.events.log import EventLog
from stream_hoi.server.marks.fitting import examined_again, fit
from stream_hoi.server.marks.records import StoredMark, StoredSample, marked_query
from stream_hoi.server.marks.store import MarkStore

log = logging.getLogger(__name__)

MAX_PER_PHRASE, MAX_MARKS = 200, 5000
MAX_PICTURE_BYTES = 32 << 20

_MODEL_CHECK = 1.0  # Seconds between looks at whether the model has been swapped.
_CLOCK_SKEW = 5.0  # Seconds by which a caller's clock may be ahead.


class MarkManager:
    """All of a server's marks. Each change is stored, and has reached every stream, on return.

    It is thread-safe, and its methods block. After a model swap the marks go on applying if the
    new model reads their looks, while their pictures are examined again in the background.
    """

    def __init__(self, data: Path, backend: Backend, events: EventLog) -> None:
        self._store, self._backend, self._events = MarkStore(data), backend, events
        self._corrections: dict[str, Correction] = {}
        self._model = backend.engine.identity
        self._failures: dict[int, str] = {}  # Why this model could not examine a mark.
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._apply()
        self._thread = threading.Thread(target=self._follow_model, name="marks", daemon=True)
        self._thread.start()

    @property
    def problems(self) -> list[str]:
        marks = self._store.marks
        lost = [n for n in self._failures if n in marks and not marks[n].applies_to(self._model)]
        if not lost:
            return self._store.problems
        problem = f"This model cannot apply {len(lost)} marks. 'stream-hoi marks list' says why."
        return [*self._store.problems, problem]

    def mark_event(self, number: int, verdict: Verdict) -> Mark:
        """Say that an event was right or wrong. That replaces an earlier mark of it."""
        _require_right_or_wrong(verdict)
        event = self._events.event(number)
        query = marked_query(event.query, bool(event.object))
        if (sample := self._events.sample(event.start_id)) is None:
            if not (snapshot := self._events.snapshot(event.start_id)):
                raise InputError(f"Event {number} has no picture. Mark a later one.")
            sample = self._examine(snapshot, query, None)
        mark = _mark(verdict, query, sample, event.started, event.camera, event.start_id)
        return self._add(mark, sample.picture)

    def mark_missed(
        self, camera: Camera, text: str, when: float | None = None, box: Box | None = None
    ) -> Mark:
        """Say that a phrase was true on a camera, now or at a time in the last two minutes.

        It is about whoever scores best, unless a `box` in fractions of the frame is given. A
        point, which is a box of no size, will do.
        """
        query, now = marked_query(text), time.time()
        when = now if when is None else when
        if not -_CLOCK_SKEW <= now - when <= PAST:
            raise InputError(
                f"A camera remembers only its last {PAST} s. For another time, mark a picture."
            )
        if (moment := camera.job.moment(max(now - when, 0))) is None:
            raise InputError(
                "That camera has no frame of that time with somebody in it. Give another time."
            )
        # The camera's own wording is encoded already. Another can take seconds.
        watched = next((q for q in camera.queries if meaning(q) == meaning(query)), query)
        sample = moment.enrich(self._examine(moment.picture, watched, box))
        options = camera.watchlist.options
        rules = [rule for asked, rule in options.rules.items() if meaning(asked) == meaning(query)]
        given = [*(rule.threshold for rule in rules), options.threshold, sample.threshold]
        sample = replace(sample, threshold=next(filter(None, given)))
        return self._add(_mark("missed", query, sample, when, camera.name), moment.picture)

    def mark_picture(
        self, picture: bytes, text: str, verdict: Verdict, box: Box | None = None
    ) -> Mark:
        """Say that a phrase is right or wrong of someone in an image file. See `mark_missed`."""
        _require_right_or_wrong(verdict)
        if not 0 < len(picture) <= MAX_PICTURE_BYTES:
            raise InputError(f"A picture takes 1 byte to {MAX_PICTURE_BYTES >> 20} MiB.")
        query = marked_query(text)
        sample = self._examine(picture, query, box)
        return self._add(_mark(verdict, query, sample, time.time()), sample.picture)

    def undo(self, number: int) -> None:
        with self._lock:
            mark = self._stored(number)
            self._store.remove(number)
            self._apply({mark.meaning})

    def find(self, query: str = "", camera: str = "") -> list[Mark]:
        """The newest first: of a phrase and its paraphrases, or of all."""
        wanted = meaning(marked_query(query)) if query else None
        return [
            self._described(number, mark)
            for number, mark in reversed(self._store.marks.items())
            if wanted in (None, mark.meaning) and camera in ("", mark.camera)
        ]

    def of_events(self, start_ids: Container[int]) -> dict[int, Mark]:
        """The mark of each of these events that has one."""
        return {
            mark.event: self._described(number, mark)
            for number, mark in self._store.marks.items()
            if mark.event and mark.event in start_ids
        }

    def picture(self, number: int) -> bytes:
        """A mark's JPEG, with nothing drawn on it."""
        self._stored(number)
        return self._store.picture(number)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _stored(self, number: int) -> StoredMark:
        if (mark := self._store.marks.get(number)) is None:
            raise NotFound(f"There is no mark {number}. 'stream-hoi marks list' shows them.")
        return mark

    def _examine(self, picture: bytes, query: Query, box: Box | None) -> Sample:
        if box and not (0 <= box[0] <= box[2] <= 1 and 0 <= box[1] <= box[3] <= 1):
            raise InputError("A box is left, top, right and bottom, in fractions from 0 to 1.")
        if sample := self._backend.examine(picture, query, box):
            return sample
        where = "in that box" if box else "in the picture"
        raise InputError(f"The model finds no {query.actor} {where}, so a mark cannot help there.")

    def _add(self, mark: StoredMark, picture: bytes) -> Mark:
        with self._lock:
            earlier = self._same_as(mark)
            others = [each for number, each in self._store.marks.items() if number not in earlier]
            own = sum(each.meaning == mark.meaning for each in others)
            if own >= MAX_PER_PHRASE or len(others) >= MAX_MARKS:
                raise LimitExceeded(
                    f"A phrase takes {MAX_PER_PHRASE} marks, and a server {MAX_MARKS}. "
                    "Undo some, after exporting them to train a model."
                )
            number = self._store.add(mark, picture)
            for replaced in earlier:
                self._store.remove(replaced)
            self._apply({mark.meaning})
            return self._described(number, mark)

    def _same_as(self, mark: StoredMark) -> list[int]:
        """Marks of the same event, or of the same phrase in the very same crop."""

        def subject(each: StoredMark) -> tuple:
            if each.event:
                return each.event, each.time
            return each.meaning, each.sample.embeddings or each.time

        return [n for n, other in self._store.marks.items() if subject(other) == subject(mark)]

    def _apply(self, meanings: Container[str] | None = None) -> None:
        """Fit these phrases again, or all of them."""

        def is_stale(text: str) -> bool:
            return meanings is None or text in meanings

        kept = {text: each for text, each in self._corrections.items() if not is_stale(text)}
        marks = (mark for mark in self._store.marks.values() if is_stale(mark.meaning))
        self._corrections = kept | fit(marks, self._model)
        self._backend.set_marks(self._corrections)

    def _follow_model(self) -> None:
        while not self._closed.wait(_MODEL_CHECK):
            if (model := self._backend.engine.identity) != self._model:
                with self._lock:
                    self._model, self._failures = model, {}
                    self._apply()
            for number, mark in self._store.marks.items():
                if self._closed.is_set() or self._backend.engine.identity != model:
                    break
                if mark.sample.made_by != model and number not in self._failures:
                    self._examine_again(number, mark, model)

    def _examine_again(self, number: int, mark: StoredMark, model: ModelIdentity) -> None:
        try:
            new = examined_again(mark, self._store.picture(number), model, self._backend.examine)
            with self._lock:
                if number in self._store.marks and self._backend.engine.identity == model:
                    self._store.replace(number, new)
                    self._apply({mark.meaning})
        except (InputError, OSError) as error:
            self._failures = self._failures | {number: str(error)}
        except StreamHoiError as error:  # The engine or a worker is down, and says so itself.
            log.debug("Mark %d will be examined later. %s", number, error)

    def _described(self, number: int, mark: StoredMark) -> Mark:
        score, problem = mark.sample.score, ""
        correction = self._corrections.get(mark.meaning)
        if correction and mark.applies_to(self._model):
            score = corrected(score, float(correction.logits(mark.example.embeddings).mean()))
        elif number in self._failures:
            problem = self._failures[number]
        elif mark.sample.made_by != self._model:
            problem = "The new model has yet to examine its picture."
        else:
            problem = "The closer look has no say in this query, so only training can use it."
        about = mark.verdict, mark.query, mark.camera, mark.event, mark.time, mark.sample.box
        return Mark(number, *about, round(mark.sample.score, 4), round(score, 4), problem)


def _mark(
    verdict: Verdict, query: Query, sample: Sample, when: float, camera: str = "", event: int = 0
) -> StoredMark:
    stored = StoredSample.of(sample)
    return StoredMark(
        verdict=verdict,
        query=query.text,
        has_object=bool(query.object),
        camera=camera,
        event=event,
        time=when,
        sample=stored,
    )


def _require_right_or_wrong(verdict: str) -> None:
    if verdict not in ("right", "wrong"):
        raise InputError("An event or a picture is marked right or wrong.")
