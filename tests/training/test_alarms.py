"""How alarms are held against labels, on hand-made recordings."""

from pathlib import Path

import pytest

from stream_hoi.queries import Query
from stream_hoi.results import Action
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.evaluation.alarms import measure_alarms
from stream_hoi.training.evaluation.recording import THRESHOLDS, Alarm, Recording, Sighting
from stream_hoi.training.evaluation.truth import Labels, Stretch, Truth, classes

HELMET, BOX = Query("wear", "helmet"), Query("carry", "box")
STANDING_UP = Query.parse("person standing up")
WHOLE = (Stretch(),)


def recording(name, seconds, *events):
    """Each event is its start, its end and its score, and is raised half a second in."""
    alarms = [Alarm(BOX, Stretch(a, b), a + 0.5, score, None) for a, b, score in events]
    swept = {each: [alarm for alarm in alarms if alarm.score >= each] for each in THRESHOLDS}
    peaks = {(BOX, Stretch()): Sighting(0, Action("", "", a.score, (), 1)) for a in alarms}
    return Recording(Path(name), seconds, swept[0.5], swept, peaks, {})


def stills(*rows):
    files = [
        (recording(str(n), 0, (0, 0, score)), {BOX: Labels(WHOLE)} if true else {})
        for n, (score, true) in enumerate(rows)
    ]
    return measure_alarms([BOX], files).overall


def test_a_model_that_misses_half_and_is_false_on_half_scores_50():
    summary = stills((0.9, True), (0.7, False), (0.3, True), (0.1, False))
    assert [summary.served[name] for name in ("recall", "precision", "F1")] == [50, 50, 50]
    assert summary.served["AP"] == pytest.approx(100 * (1 + 2 / 3) / 2)
    assert summary.served["false events an hour"] is None
    assert (summary.swept[0.2]["recall"], summary.swept[0.8]["precision"]) == (100, 100)


@pytest.mark.parametrize("order", [1, -1])
def test_equal_scores_rank_alike_in_any_order_and_a_zero_is_never_found(order):
    rows = [(0.9, True), (0.9, False), (0.0, True)]
    assert stills(*rows[::order]).served["AP"] == 25


def test_each_label_of_a_long_video_counts_and_so_does_each_false_start():
    labels = Labels((Stretch(100, 110), Stretch(500, 510), Stretch(900, 910)))
    events = (102, 104, 0.9), (106, 108, 0.9), (300, 301, 0.6), (400, 401, 0.6), (514, 515, 0.7)
    files = [(recording("a", 1200, *events), {BOX: labels}), (recording("b", 600), {})]
    results = measure_alarms([BOX], files)
    assert results.overall.served == pytest.approx(
        {
            **{"labelled": 3, "found": 2, "false": 1, "false events": 2},
            **{"recall": 200 / 3, "precision": 200 / 3, "F1": 200 / 3, "AP": 200 / 3},
            **{"false events an hour": 4, "delay": (2.5 + 14.5) / 2},
        }
    )
    assert [c.stretch for c in results.cases if c.verdict == "missed"] == [Stretch(900, 910)]
    assert results.overall.swept[0.8]["false events an hour"] == 0


def test_a_none_row_takes_the_leeway_from_the_label_beside_it():
    carried, nothing = Example(Path(), (BOX,), 5, 9), Example(Path(), (), 0, 5)
    truth, early = Truth([BOX]), Stretch(1, 3)
    assert truth.about(BOX, [carried]).found_by(early) == [Stretch(5, 9)]
    assert truth.about(BOX, [carried, nothing]).found_by(early) == []


@pytest.mark.parametrize(
    ("phrase", "labels", "happens", "unknown"),
    [
        ("Wearing:a helmet", [HELMET], True, False),
        ("worker wearing his helmet", [HELMET], True, False),
        ("wear:helmet", [], False, False),
        ("person without a helmet", [], True, False),
        ("worker not wearing a helmet", [BOX], True, False),
        ("person without a helmet", [HELMET], False, False),
        ("person without a vest", [], False, False),
        ("person carrying a box without a helmet", [BOX], True, False),
        ("person carrying a box without a helmet", [BOX, HELMET], False, False),
        ("person carrying a box without a helmet", [], False, False),
        ("person carrying a box without a vest", [BOX], False, True),
        ("man in a red coat carrying a box", [BOX], False, True),
        ("man in a red coat carrying a box", [], False, False),
        ("man in a red coat without a helmet", [], False, True),
        ("person putting a box on a shelf", [Query("put", "box")], False, True),
        ("person opening a door", [Query("open", "door")], True, False),
        ("patient standing up", [STANDING_UP], True, False),
        ("man in a red coat standing up", [STANDING_UP], False, True),
    ],
)
def test_what_labels_say_of_a_phrase(phrase, labels, happens, unknown):
    truth = Truth([HELMET, BOX, *labels])
    known = truth.about(Query.parse(phrase), [Example(Path(), tuple(labels))])
    assert (bool(known.happens), bool(known.unknown)) == (happens, unknown)


def test_what_a_caption_leaves_out_is_not_false():
    known = Truth([HELMET, BOX]).about(HELMET, [Example(Path(), (BOX,), complete=False)])
    results = measure_alarms([BOX], [(recording("a", 9, (1, 2, 0.9)), {BOX: known})])
    assert [case.verdict for case in results.cases] == ["unjudged"]


def test_a_verb_with_no_object_is_a_phrase_to_ask_and_nothing_to_train_on(tmp_path):
    rows = "a.mp4,fall,", "b.mp4,Falling,none", "c.mp4,stand_up,", "d.mp4,None,", "e.mp4,,"
    (table := tmp_path / "test.csv").write_text("\n".join(["file,verb,object", *rows]))
    dataset = read_dataset(table)
    assert [query.text for query in classes(dataset)] == ["person falling", "person standing up"]
    assert [len(example.actions) for example in dataset.examples] == [1, 1, 1, 0, 0]
    assert not dataset.queries
