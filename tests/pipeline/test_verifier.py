"""Whole phrases on the default model. The pictures are scikit-image's samples."""

import cv2
import numpy as np
import pytest
from skimage import data

import media
from stream_hoi import Client, InputError
from stream_hoi.model.config import VERIFIED_THRESHOLD
from stream_hoi.model.verifier import fulfilment, with_boxes

PHOTOGRAPHER, ASTRONAUT = media.photograph(), data.astronaut()


def best_scores(detector, picture, queries):
    (result,) = detector.detect(picture, queries, threshold=0)
    found = (*result.interactions, *result.actions)
    return [max(each.score for each in found if each.query == query) for query in queries]


@pytest.mark.parametrize(
    ("picture", "true", "false"),
    [
        (PHOTOGRAPHER, "person photographing with a camera", "person washing a camera"),
        (PHOTOGRAPHER, "person photographing with a camera", "person holding a gun"),
        (PHOTOGRAPHER, "person without a helmet", "person wearing a helmet"),
        (PHOTOGRAPHER, "person without a hat", "person without a coat"),
        (
            PHOTOGRAPHER,
            "man in a black coat photographing with a camera",
            "man in a red coat photographing with a camera",
        ),
        (ASTRONAUT, "person wearing an orange spacesuit", "person wearing a green spacesuit"),
    ],
)
def test_every_word_counts(detector, picture, true, false):
    believed, doubted = best_scores(detector, picture, [true, false])
    assert believed > VERIFIED_THRESHOLD + 0.1
    assert doubted < VERIFIED_THRESHOLD - 0.1


def test_nothing_is_said_to_be_missing_from_someone_too_small_to_see(detector):
    tiny = cv2.resize(PHOTOGRAPHER, (80, 45), interpolation=cv2.INTER_AREA)
    assert best_scores(detector, tiny, ["person without a helmet"])[0] < 0.2


@pytest.mark.parametrize("thing", ["shoes", "a watch", "a phone", "a helmet or gloves"])
def test_what_is_easily_overlooked_is_not_said_to_be_missing(detector, thing):
    with pytest.raises(InputError, match="too small or too hidden"):
        list(detector.detect(PHOTOGRAPHER, f"person without {thing}"))


def test_a_phrase_with_no_object_is_an_action_with_events_here_and_on_a_server(
    detector, server, clip
):
    results = list(detector.detect(clip, query := "worker without a helmet", masks=True))
    (action,) = results[-1].actions
    assert (action.actor, action.action, action.query) == ("person", "without helmet", query)
    assert action.mask.decode()[120:200, 110:160].mean() > 0.9  # His coat.
    assert not any(result.interactions for result in results)
    events = [(e.type, e.object, e.query, e.track) for result in results for e in result.events]
    assert events == [(kind, "", query, action.track) for kind in ("start", "end")]
    with Client(server.address) as client:
        assert list(client.detect(clip, query, masks=True)) == results


def test_one_look_starts_no_event(detector):
    """At 25 frames a second the person is gone before a second look is due."""
    frames = [PHOTOGRAPHER] * 6 + [0 * PHOTOGRAPHER] * 10
    results = list(detector.detect(frames, "person without a helmet"))
    assert [bool(result.actions) for result in results] == [True] + [False] * 15


def test_a_model_without_a_verifier_refuses_what_it_would_ignore(toy_detector):
    assert next(toy_detector.detect(PHOTOGRAPHER, "person sitting on a bed")).interactions
    for query in ("man in a red coat carrying a box", "person falling", "wear:no helmet"):
        with pytest.raises(InputError, match="no verifier"):
            list(toy_detector.detect(PHOTOGRAPHER, query))


def test_opposite_conditions_cannot_both_reach_the_threshold():
    margins = np.linspace(0.001, 9, 50)
    assert (fulfilment(-margins) < VERIFIED_THRESHOLD).all()
    assert fulfilment(margins)[-1] > 0.99


def test_the_boxes_rank_a_score_but_never_move_it_across_the_threshold():
    random = np.random.default_rng(0)
    logits, pairs = random.normal(0, 4, 1000), random.random(1000)
    assert ((with_boxes(logits, pairs) > VERIFIED_THRESHOLD) == (logits > 0)).all()
    assert (with_boxes(logits, pairs) >= with_boxes(logits, pairs / 2)).all()
