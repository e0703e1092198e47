from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from stream_hoi import Query
from stream_hoi.pipeline.candidates import Candidates
from stream_hoi.training.data.dataset import Dataset, Example, Triplet
from stream_hoi.training.evaluation.interactions import InteractionScorer
from stream_hoi.training.evaluation.metrics import average_precision
from stream_hoi.training.evaluation.scorer import Prediction

QUERIES = RIDE_BIKE, RIDE_HORSE, HOLD_CUP = tuple(
    map(Query.parse, ["ride:bike", "ride:horse", "hold:cup"])
)
PERSON, THING, ELSEWHERE = (0, 0, 40, 100), (30, 60, 90, 100), (200, 200, 240, 240)


def found(*rows):
    """Rows of (query, score, person box, object box)."""
    queries, scores, people, things = zip(*sorted(rows, key=lambda row: -row[1]), strict=True)
    columns, unused = np.array([QUERIES.index(q) for q in queries]), np.zeros(len(rows), int)
    return Candidates(columns, np.array(scores), unused, unused, np.array(people), np.array(things))


def seen(label, *frames, video="v"):
    triplets = tuple(Triplet(label, PERSON, THING, n) for n in range(len(frames)))
    return Prediction(
        Example(Path(), (label,), group=video, triplets=triplets), dict(enumerate(frames))
    )


def measured(*predictions, by_verb=False):
    results = InteractionScorer(Dataset("", (), QUERIES, classes_are_verbs=by_verb)).measure(
        predictions
    )
    return {name: result.value for name, result in results.items()}


def test_average_precision_is_the_area_under_the_monotone_curve():
    value = average_precision([5, 4, 3, 2, 1], [True, False, False, True, True], positives=4)
    assert value == pytest.approx(100 * (1 + 0.6 + 0.6) / 4)


def test_map_agrees_with_the_coco_evaluator():
    """With one person throughout, a triplet's match is its object's."""
    random, truth, detections, predictions = np.random.default_rng(0), [], [], []
    for image in range(40):
        corners = random.uniform(0, 60, (2, 2))
        guesses = corners[random.integers(2, size=5)] + random.normal(0, 6, (5, 2))
        scores = random.random(5)
        common = {"image_id": image, "category_id": 1, "iscrowd": 0, "area": 900}
        truth += [
            common | {"id": 2 * image + n + 1, "bbox": [*c, 30, 30]} for n, c in enumerate(corners)
        ]
        detections += [
            common | {"bbox": [*g, 30, 30], "score": s}
            for g, s in zip(guesses, scores, strict=True)
        ]
        triplets = tuple(Triplet(HOLD_CUP, PERSON, (*c, *c + 30)) for c in corners)
        rows = [(HOLD_CUP, s, PERSON, (*g, *g + 30)) for g, s in zip(guesses, scores, strict=True)]
        predictions.append(Prediction(Example(Path(), (), triplets=triplets), {0: found(*rows)}))
    coco = COCO()
    images = [{"id": n} for n in range(40)]
    coco.dataset = {"info": {}, "images": images, "annotations": truth, "categories": [{"id": 1}]}
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(detections), "bbox")
    reference.params.recThrs = (np.arange(80) + 0.5) / 80
    reference.evaluate()
    reference.accumulate()
    expected = 100 * reference.eval["precision"][0, :, 0, 0, -1].mean()
    assert 10 < expected < 90
    assert measured(*predictions, by_verb=True)["V-COCO mAP"] == pytest.approx(expected)


def test_vcoco_does_not_check_the_object_s_name_but_the_paper_does():
    results = measured(seen(RIDE_BIKE, found((RIDE_HORSE, 0.9, PERSON, THING))), by_verb=True)
    assert (results["V-COCO mAP"], results["relation mAP, default"]) == (100, 0)


def test_a_phrase_is_one_box_and_a_relation_is_two():
    results = measured(seen(RIDE_BIKE, found((RIDE_BIKE, 0.9, THING, PERSON))))
    assert (results["phrase mAP, default"], results["relation mAP, default"]) == (100, 0)


def test_only_the_default_setting_counts_false_alarms_in_other_classes_videos():
    bike = seen(RIDE_BIKE, found((RIDE_BIKE, 0.5, PERSON, THING)))
    cup = seen(HOLD_CUP, found((HOLD_CUP, 0.5, PERSON, THING), (RIDE_BIKE, 0.9, PERSON, THING)))
    results = measured(bike, cup)
    assert (results["relation mAP, known object"], results["relation mAP, default"]) == (100, 75)


def test_recalls_over_frames_and_videos():
    hit = found((RIDE_BIKE, 0.9, PERSON, THING))
    miss = found((RIDE_BIKE, 0.9, PERSON, ELSEWHERE), (RIDE_BIKE, 0.8, PERSON, THING))
    videos = {"a": [hit, hit], "b": [hit, miss], "c": [miss, miss], "d": [miss, hit]}
    results = measured(*(seen(RIDE_BIKE, *frames, video=v) for v, frames in videos.items()))
    names = ["Recall@1", "Video One recall", "Video All recall"]
    assert [results[f"relation {name}"] for name in names] == [50, 75, 25]


def test_top1_takes_the_mean_over_frames_of_each_query_s_best():
    frames = [
        found((RIDE_BIKE, 0.5, PERSON, THING), (HOLD_CUP, 0.9, PERSON, THING)),
        found((RIDE_BIKE, 0.5, PERSON, THING), (RIDE_BIKE, 0.1, PERSON, ELSEWHERE)),
    ]
    labels = [(RIDE_BIKE,), (RIDE_BIKE,), (RIDE_BIKE,), (HOLD_CUP,), ()]
    clips = [Prediction(Example(Path(), label), dict(enumerate(frames))) for label in labels]
    assert measured(*clips) == {"top-1": 75}
