"""Readers and measures for actions. A2D is tested on generated files only."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco

import media
from stream_hoi import Mask, Relationship
from stream_hoi.model.config import ActionLabels
from stream_hoi.pipeline.actors import ActorDetections, relate
from stream_hoi.training.data.actors import read_actors
from stream_hoi.training.data.dataset import Dataset, Example, Relation, Thing
from stream_hoi.training.evaluation.actions import ActionScorer, relationship_recalls
from stream_hoi.training.evaluation.masks import segmentation
from stream_hoi.training.evaluation.scorer import Prediction
from stream_hoi.training.features.extraction import sample_frames

LABELS = ActionLabels(
    objects=("ball", "dog"), actions=("jump", "run"), pairs=(), predicates=("chase", "on")
)
HERE, BESIDE, FAR = (0, 0, 10, 10), (8, 0, 18, 10), (50, 50, 60, 60)


def sightings(*rows):
    """Rows of (kind, score, box, p(action), roles)."""
    return ActorDetections(*map(np.array, zip(*rows, strict=True)))


def test_a2d(tmp_path):
    (tmp_path / "videoset.csv").write_text(
        "a,77,0:00,0:02,64,96,20,1,0\nb,13,0:00,0:02,64,96,20,1,1\n"
    )
    masks = np.zeros((2, 64, 96), np.uint8)
    masks[0, 10:30, 40:90], masks[1, 50:60, :8] = 1, 1
    for video, ids, own in (("a", [77, 39], masks), ("b", [13], masks[0])):
        (folder := tmp_path / "Annotations/mat" / video).mkdir(parents=True)
        with h5py.File(folder / "00006.mat", "w") as file:
            file["id"], file["reMask"] = np.array([ids], float), own.swapaxes(-1, -2)
    (tmp_path / "clips320H").mkdir()
    media.write_video(tmp_path / "clips320H/a.mp4", media.blocks(20))

    (example,) = read_actors(tmp_path / "videoset.csv").examples
    assert [(t.name, t.action, t.box, t.frame) for t in example.things] == [
        ("dog", "run", (40, 10, 90, 30), 5),
        ("ball", "none", (0, 50, 8, 60), 5),
    ]
    assert np.array_equal(example.things[0].mask((96, 64)), masks[0])
    assert [frame.index for frame in sample_frames(example)] == [5]
    assert read_actors(tmp_path / "videoset.csv", test=True).examples[0].things[0].action == "eat"


def test_a_table_takes_its_boxes_from_the_file_beside_it(tmp_path):
    (tmp_path / "labels.csv").write_text("file,verb,object\na.mp4,Climbing,stairs\nb.mp4,run,\n")
    (tmp_path / "actor_boxes.csv").write_text(
        "file,frame,x1,y1,x2,y2\na.mp4,0,0,0,10,10\na.mp4,1,8,0,18,10\n"
    )
    boxed, plain = read_actors(tmp_path / "labels.csv").examples
    assert boxed.things_in(1) == [Thing("person", BESIDE, action="climb stairs", frame=1)]
    assert plain.things_in(7) == [Thing("person", None, action="run")]


def test_a_table_may_hold_its_own_boxes_for_a_few_frames(tmp_path):
    (tmp_path / "a.csv").write_text(
        "file;Actor;Action;frame;x1;y1;x2;y2\na.mp4;Dog;jumping;30;0;0;10;10\n"
    )
    (example,) = read_actors(tmp_path / "a.csv").examples
    assert (example.things, example.frames) == (
        (Thing("dog", HERE, action="jump", frame=30),),
        (30,),
    )


def test_vrd(data):
    examples = read_actors(data / "vrd/annotations_test.json").examples
    assert sum(len(example.relations) for example in examples) == 627
    assert examples[0].relations[0].subject.box == (2, 4, 677, 767)
    assert all(example.path.exists() for example in examples)


def test_a_right_object_with_a_wrong_action_counts_only_as_an_object():
    def seen(action, says):
        example = Example(Path(), (), things=(Thing("dog", HERE, action=action),))
        return Prediction(
            example, {0: sightings((1, 0.9, HERE, says, ()), (0, 0.8, FAR, (0.5, 0.5), ()))}
        )

    scorer = ActionScorer(Dataset("", (), ()), LABELS)
    results = scorer.measure([seen("jump", (1, 0)), seen("run", (1, 0))])
    assert {name: result.value for name, result in results.items()} == {
        "frame mAP": 50,
        "object mAP": 100,
        "action mAP": 50,
        "action top-1": 50,
    }


def test_segmentation_measures():
    results = segmentation(np.array([[80, 10], [5, 5]]))
    expected = [100 * (80 / 90 + 5 / 10) / 2, 85, 100 * (80 / 95 + 5 / 20) / 2]
    assert [result.value for result in results.values()] == pytest.approx(expected)


def test_a_relationship_is_an_active_role_times_a_passive_one():
    dog, ball = (1, 0.5, HERE, (), (0.8, 0.2, 0, 0)), (0, 0.4, BESIDE, (), (0, 0, 0.5, 0.5))
    found = relate(sightings(dog, ball, (0, 0.4, FAR, (), (0, 0, 1, 0))), LABELS, 5)
    assert [(r.subject, r.predicate, r.object, r.score) for r in found] == [
        ("dog", "chase", "ball", 0.08),
        ("dog", "on", "ball", 0.02),
    ]


def test_recalls_count_the_best_50_or_100_and_zero_shot_apart():
    truth = [
        Relation(Thing("dog", HERE), predicate, Thing("ball", BESIDE))
        for predicate in ("chase", "on")
    ]
    chase = Relationship("dog", "chase", "ball", 1, HERE, BESIDE)
    swapped = Relationship("dog", "on", "ball", 1, BESIDE, HERE)
    results = relationship_recalls(
        [(truth, [chase] * 60 + [swapped])], known={("dog", "chase", "ball")}
    )
    names = ["phrase Recall@50", "phrase Recall@100", "relationship Recall@100"]
    assert [results[name].value for name in names] == [50, 100, 50]
    assert [results[f"zero-shot {name}"].value for name in names] == [0, 100, 0]


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_masks_are_encoded_as_coco_reads_them(pixels):
    mask = Mask.encode(pixels)
    assert np.array_equal(mask.decode(), pixels)
    theirs = coco.frPyObjects({"size": mask.size, "counts": list(mask.counts)}, *mask.size)
    assert theirs == coco.encode(np.asfortranarray(pixels, np.uint8))
