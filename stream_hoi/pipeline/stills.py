"""A sample of someone in a still picture, for a mark that no event stands behind."""

from dataclasses import replace
from itertools import islice

from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.samples import Sample, still_sample
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.video.feed import Chunk, Feed


def examine(scheduler: Scheduler, picture: bytes, query: Query, box: Box | None) -> Sample | None:
    """Analyse an image file's bytes, with no marks. None if nobody is there, or in the `box`."""
    options = Options((query,), threshold=0)
    if query.is_class:
        options = Options(actions=(query,), threshold=0)
    stream = scheduler.open(Feed("the picture", [Chunk(picture)], live=False), options)
    try:
        frames = list(islice((each for each in stream if not each.result.closing), 2))
    finally:
        stream.abandon()
    if len(frames) != 1 or not (seen := frames[0].observation):
        raise InputError("A mark takes one still picture, such as a JPEG or a PNG, not a video.")
    result = frames[0].result
    if query.is_class:
        result = replace(result, interactions=())
    return still_sample(frames[0].frame, result, seen, query, box)
