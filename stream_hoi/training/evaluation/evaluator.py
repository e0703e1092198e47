"""Runs an engine once over a data set's files, as `detect` would, and measures the result."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stream_hoi.engine.engine import Engine
from stream_hoi.errors import InputError
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.progress import console, track
from stream_hoi.queries import MAX_QUERIES, Query, parse_vocabulary
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.evaluation.alarms import AlarmResults, measure_alarms
from stream_hoi.training.evaluation.metrics import Measure
from stream_hoi.training.evaluation.recording import Recorder, Recording
from stream_hoi.training.evaluation.scorer import Prediction, Scorer
from stream_hoi.training.evaluation.truth import (
    Stretch,
    Truth,
    classes,
    is_complete,
    is_plain,
    meaning,
)
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit


@dataclass(frozen=True)
class Evaluation:
    """Everything that was measured on one data set."""

    name: str
    measures: dict[str, Measure]
    """The task's own, such as mAP or top-1."""
    alarms: AlarmResults
    thresholds: dict[Query, float]
    """The one that was served for each phrase."""
    refused: dict[str, str]
    """The phrases that could not be asked, and why."""
    complete: bool
    """Whether any labels say what does not happen. If none do, no alarm can be called false."""


def evaluate(
    engine: Engine, dataset: Dataset, scorer: Scorer[Any] | None, options: Options
) -> Evaluation:
    """Measure the labels' phrases and those of the options, or with neither the vocabulary.

    A file that cannot be read is an error, since leaving it out would change the figures.
    """
    examples = dataset.examples
    _check_files(examples)
    # Events cannot be told from a few frames of a video, nor from labels of things alone.
    only_task = scorer is not None and any(e.frames or e.relations for e in examples)
    labelled = () if only_task else classes(dataset)
    wanted = options.queries
    if not (wanted or labelled or scorer):
        wanted = parse_vocabulary(engine.manifest.config.vocabulary)
    phrases, refused = _phrases(engine, labelled, wanted)
    if refused and not (phrases or scorer):
        raise InputError(f"No phrase can be measured. {next(iter(refused.values()))}")
    options = _asking(options, list(phrases))
    setup = StreamSetup.of(engine, scorer.ask(options) if scorer else options)

    files = defaultdict(list)
    for example in examples:
        files[example.path].append(example)
    console.print(f"Measuring {len(phrases)} phrases on {len(files)} files")
    run = _Pass(setup, list(phrases), scorer)
    recordings = run.over(files, dataset.name)

    measures = scorer.measure(run.predictions()) if scorer else _action_top1(examples, recordings)
    truth = Truth(labelled)
    judged = [
        (recordings[file], {query: truth.about(label, about) for query, label in phrases.items()})
        for file, about in files.items()
    ]
    thresholds = {query: setup.trigger(query)[0] for query in phrases}
    alarms, complete = measure_alarms(list(phrases), judged), any(map(is_complete, examples))
    return Evaluation(dataset.name, measures, alarms, thresholds, refused, complete)


def _check_files(examples: Sequence[Example]) -> None:
    if missing := [example.path for example in examples if not example.path.exists()]:
        raise InputError(
            f"{len(missing)} of {len(examples)} files are missing, such as {missing[0]}. "
            "If they are elsewhere, give that folder as --media."
        )


def _phrases(
    engine: Engine, labelled: Sequence[Query], wanted: Sequence[Query]
) -> tuple[dict[Query, Query], dict[str, str]]:
    """What is asked, each with what is looked up in the labels; and what the model refuses.

    A phrase of the user's that means what a label does is asked in the label's place.
    """
    worded = {(meaning(query), query.is_action) for query in wanted if is_plain(query)}
    unworded = [label for label in labelled if (meaning(label), label.is_action) not in worded]
    if (count := len(unworded) + len(wanted)) > MAX_QUERIES:
        raise InputError(f"{count} phrases are more than the limit of {MAX_QUERIES}.")
    phrases, refused = {}, {}
    for label in (*unworded, *wanted):
        try:
            query = Query.parse(label.text) if label.is_action and not label.is_class else label
            if query.is_action or query.conditions:  # Any model takes the others.
                StreamSetup.of(engine, _asking(Options(), [query]))
            phrases[query] = label
        except InputError as error:
            refused[label.text] = str(error)
    return phrases, refused


