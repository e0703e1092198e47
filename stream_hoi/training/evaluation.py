"""Runs an engine over a data set, as `detect --threshold 0` would, and measures the result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.records import Detections
from stream_hoi.errors import InputError
from stream_hoi.pipeline.analyser import Analyser, run_together
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.candidates import rank
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import console, track
from stream_hoi.queries import MAX_QUERIES
from stream_hoi.training.examples import Dataset, Example
from stream_hoi.training.metrics import Measure, Observation, measure
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit


def evaluate(engine: Engine, dataset: Dataset, options: Options) -> dict[str, Measure]:
    """A file that cannot be read is an error, since leaving it out would change the figures."""
    boxed = any(example.triplets for example in dataset.examples)
    examples = [example for example in dataset.examples if boxed or example.labels]
    if not examples:
        raise InputError(f"{dataset.name} has no labelled interactions to measure against.")
    if len(dataset.queries) > MAX_QUERIES:
        raise InputError(f"{dataset.name} has more than the limit of {MAX_QUERIES} interactions.")
    check_files(examples)
    console.print(f"Measuring {len(examples)} of {len(dataset.examples)} examples")
    brief, seen = Brief.of(engine, replace(options, queries=dataset.queries)), []
    for example in track(examples, dataset.name):
        frames = analysed(example, brief)
        ranked = {
            frame.index: rank(found, brief.asked, floor=0, limit=None) for frame, found in frames
        }
        seen.append(Observation(example, ranked))
    return measure(dataset, seen)


def check_files(examples: Sequence[Example]) -> None:
    if missing := [example.path for example in examples if not example.path.exists()]:
        raise InputError(
            f"{len(missing)} of {len(examples)} files are missing, such as {missing[0]}. "
            "If they are elsewhere, give that folder as --media."
        )


def analysed(example: Example, brief: Brief) -> Iterator[tuple[Frame, Detections]]:
    analyser, rate = Analyser(), RateLimit(brief.options.fps)
    annotated = {triplet.frame for triplet in example.triplets or ()} | set(example.frames)
    source, last = open_source(example.path), -1
    # Annotations count frames from the start of the file, which a seek would lose.
    for frame in source if annotated else source.between(example.start, example.end):
        if frame.index in annotated or (rate.admits(frame.time) and not example.frames):
            last = frame.index
            yield frame, run_together(brief.engine, [analyser.analyse(frame, brief)])[0]
    if last < max(annotated, default=0):
        raise InputError(f"{example.path} ends before the frames that are labelled.")
