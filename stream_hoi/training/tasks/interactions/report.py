"""A page that shows how each class did on validation, and what the model looked at."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from stream_hoi.pipeline.candidates import Candidates
from stream_hoi.queries import Query
from stream_hoi.results import Interaction
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.evaluation.metrics import average_precision
from stream_hoi.training.evaluation.scorer import Prediction
from stream_hoi.training.features.extraction import sample_frames
from stream_hoi.training.tasks.validation import Validation
from stream_hoi.video.drawing import annotate
from stream_hoi.video.frame import scaled
from stream_hoi.video.stills import encode_image

_PICTURE_SIDE = 400
_ILLUSTRATED_CLASSES = 50


@dataclass(frozen=True)
class _Picture:
    """A frame with a detection drawn on it, as base64."""

    caption: str
    jpeg: str


@dataclass(frozen=True)
class _Class:
    """One row of the report."""

    query: Query
    examples: int
    held_out: int
    average_precision: float
    found: int
    false_alarms: int
    pictures: list[_Picture]


def write_report(
    file: Path, corpus: Corpus, results: Sequence[Validation[Candidates]], threshold: float
) -> None:
    """The page is one file, with its pictures inside it."""
    counts = Counter(q for clip in corpus.clips for q in clip.example.labels)
    sections = [(result, list(_classes(result, counts, threshold))) for result in results]
    checked = {row.query for _, rows in sections for row in rows}
    pages = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    page = pages.get_template("report.html").render(
        sections=sections, threshold=threshold, unchecked=sorted(counts.keys() - checked)
    )
    file.write_text(page, "utf-8")


def _classes(
    result: Validation[Candidates], counts: Counter[Query], threshold: float
) -> Iterator[_Class]:
    for place, column in enumerate(np.flatnonzero(result.truth.any(0)).tolist()):
        query = result.scorer.dataset.queries[column]
        scores, truth = result.scores[:, column], result.truth[:, column]
        order = np.argsort(-scores)
        right, wrong = order[truth[order]], order[~truth[order] & (scores[order] >= threshold)]
        shown = {right[-1]: "Weakest", right[0]: "Best"} | dict.fromkeys(wrong[:1], "False alarm")
        pictures = [
            _picture(result.predictions[row], column, query, f"{title}, {scores[row]:.2f}")
            for row, title in shown.items()
            if place < _ILLUSTRATED_CLASSES
        ]
        precision = average_precision(scores.tolist(), truth.tolist(), len(right))
        found = int((scores[right] >= threshold).sum())
        yield _Class(query, counts[query], len(right), precision, found, len(wrong), pictures)


def _picture(prediction: Prediction[Candidates], column: int, query: Query, title: str) -> _Picture:
    """The frame where the query scored best, with that detection drawn."""
    own = {n: found.select(found.queries == column) for n, found in prediction.frames.items()}
    number = max(own, key=lambda n: own[n].scores.max(initial=0))
    frame, best = next(islice(sample_frames(prediction.example), number, None)), own[number]
    scale = _PICTURE_SIDE / max(frame.size)
    drawn = [
        Interaction(query.verb, query.object, score, tuple(person), tuple(thing), 1, 2)
        for score, person, thing in zip(
            best.scores[:1], scale * best.person_boxes, scale * best.object_boxes, strict=False
        )
    ]
    jpeg = encode_image(annotate(frame.rgb(scaled(frame.size, _PICTURE_SIDE)), drawn))
    return _Picture(f"{title}: {prediction.example.path.name}", b64encode(jpeg).decode())
