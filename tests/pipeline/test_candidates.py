import numpy as np

from stream_hoi import Query
from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.graphs import Detections
from stream_hoi.pipeline.candidates import in_pixels, rank

NOUNS = {"cup": [1, 0], "mug": [0.95, 0.31], "bottle": [0, 1]}
BOXES = np.array([[0, 0, 0.1, 0.1], [0, 0, 0.1, 0.11], [0.5, 0.5, 1.2, 0.9]], np.float32)


def ranked(choices, floor=0.1):
    """`choices` gives each query's two best (score, object) for one person."""
    queries = tuple(map(Query.parse, choices))
    table = np.array([list(choices.values())])
    found = Detections(table[..., 0], table[..., 1].astype(int), np.ones(1), BOXES[:1], BOXES, None)
    asked = EncodedQueries(queries, None, np.array([NOUNS[query.object] for query in queries]))
    best = rank(found, asked, floor)
    return [(str(queries[q]), int(o)) for q, o in zip(best.queries, best.objects, strict=True)]


def test_two_boxes_on_one_object_are_reported_once():
    assert ranked({"hold:cup": [(0.9, 0), (0.8, 1)]}) == [("hold:cup", 0)]
    assert ranked({"hold:cup": [(0.9, 0), (0.8, 2)]}) == [("hold:cup", 0), ("hold:cup", 2)]


def test_an_object_has_one_name_but_synonyms_and_other_verbs_stay():
    scores = {"hold:cup": 0.9, "hold:bottle": 0.8, "hold:mug": 0.7, "drink from:cup": 0.6}
    found = ranked({query: [(score, 0), (0, 2)] for query, score in scores.items()})
    assert [query for query, _ in found] == ["hold:cup", "hold:mug", "drink from:cup"]


def test_boxes_are_in_pixels_and_inside_the_frame():
    found = in_pixels(Detections(None, None, None, BOXES[:1], BOXES, None), (1000, 600))
    assert found.object_boxes[2].tolist() == [500, 500, 1000, 600]
