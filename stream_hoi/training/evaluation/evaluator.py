"""Runs an engine over a data set, as `detect --threshold 0` would, and measures the result."""

from collections.abc import Iterator, Sequence

from stream_hoi.engine.engine import Engine
from stream_hoi.errors import InputError
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.progress import console, track
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.evaluation.metrics import Measure
from stream_hoi.training.evaluation.scorer import D, Prediction, Scorer
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit


def evaluate(engine: Engine, scorer: Scorer[D], options: Options) -> dict[str, Measure]:
    """Measure an engine on the scorer's data set.

    A file that cannot be read is an error, since leaving it out would change the figures.
    """
    dataset, examples, options = scorer.dataset, scorer.examples(), scorer.ask(options)
    _check_files(examples)
    console.print(f"Measuring {len(examples)} of {len(dataset.examples)} examples")
    setup, predictions = StreamSetup.of(engine, options), []
    for example in track(examples, dataset.name):
        frames = {
            state.frame.index: scorer.decode(example, state) for state in _analyse(example, setup)
        }
        predictions.append(Prediction(example, frames))
    return scorer.measure(predictions)


def _check_files(examples: Sequence[Example]) -> None:
    if missing := [example.path for example in examples if not example.path.exists()]:
        raise InputError(
            f"{len(missing)} of {len(examples)} files are missing, such as {missing[0]}. "
            "If they are elsewhere, give that folder as --media."
        )


def _analyse(example: Example, setup: StreamSetup) -> Iterator[FrameState]:
    stages, rate = StageChain(), RateLimit(setup.options.fps)
    annotated = {triplet.frame for triplet in example.triplets or ()} | set(example.frames)
    source, last = open_source(example.path), -1
    # Annotations count frames from the start of the file, which a seek would lose.
    for frame in source if annotated else source.between(example.start, example.end):
        if frame.index in annotated or (rate.admits(frame.time) and not example.frames):
            last = frame.index
            yield stages.analyse(frame, setup)
    if last < max(annotated, default=0):
        raise InputError(f"{example.path} ends before the frames that are labelled.")
