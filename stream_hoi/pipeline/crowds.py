"""Frames with more people than the detector has rows. It is run again without those it found."""

import numpy as np

from stream_hoi.engine.graphs import Detections
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.pipeline.candidates import LIKELY, likely_people


def is_full(found: Detections) -> bool:
    """Whether every row of one pass holds somebody, so that others may have been left out."""
    return bool(found.people.min() >= LIKELY)


def taken(found: Detections) -> Floats:
    """The boxes to leave out of the next pass. One around a group would hide its members."""
    boxes = found.person_boxes[likely_people(found.people, found.person_boxes)]
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    members = ((centres > boxes[:, :2]) & (centres < boxes[:, 2:])).all(axis=2).sum(axis=0) - 1
    return boxes[members < 3]


def joined(found: Detections, more: Detections) -> Detections | None:
    """Both passes as one, or None if the second has nobody new."""
    people = np.concatenate([found.people, more.people])
    boxes = np.concatenate([found.person_boxes, more.person_boxes])
    new = (likely := likely_people(people, boxes))[likely >= len(found.people)]
    if len(likely) <= len(likely_people(found.people, found.person_boxes)):
        return None
    kept = np.concatenate([np.arange(len(found.people)), new])
    return Detections(
        np.concatenate([found.scores, more.scores])[kept],
        np.concatenate([found.objects, more.objects + len(found.object_boxes)])[kept],
        people[kept],
        boxes[kept],
        np.concatenate([found.object_boxes, more.object_boxes]),
        found.entry,
    )
