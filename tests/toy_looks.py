"""A closer look for the toy model, which has none: a crop's embedding is its coarse colours."""

import numpy as np

from stream_hoi.model.crops import crop
from stream_hoi.pipeline import analysis
from stream_hoi.pipeline.stages.base import Look, Stage
from stream_hoi.pipeline.stages.looks import LookStage
from stream_hoi.server.backends.ray.worker import JobService


class ColourStage(Stage):
    def requests(self, state):
        def look(actor):
            colours = crop(state.frame.pixels, actor.box, 4).ravel().astype(np.float32) - 127.5
            return Look(state.frame.time, colours / np.linalg.norm(colours), actor.box)

        state.looks = {person.track: [look(person)] for person in state.people}
        return []


STAGES = tuple(ColourStage if stage is LookStage else stage for stage in analysis.STAGES)


def job_service(make_backend):
    """A Ray worker's service, with this look."""
    analysis.STAGES = STAGES
    return JobService(make_backend)
