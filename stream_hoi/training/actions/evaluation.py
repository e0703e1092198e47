"""Runs an engine's action head over a data set, and measures all that its annotations allow."""

from stream_hoi.engine.engine import Engine
from stream_hoi.pipeline.actors import relate, require_actions, sight
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import track
from stream_hoi.queries import ActionQuery
from stream_hoi.training.actions.masks import MaskTally
from stream_hoi.training.actions.metrics import (
    Seen,
    measure_actions,
    relationship_recalls,
)
from stream_hoi.training.evaluation import analysed, check_files
from stream_hoi.training.examples import Dataset
from stream_hoi.training.metrics import Measure


def evaluate_actions(
    engine: Engine, dataset: Dataset, fps: float | None, training: Dataset | None = None
) -> dict[str, Measure]:
    """Relationships that `training` does not hold are also measured apart, as zero-shot."""
    labels = require_actions(engine.manifest.card).labels
    boxed = [e for e in dataset.examples if any(thing.box for thing in e.things or ())]
    check_files(examples := boxed or list(dataset.examples))
    actor, action = labels.pairs[0]
    anything = ActionQuery(labels.objects[actor], labels.actions[action])
    brief = Brief.of(engine, Options(fps=fps, exact=True, actions=(anything,)))
    masks, seen = MaskTally(labels), []
    for example in track(examples, dataset.name):
        frames = {}
        for frame, found in analysed(example, brief):
            assert found.actors is not None
            frames[frame.index] = sightings = sight(found.actors, frame.size)
            masks.add(frame, sightings, found.actors.person_mask, example.things_in(frame.index))
        seen.append(Seen(example, frames))

    if any(example.relations for example in examples):
        known = {r.names for e in training.examples for r in e.relations} if training else None
        images = ((s.example.relations, relate(s.frames[0], labels, 100)) for s in seen)
        return relationship_recalls(images, known)
    return measure_actions(seen, labels) | masks.measures()
