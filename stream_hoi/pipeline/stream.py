"""One source on its way through the engine."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from time import monotonic

from stream_hoi.channel import Channel
from stream_hoi.pipeline.analysis import FrameJob, StageChain
from stream_hoi.pipeline.events import Key, RunState
from stream_hoi.pipeline.postprocessor import PostProcessor
from stream_hoi.pipeline.readings import Reading
from stream_hoi.pipeline.recorder import Recorder, Recording
from stream_hoi.pipeline.samples import Observation
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.results import Clip, FrameResult, Sighting
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import Source
from stream_hoi.video.timeline import RateLimit

STALL = 8.0
"""Seconds without a frame after which a live stream's open events are ended."""

_FRAMES_AHEAD = 3
_RESULTS_AHEAD = 8

# A live stream of which only one frame in this many is analysed does without its B-frames.
# Encoders put up to three in a row, so that leaves enough.
_HURRYING_STRIDE = 5


@dataclass(frozen=True)
class AnalysedFrame:
    """A result, with the frame that it is about."""

    frame: Frame
    result: FrameResult
    runs: Mapping[Key, RunState] = field(default_factory=dict)
    sightings: Mapping[Key, Sighting] = field(default_factory=dict)
    snapshots: Mapping[int, bytes] = field(default_factory=dict)
    """With a `Recording`, JPEGs by event id. An event's first comes with its start. One of a
    better frame may follow, with its end at the latest, and replaces it."""
    clips: Mapping[int, Clip] = field(default_factory=dict)
    """With a `Recording`, by event id. An event's one clip comes seconds after its end or, if it
    lasts long, before. When the picture ends, a `closing` result with no events brings the rest."""
    observation: Observation | None = None


class Stream:
    """One source under analysis.

    A thread decodes the source, a scheduler's worker analyses it, and the caller iterates.
    A live source keeps only its newest frame waiting. Any other source is slowed instead.
    """

    def __init__(
        self,
        source: Source,
        setup: StreamSetup,
        wake: Callable[[], None],
        first_id: int,
        recording: Recording | None = None,
    ) -> None:
        self.source = source
        self.setup = setup
        """Applies from the next frame analysed. Events about a query that is gone are ended."""
        self.is_idle = False
        """Whether the motion gate held back the last frame."""
        self._wake = wake
        self._recorder = recording and Recorder(source.name, recording, source.live)
        self._stages, self._postprocessor = (
            StageChain(first_id),
            PostProcessor(source.name, first_id),
        )
        capacity = 1 if source.live else _FRAMES_AHEAD
        self._frames: Channel[tuple[Frame, int]] = Channel(
            capacity, lossy=source.live, on_change=wake
        )
        self._results: Channel[AnalysedFrame] = Channel(_RESULTS_AHEAD, on_change=wake)
        self._stride = self._undecoded = self._damaged = self._dropped = 0
        self._lost_at: float | None = None
        self._last: AnalysedFrame | None = None
        threading.Thread(target=self._decode, name="decode", daemon=True).start()

    def __iter__(self) -> Iterator[AnalysedFrame]:
        """Results in order. Ends with the source, or raises what went wrong with it."""
        return self._recorded(self._recorder) if self._recorder else iter(self._results)

    @property
    def readings(self) -> dict[str, Reading]:
        """Each query's best score in the latest frame that was analysed."""
        return self._postprocessor.readings

    @property
    def has_people(self) -> bool:
        """Whether any person or other actor is being tracked."""
        return self._stages.is_following

    def stop(self) -> None:
        """Read no more. Iterating still gives what is pending and the ends of open events."""
        self._frames.close(discard=True)

    def abandon(self) -> None:
        """Stop, for a caller that will not iterate further."""
        self._results.close(discard=True)
        self.stop()

    def _recorded(self, recorder: Recorder) -> Iterator[AnalysedFrame]:
        with closing(recorder):
            for analysed in self._results:
                frame, result = analysed.frame, analysed.result
                if result.events or not result.closing:
                    jpegs, clips = recorder.record(frame, result, analysed.runs, analysed.sightings)
                    yield replace(analysed, snapshots=jpegs, clips=clips)
                if result.closing and (clips := recorder.finish()):
                    yield AnalysedFrame(frame, result.closed_with(()), clips=clips)

    def _decode(self) -> None:
        rate, expected = RateLimit(None), None
        try:
            for frame in self.source:
                if self._frames.closed:
                    break
                if frame is None:
                    self._lost_at = monotonic()
                    self._wake()
                    continue
                self._lost_at = monotonic() + STALL if self.source.live else None
                if self._recorder:
                    self._recorder.add(frame)
                if rate.fps != self.setup.options.fps:
                    rate = RateLimit(self.setup.options.fps)
                    self.source.request_rate(rate.fps)
                if self.source.live:
                    self.source.hurry(self._stride >= _HURRYING_STRIDE)
                    self._undecoded += frame.index - expected if expected and not rate.fps else 0
                    expected = frame.index + 1
                if rate.admits(frame.time):
                    # A live frame may yet be dropped, and an empty one be idle.
                    if self.has_people and not self.source.live:
                        frame.scaled(self.setup.engine.manifest.size)
                    self._frames.put((frame, self.source.damaged))
        except Exception as error:
            self._frames.close(error)
        else:
            self._frames.close()

    # The rest is for the scheduler, which lets one worker at a time have the stream.

    @property
    def done(self) -> bool:
        return self._results.closed

    @property
    def has_frame(self) -> bool:
        return len(self._frames) > 0

    @property
    def ready(self) -> bool:
        """Whether a turn would finish without waiting."""
        lost = (lost_at := self._lost_at) is not None and lost_at <= monotonic()
        return (self.has_frame or self._frames.closed or lost) and not self._results.full

    def next_job(self, setup: StreamSetup) -> FrameJob | None:
        """The next frame. With none, the turn goes to ending events or the stream instead."""
        if not self.has_frame and not self._frames.closed:
            self._lost_at = None
            self._close_events()
            return None
        try:
            if waiting := self._frames.get():
                frame, self._damaged = waiting
                job = self._stages.job(frame, setup)
                before, self._dropped = self._dropped, self._frames.dropped
                job.state.is_behind = self._dropped > before
                return job
            self._end(None)
        except Exception as error:
            self._end(error)
        return None

    def finish(self, job: FrameJob) -> None:
        """Pass on the result of a job that has been run, or end with its error."""
        try:
            if job.error:
                raise job.error
            self._pass_on(job.state)
        except Exception as error:
            self._end(error)

    def _pass_on(self, state: FrameState) -> None:
        frame, result = state.frame, self._postprocessor.process(state)
        self.is_idle = state.is_idle
        delay = round(monotonic() - frame.arrived, 4) if self.source.live else 0.0
        dropped = self._frames.dropped + self._undecoded
        result = replace(result, dropped=dropped, damaged=self._damaged, delay=delay)
        self._stride = frame.index - self._last.frame.index if self._last else 0
        runs = self._postprocessor.runs() if self._recorder else {}
        sightings, observation = self._postprocessor.sightings, Observation.of(state)
        self._last = AnalysedFrame(frame, result, runs, sightings, observation=observation)
        self._results.put(self._last)

    def _end(self, error: BaseException | None) -> None:
        self._close_events()
        self._results.close(error)
        self.stop()

    def _close_events(self) -> None:
        events = self._postprocessor.close()
        if self._last and (events or self._recorder):
            self._results.put(
                AnalysedFrame(self._last.frame, self._last.result.closed_with(events))
            )