def _asking(options: Options, phrases: Sequence[Query]) -> Options:
    actions = tuple(query for query in phrases if query.is_class)
    queries = tuple(query for query in phrases if not query.is_class)
    return replace(options, queries=queries, actions=actions)


def _action_top1(
    examples: Sequence[Example], recordings: Mapping[Path, Recording]
) -> dict[str, Measure]:
    """Whether the label has the best mean score of its actor's `actor:action` queries."""
    choices = sorted({query for example in examples for query in example.actions if query.is_class})
    outcomes = defaultdict(list)
    for example in (each for each in examples if choices and each.actions):
        label, means = example.actions[0], recordings[example.path].means
        scores = {
            query: means.get((query, Stretch.of(example)), 0.0)
            for query in choices
            if query.actor == label.actor
        }
        own = scores.pop(label)
        outcomes[label.text].append(100.0 * (own > max(scores.values(), default=0.0)))
    return {"action top-1": Measure.of(outcomes)} if outcomes else {}


class _Pass:
    """One pass over the files, as many at a time as the engine has lanes."""

    def __init__(
        self, setup: StreamSetup, phrases: Sequence[Query], scorer: Scorer[Any] | None
    ) -> None:
        self._setup, self._phrases, self._scorer = setup, phrases, scorer
        scored = scorer.examples() if scorer else ()
        self._predictions = {id(example): Prediction[Any](example, {}) for example in scored}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._unfinished = 0

    def over(self, files: Mapping[Path, Sequence[Example]], name: str) -> dict[Path, Recording]:
        self._unfinished = len(files)
        with ThreadPoolExecutor(self._setup.engine.lanes) as lanes:
            try:
                recordings = track(lanes.map(self._record, files, files.values()), name, len(files))
                return {recording.file: recording for recording in recordings}
            finally:
                self._stopping.set()
                lanes.shutdown(cancel_futures=True)

    def predictions(self) -> list[Prediction[Any]]:
        return list(self._predictions.values())

    def _record(self, file: Path, examples: Sequence[Example]) -> Recording:
        """The whole file is analysed, once, however many stretches of it are labelled."""
        setup, source = self._setup, open_source(file)
        recorder = Recorder(file, setup, self._phrases, map(Stretch.of, examples))
        stages, rate = StageChain(), RateLimit(setup.options.fps)
        needed = {number for example in examples for number in _annotated(example)}
        scored = [self._predictions[id(each)] for each in examples if id(each) in self._predictions]
        sparse = all(example.frames for example in examples)
        last, seconds = -1, 0.0
        for frame in source:
            if self._stopping.is_set():
                break
            last, seconds = frame.index, frame.time + 1 / source.rate
            if not ((rate.admits(frame.time) and not sparse) or frame.index in needed):
                continue
            setup.engine.expect_streams(self._unfinished)
            recorder.add(state := stages.analyse(frame, setup))
            for each in scored:
                if self._scorer and _shows(each.example, frame):
                    with self._lock:
                        each.frames[frame.index] = self._scorer.decode(each.example, state)
        if last < max(needed, default=0) or any(each.start >= seconds for each in examples):
            raise InputError(f"{file} ends before the frames that are labelled.")
        with self._lock:
            self._unfinished -= 1
        return recorder.finish(seconds if last > 0 else 0.0)


def _annotated(example: Example) -> set[int]:
    return {triplet.frame for triplet in example.triplets or ()} | set(example.frames)


def _shows(example: Example, frame: Frame) -> bool:
    in_stretch = Stretch.of(example).holds(frame.time) and not example.frames
    return in_stretch or frame.index in _annotated(example)
