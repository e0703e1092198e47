"""Actions, masks and relationships from the default model."""

import cv2
import numpy as np
import pytest

import media
from engines import watched
from stream_hoi import Client, InputError, Raw
from stream_hoi.model.config import ActionConfig
from stream_hoi.pipeline.actors import ActorDetections, resolve
from stream_hoi.pipeline.masks import segment
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.queries import parse_actions
from stream_hoi.video.feed import Feed

ASKING = {"actions": ["Person:photographing with a camera", "dog:run"], "threshold": 0.02}


def test_an_action_has_a_track_a_mask_and_events_locally_and_through_grpc(detector, server, clip):
    results = list(
        detector.detect(clip, "ride:horse", masks=True, relationships=3, fps=5, **ASKING)
    )
    best = [result.actions[0] for result in results]
    assert {(done.actor, done.action, done.track) for done in best} == {
        ("Person", "photographing with a camera", best[0].track)
    }
    own = [e for result in results for e in result.events if e.track == best[0].track]
    assert [(e.type, e.actor, e.object) for e in own] == [
        ("start", "Person", ""),
        ("end", "Person", ""),
    ]

    mask = best[0].mask.decode()
    assert mask.shape == (270, 480)
    assert mask[120:200, 110:160].mean() > 0.9  # His coat.
    assert not mask[:, 320:].any()
    assert any(pair.subject == "person" for pair in results[0].relationships)
    with Client(server.address) as client:
        assert (
            list(client.detect(clip, "ride:horse", masks=True, relationships=3, fps=5, **ASKING))
            == results
        )


def test_a_still_image_works(detector):
    (result,) = detector.detect(media.photograph(), **ASKING)
    assert result.actions[0].actor == "Person"


def test_a_stream_without_actions_never_starts_the_action_graph(engine):
    scheduler = Scheduler(watched(engine, pytest.fail, "actions"))
    feed = Feed("feed", [Raw("rgb24", 480, 270, media.photograph().tobytes())], False)
    assert [analysed.result.actions for analysed in scheduler.open(feed, Options())] == [()]
    scheduler.close()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"actions": "dog"}, "like 'dog:run'"),
        ({"actions": "dgo:run"}, "no actor 'dgo'. Did you mean dog"),
        ({"actions": "person:horse"}, "Did you mean feed horse or ride horse"),
        ({"masks": True}, "Masks are made for actions"),
    ],
)
def test_what_the_head_cannot_answer_is_named(detector, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        list(detector.detect(media.photograph(), **settings))


def test_a_plain_verb_covers_its_variants_and_an_untaught_actor_picks_among_plain_actions():
    actions, pairs = ("none", "run", "walk", "walk dog"), ((0, 0), (1, 1), (1, 2), (1, 3))
    card = ActionConfig(
        design={}, labels={"objects": ("dog", "person"), "actions": actions, "pairs": pairs}
    )
    found = ActorDetections(None, np.array([0.5]), None, np.array([[0, 0.15, 0.05, 0.8]]), None)
    queries = ["person:walk", "person:walk dog", "dog:run", "dog:walk"]
    scores = [resolve(query, card).score(found, 0) for query in parse_actions(queries)]
    assert scores == [0.425, 0.4, 0.375, 0.125]


def test_a_mask_follows_the_colour_of_any_object():
    picture = np.full((200, 300, 3), 30, np.uint8)
    cv2.fillPoly(
        picture, [np.array([(100, 100), (150, 50), (200, 100), (150, 150)])], (200, 40, 40)
    )
    mask, truth = (
        segment(picture, np.array([100.0, 50, 200, 150]), None).decode(),
        picture[..., 0] > 99,
    )
    assert (mask & truth).sum() / (mask | truth).sum() > 0.75  # The filled box has 0.5.


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (300, 200, 300, 200), (0, 0, 300, 200)])
def test_a_box_of_any_size_can_be_segmented(box):
    picture = np.zeros((200, 300, 3), np.uint8)
    assert segment(picture, np.array(box, float), np.ones((48, 48), np.float32)).size == (200, 300)
