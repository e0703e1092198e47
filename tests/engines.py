"""Ways to feed and to watch an engine."""

from dataclasses import replace

from stream_hoi import Raw
from stream_hoi.engine.runtimes.base import Runtime
from stream_hoi.video.frame import Frame


def raw(picture):
    return Raw("rgb24", picture.shape[1], picture.shape[0], picture.tobytes())


def frame(picture, index=0, time=0.0):
    return Frame(index, time, raw(picture).picture())


class _Watched(Runtime):
    def __init__(self, runtime, watch):
        self._runtime, self._watch = runtime, watch

    def __call__(self, inputs, outputs):
        self._watch(inputs)
        return self._runtime(inputs, outputs)

    @property
    def output_names(self):
        return self._runtime.output_names


def watched(engine, watch, graph="detector", max_batch=1):
    """The engine with one lane, calling `watch` with the inputs of each run of a graph."""
    profile = engine.manifest.profile.model_copy(update={"max_batch": max_batch})
    return replace(
        engine,
        manifest=engine.manifest.model_copy(update={"profile": profile}),
        runtimes={**engine.runtimes, graph: _Watched(engine.runtimes[graph], watch)},
    )
