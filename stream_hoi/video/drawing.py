"""Boxes and labels on a picture."""

import colorsys
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.results import Action, Box, Interaction, label

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_LABELS_PER_PERSON = 4

Pixels = NDArray[np.uint8]
Colour = tuple[int, ...]


def annotate(
    rgb: Pixels, interactions: Sequence[Interaction], actions: Sequence[Action] = ()
) -> Pixels:
    """A copy with each person in a colour of their own, joined to the objects they use."""
    picture = np.array(rgb, order="C")
    scale = max(max(picture.shape) / 1280, 0.6)
    width = max(1, round(2 * scale))
    labels = []
    for track in {done.track for done in actions}:
        own = [done for done in actions if done.track == track][:_LABELS_PER_PERSON]
        colour, (corner, opposite) = _colour(track), _corners(own[0].box)
        if own[0].mask:
            covered = own[0].mask.decode()
            picture[covered] = picture[covered] // 2 + np.array(colour, np.uint8) // 2
        cv2.rectangle(picture, corner, opposite, colour, width)
        labels.append(([_line(done) for done in own], (corner[0], opposite[1]), colour))
    by_person = defaultdict(list)
    for found in interactions:
        by_person[found.person_track].append(found)
    for track, doings in by_person.items():
        colour, person = _colour(track), doings[0].person_box
        shown = doings[:_LABELS_PER_PERSON]
        cv2.rectangle(picture, *_corners(person), colour, width + 1)
        for found in shown:
            cv2.rectangle(picture, *_corners(found.object_box), (255, 255, 255), width + 2)
            cv2.rectangle(picture, *_corners(found.object_box), colour, width)
            cv2.line(
                picture, _centre(person), _centre(found.object_box), colour, width, cv2.LINE_AA
            )
        labels.append(([_line(found) for found in shown], _corners(person)[0], colour))
    for lines, corner, colour in labels:  # Last, so that no box is drawn over one.
        _label(picture, lines, corner, colour, 0.65 * scale)
    return picture


def _line(found: Interaction | Action) -> str:
    return f"{label(found.query)} {found.score:.2f}"


def _label(
    picture: Pixels, lines: list[str], at: tuple[int, int], fill: Colour, size: float
) -> None:
    """Write a label: above the point if there is room, and always inside the picture."""
    width = max(cv2.getTextSize(line, _FONT, size, 1)[0][0] for line in lines) + 8
    height = round(34 * size)
    x, y = max(0, min(at[0], picture.shape[1] - width)), max(0, at[1] - height * len(lines))
    cv2.rectangle(picture, (x, y), (x + width, y + height * len(lines)), fill, cv2.FILLED)
    for row, line in enumerate(lines, start=1):
        origin = (x + 4, y + row * height - height // 4)
        cv2.putText(picture, line, origin, _FONT, size, (0, 0, 0), 1, cv2.LINE_AA)


def _colour(track: int) -> Colour:
    """A track's colour. Steps of the golden ratio keep neighbouring tracks' hues apart."""
    return tuple(round(255 * v) for v in colorsys.hsv_to_rgb(track * 0.618 % 1, 0.65, 1.0))


def _corners(box: Box) -> tuple[tuple[int, int], tuple[int, int]]:
    x1, y1, x2, y2 = map(round, box)
    return (x1, y1), (x2, y2)


def _centre(box: Box) -> tuple[int, int]:
    return round((box[0] + box[2]) / 2), round((box[1] + box[3]) / 2)
