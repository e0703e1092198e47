"""A loaded model: its graphs by name, each on a runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stream_hoi.engine.captions import CaptionEncoder
from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.graphs import DETECTOR, Graph
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Runtime
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Verifier


@dataclass(frozen=True, eq=False)
class Engine:
    """A model's graphs, ready to run. It keeps no stream's state, so all streams share one."""

    description: str
    manifest: Manifest
    encoder: QueryEncoder
    runtimes: Mapping[str, Runtime]
    """By the name of the graph that each runs."""
    verifier: Verifier | None = None
    captions: CaptionEncoder | None = None
    taught: TaughtPhrases = field(default_factory=TaughtPhrases)

    @property
    def lanes(self) -> int:
        """How many batches it can usefully be given at once."""
        return self.runtimes[DETECTOR.name].lanes

    @property
    def concurrency(self) -> int:
        """How many streams it takes to keep it busy."""
        return self.lanes * self.manifest.profile.max_batch

    @property
    def live_concurrency(self) -> int:
        """How many live streams with people it should work on at once."""
        return self.runtimes[DETECTOR.name].live_lanes * self.manifest.profile.max_batch

    def run[Request, Answer](
        self, graph: Graph[Request, Answer], requests: Sequence[Request]
    ) -> list[Answer]:
        """Answer any number of requests, in batches as large as the engine was built for."""
        runtime, size = self.runtimes[graph.name], self.manifest.profile.max_batch
        answers = []
        for first in range(0, len(requests), size):
            answers += graph.run(runtime, self.manifest, requests[first : first + size])
        return answers

    def expect_streams(self, count: int) -> None:
        for runtime in self.runtimes.values():
            runtime.expect_streams(count)
