"""Fitting marks, on made-up embeddings, and what they do to a stream's results."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import media
from stream_hoi import Query, Raw
from stream_hoi.engine.graphs import Detections
from stream_hoi.paraphrases import meaning
from stream_hoi.pipeline.marks import MAX_LOOKS, Correction, Example, corrected
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.samples import MOST_LOOKS, Sample
from stream_hoi.pipeline.stages.marks import rank_marked
from stream_hoi.pipeline.stills import examine
from stream_hoi.queries import parse_queries
from stream_hoi.video.stills import encode_image


def looks(camera, person, count=1, deed=0.0, seed=0):
    """About as far apart as SigLIP's: 0.04 for a person, 0.15 on a camera, and 0.45 beyond."""

    def direction(*key):
        return np.random.default_rng(key).normal(size=768) / 768**0.5

    base = 0.74 * direction(0) + 0.55 * direction(1, camera) + 0.33 * direction(2, camera, person)
    noise = [0.2 * direction(3, camera, person, seed, n) for n in range(count)]
    vectors = base + deed * direction(4) + noise
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def after(examples, score, embeddings):
    return corrected(score, Correction.fit("", examples).logits(embeddings).mean())


def test_one_wrong_mark_silences_that_person_and_nobody_else():
    marked = [Example(False, looks(0, 0, 4), 0.75, 0.5)]
    assert after(marked, 0.75, looks(0, 0, seed=1)) < 0.35
    assert after(marked, 0.75, looks(0, 1)) > 0.7
    assert after(marked, 0.75, looks(1, 0)) == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize("right", [0, 1])
def test_many_wrong_marks_leave_a_camera_s_other_people_their_events(right):
    marked = [Example(n < right, looks(0, n), 0.7, 0.5) for n in range(20)]
    assert after(marked, 0.75, looks(0, 99, deed=0.3)) > 0.6


def test_a_mark_is_held_against_the_threshold_that_its_event_had():
    assert after([Example(False, looks(0, 0), 0.12, 0.1)], 0.12, looks(0, 0, seed=1)) < 0.05
    assert after([Example(True, looks(0, 0), 0.6, 0.9)], 0.6, looks(0, 0)) > 0.93


def test_ten_marks_teach_the_deed_for_new_people_on_that_camera_alone():
    marked = [Example(n < 5, looks(0, n, deed=0.4 * (n < 5)), 0.2, 0.5) for n in range(10)]
    assert after(marked, 0.2, looks(0, 99, deed=0.4)) > 0.6
    assert after(marked, 0.2, looks(0, 99)) < 0.3
    assert after(marked, 0.2, looks(1, 99)) == pytest.approx(0.2, abs=0.03)


def test_sure_and_contradictory_marks_give_a_bounded_fit():
    assert after([Example(True, looks(0, 0), 0.0, 0.5)], 0.0, looks(0, 0)) > 0.5
    marked = [Example(n % 2 == 0, looks(0, 0, MOST_LOOKS), 1.0, 0.5) for n in range(200)]
    assert len(Correction.fit("", marked).looks) <= MAX_LOOKS
    assert after(marked, 1.0, looks(0, 0)) == pytest.approx(0.5, abs=0.05)


def test_a_sample_keeps_the_looks_that_differ_most():
    rare = looks(0, 1)[0]
    sample = Sample(b"", (0, 0, 1, 1), (), 0.5, 0.5, None).joined([*looks(0, 0, 9), rare])
    sample = sample.joined(looks(0, 0, 20, seed=1))
    assert len(sample.embeddings) == MOST_LOOKS
    assert any(each is rare for each in sample.embeddings)


def test_paraphrases_share_a_meaning_and_nothing_else_does():
    groups = [
        ("fall on:floor", "person fell on the floor", "someone falls to the ground"),
        ("person falling", "a man falls down"),
        ("ride:bike", "a woman riding her bicycle"),
        ("man in a red coat riding a bike",),
        ("man in a blue coat riding a bike",),
        ("hold:cup", "person holding a mug"),
        ("person holding a red cup",),
        ("talk on:cell phone", "person speaking on a smartphone"),
        ("wear:helmet", "worker wearing a hard hat"),
        ("worker without a helmet", "person not wearing a helmet"),
        ("person putting on a helmet",),
        ("person taking off a helmet",),
        ("person running",),
        ("dog running",),
    ]
    meanings = [{meaning(Query.parse(text)) for text in group} for group in groups]
    assert all(len(each) == 1 for each in meanings), meanings
    assert len(set.union(*meanings)) == len(groups)


def test_silencing_a_name_for_a_box_does_not_bring_out_its_rival():
    def names(before, now):
        scores, unmarked = (np.array(each, np.float32).reshape(1, 2, 1) for each in (now, before))
        box = np.array([[0, 0, 9, 9]], np.float32)
        blank = Detections(**dict.fromkeys(Detections._fields))
        found = blank._replace(
            scores=scores, objects=np.zeros((1, 2, 1)), person_boxes=box, object_boxes=box
        )
        asked = SimpleNamespace(queries=parse_queries(["hold:cup", "hold:jar"]), nouns=np.eye(2))
        state = SimpleNamespace(setup=SimpleNamespace(queries=asked), unmarked_scores=unmarked)
        return rank_marked(found, state, 0.25).queries.tolist()

    assert names([0.8, 0.7], [0.8, 0.7]) == [0]
    assert names([0.8, 0.7], [0.1, 0.7]) == []
    assert names([0.8, 0.1], [0.8, 0.9]) == [1, 0]


@pytest.mark.parametrize(
    "texts",
    [
        ("photograph with:camera", "a man photographs with his camera"),
        ("person without a helmet", "worker not wearing a helmet"),
    ],
)
def test_on_the_default_model_a_mark_moves_its_paraphrases_and_no_other_score(detector, texts):
    def scores(options):
        (result,) = detector.push([Raw("rgb24", 480, 270, picture.tobytes())], options)
        found = reversed((*result.interactions, *result.actions))
        return {each.query: each.score for each in found}

    picture = media.photograph()
    others = "man in a black coat photographing with a camera", "person without a hat"
    options = Options(parse_queries([*texts, *others]), threshold=0.01)
    sample = examine(detector.scheduler, encode_image(picture), options.queries[0], None)
    example = Example(False, np.array(sample.embeddings), sample.score, sample.threshold)
    marks = {meaning(options.queries[0]): Correction.fit(sample.made_by.encoder, [example])}
    before, marked = scores(options), scores(replace(options, marks=marks))
    assert all(before[text] > 0.6 and marked.get(text, 0) < 0.4 for text in texts)
    assert all(before[text] == marked[text] for text in others)
    foreign = {text: replace(each, encoder="another") for text, each in marks.items()}
    assert scores(replace(options, marks=foreign)) == before
