"""A sample and a mark as they are stored. Their picture is kept beside them."""

from base64 import b64decode, b64encode
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field

from stream_hoi import english
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.errors import InputError
from stream_hoi.language import words
from stream_hoi.language.scanner import NEGATIONS
from stream_hoi.paraphrases import meaning
from stream_hoi.pipeline.marks import Example, ModelIdentity
from stream_hoi.pipeline.samples import Sample
from stream_hoi.queries import Query
from stream_hoi.results import Box, Verdict
from stream_hoi.settings import Settings, Versioned

_ACTORS = (english.PEOPLE | words.ACTORS) - words.MOSTLY_VERBS

Score = Annotated[float, Field(ge=0, le=1)]


def marked_query(text: str, has_object: bool | None = None) -> Query:
    """Read any text that an event can have: a phrase, `verb:object` or `actor:action`.

    Unless `has_object` tells the last two apart, the first word does.
    """
    left, colon, _ = text.partition(":")
    if has_object is None:
        has_object = left.strip().lower() not in _ACTORS
    if colon and not has_object and NEGATIONS.isdisjoint(english.words_of(text)):
        return Query.parse_action(text)
    try:
        return Query.parse(text)
    except InputError:
        if not colon:
            raise
        return Query.parse_label(text)


def _decoded(text: str) -> Floats:
    return np.frombuffer(b64decode(text, validate=True), "<f2").astype(np.float32)


def _unit_vector(text: str) -> str:
    if not 0.9 < np.linalg.norm(_decoded(text)) < 1.1:
        raise ValueError("it is not an embedding")
    return text


class StoredSample(Settings):
    """A `Sample` without its picture."""

    box: Box
    score: Score
    threshold: Score
    made_by: ModelIdentity
    embeddings: tuple[Annotated[str, AfterValidator(_unit_vector)], ...]
    """Little-endian float16, in Base64."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        packed = (each.astype("<f2").tobytes() for each in sample.embeddings)
        return cls(
            box=sample.box,
            score=min(sample.score, 1),
            threshold=sample.threshold,
            made_by=sample.made_by,
            embeddings=tuple(b64encode(each).decode() for each in packed),
        )

    def sample(self, picture: bytes) -> Sample:
        embeddings = tuple(map(_decoded, self.embeddings))
        return Sample(picture, self.box, embeddings, self.score, self.threshold, self.made_by)


class StoredMark(Versioned):
    """One mark's file."""

    FORMAT: ClassVar[int] = 1

    verdict: Verdict
    query: str
    has_object: bool | None = None
    camera: str = ""
    event: int = 0
    time: float
    sample: StoredSample

    @cached_property
    def meaning(self) -> str:
        """Empty if the query is one that this release refuses."""
        try:
            return meaning(marked_query(self.query, self.has_object))
        except InputError:
            return ""

    @cached_property
    def example(self) -> Example:
        """A false alarm counts as one, even if a later model scores its one picture low."""
        sample, is_true = self.sample, self.verdict != "wrong"
        score = max(sample.score, sample.threshold) if self.event and not is_true else sample.score
        embeddings = np.array(list(map(_decoded, sample.embeddings)))
        return Example(is_true, embeddings, score, sample.threshold)

    def applies_to(self, model: ModelIdentity) -> bool:
        sample = self.sample
        return bool(self.meaning and sample.embeddings) and sample.made_by.encoder == model.encoder
