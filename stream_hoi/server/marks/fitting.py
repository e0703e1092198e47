"""From stored marks to the corrections that a stream takes, for whichever model is loaded."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from stream_hoi.errors import InputError
from stream_hoi.pipeline.marks import Correction, ModelIdentity, identity
from stream_hoi.pipeline.samples import Sample
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.pipeline.stills import examine
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.server.marks.records import StoredMark, StoredSample, marked_query
from stream_hoi.server.marks.store import MarkStore

log = logging.getLogger(__name__)

Examine = Callable[[bytes, Query, Box | None], Sample | None]


def fit(marks: Iterable[StoredMark], model: ModelIdentity) -> dict[str, Correction]:
    """By each phrase's meaning. Marks whose looks another encoder made are left out."""
    phrases: dict[str, list[StoredMark]] = {}
    for mark in marks:
        if mark.applies_to(model):
            phrases.setdefault(mark.meaning, []).append(mark)
    return {
        meaning: Correction.fit(model.encoder, [mark.example for mark in own])
        for meaning, own in phrases.items()
    }


def examined_again(
    mark: StoredMark, picture: bytes, model: ModelIdentity, examine: Examine
) -> StoredMark:
    """The mark with another model's score of its picture. Its looks stay if that model reads them.

    Raises InputError if the model refuses the phrase or finds nobody in the box.
    """
    old = mark.sample.sample(picture)
    if (new := examine(picture, marked_query(mark.query, mark.has_object), old.box)) is None:
        raise InputError("This model finds nobody in its box.")
    if not new.embeddings and old.embeddings:
        raise InputError("This model takes no closer look for that phrase.")
    if old.embeddings and old.made_by.encoder == new.made_by.encoder:
        new = replace(new, embeddings=old.embeddings)
    sample = StoredSample.of(replace(new, box=old.box, made_by=model))
    return StoredMark(**mark.model_dump(exclude={"sample"}), sample=sample)


def read_corrections(data: Path, scheduler: Scheduler | None = None) -> dict[str, Correction]:
    """A data folder's marks, for `Options.marks`. It changes no file, so a server may be running.

    Given a `Detector`'s scheduler, marks that another model made are examined again by its own.
    Without one they are fitted for the model of the newest mark.
    """
    store = MarkStore(data)
    for problem in store.problems:
        log.warning("%s", problem)
    if not (marks := dict(store.marks)):
        return {}
    if scheduler is None:
        return fit(marks.values(), marks[max(marks)].sample.made_by)
    model = identity(scheduler.engine)
    for number, mark in store.marks.items():
        if mark.sample.made_by != model:
            try:
                picture = store.picture(number)
                marks[number] = examined_again(mark, picture, model, partial(examine, scheduler))
            except (InputError, OSError) as error:
                if not mark.applies_to(model):
                    log.warning("Mark %d is left out. %s", number, error)
    return fit(marks.values(), model)
