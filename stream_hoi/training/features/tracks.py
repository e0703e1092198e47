"""Each example's tracks, as the served stages see them: teaching's features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from stream_hoi.boxes import pairwise_iou
from stream_hoi.engine.bundle import ModelBundle
from stream_hoi.engine.engine import Engine
from stream_hoi.errors import InputError
from stream_hoi.files import fingerprint
from stream_hoi.model.config import model_fingerprint
from stream_hoi.model.heads.track_attention import PhraseWeights
from stream_hoi.model.taught import SECONDS, Entry, TaughtPhrases
from stream_hoi.paraphrases import deed
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.looks import RATE
from stream_hoi.queries import Query
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.features.cache import FileCache
from stream_hoi.training.features.extraction import LocalExtractor
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit

_LEAD_IN = SECONDS / 2  # A window reaches back to before its label's start.
_LIKELY = 0.25  # A track that is never this sure to be a person hardly reaches a threshold.


@dataclass(frozen=True)
class Tracks:
    """An example, and the entries of each person in it in the order of their times."""

    example: Example
    people: Sequence[Sequence[Entry]]


def cached_tracks(
    model: Path, examples: Sequence[Example], phrases: Sequence[Query], ray: str | None
) -> list[Tracks]:
    """Those of the readable examples. The entries' cues are about the `phrases`."""
    code = code_fingerprint("training/features", "video", "pipeline", "engine", "model")
    identity = fingerprint(model_fingerprint(model), code, *map(repr, phrases))
    cache = FileCache(identity, partial(TrackExtractor, ModelBundle.of(model, None), phrases), ray)
    try:
        return [_open(example, file) for example, file in cache.files(examples, "the examples")]
    finally:
        cache.close()


class TrackExtractor(LocalExtractor):
    """Runs a model's stages, at as many frames a second as a stream has looks."""

    def __init__(self, model: ModelBundle, phrases: Sequence[Query]) -> None:
        engine = model.load()
        self._setup, self.lanes = _asking(engine, phrases), engine.lanes
        assert self._setup.scorer is not None
        self._claims = [self._setup.scorer.claims[phrase] for phrase in phrases]
        engine.expect_streams(engine.lanes)

    def features(self, example: Example, copy: Path | None) -> bytes:
        source = open_source(copy or example.path, str(example.path))
        stages, rate, last = StageChain(), RateLimit(RATE), -1.0
        seen: dict[tuple[int, float], Entry] = {}
        likely = set()
        for frame in source.between(max(0, example.start - _LEAD_IN), example.end):
            if rate.admits(last := frame.time):
                for actor, evidence in stages.analyse(frame, self._setup).evidence.items():
                    seen[actor.track, evidence.entries[-1].time] = evidence.entries[-1]
                    if actor.probability >= _LIKELY:
                        likely.add(actor.track)
        if last < example.start:
            raise InputError(f"{example.path} has no frames from {example.start:g} s on.")
        kept = {key: entry.about(self._claims) for key, entry in seen.items() if key[0] in likely}
        columns = zip(Entry._fields, zip(*kept.values(), strict=True), strict=False)
        stored = {name: np.array(values) for name, values in columns}
        return save(stored | {"track": np.array([track for track, _ in kept])})


def _asking(engine: Engine, phrases: Sequence[Query]) -> StreamSetup:
    """A setup whose claims are these phrases, as they will be once they are taught."""
    assert engine.manifest.config.verifier is not None
    blank = np.zeros(PhraseWeights.row_size(engine.manifest.config.verifier.encoder.width), "f4")
    taught = TaughtPhrases({deed(phrase): blank for phrase in phrases})
    queries, classes = (tuple(q for q in phrases if q.is_class == kind) for kind in (False, True))
    return StreamSetup.of(replace(engine, taught=taught), Options(queries, actions=classes))


def _open(example: Example, file: Path) -> Tracks:
    stored, people = load_file(file), defaultdict(list)
    for row, track in enumerate(stored["track"]):
        people[track].append(Entry(*(stored[name][row] for name in Entry._fields)))
    tracks = list(people.values())
    if example.person and tracks:
        overlaps = pairwise_iou(np.array([example.person]), np.array([t[0].box for t in tracks]))
        tracks = [tracks[overlaps.argmax()]]
    return Tracks(example, tracks)
