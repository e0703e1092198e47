"""A stage with a graph of its own, added as a developer would add one.

In the package that takes this file, a line in `analysis.STAGES` and one in `assembly.assemble`.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

import media
from engines import frame, watched
from stream_hoi.engine.export import export
from stream_hoi.engine.graphs import Graph, run_stacked
from stream_hoi.engine.runtimes.cpu import open_on_cpu
from stream_hoi.model.networks import BATCHED, Input, Network
from stream_hoi.pipeline import analysis
from stream_hoi.pipeline.analysis import StageChain, run_stages
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import Stage


class LightMeter(Network):
    output_names = ("light",)

    def example(self):
        return {"thumbnail": Input(torch.zeros(2, 8, 8, dtype=torch.uint8), BATCHED)}

    def forward(self, inputs):
        return {"light": inputs["thumbnail"].float().mean((1, 2)) / 255}


class DarknessStage(Stage):
    """Believes less of a dark frame."""

    graph = Graph("light", lambda runtime, _, asked: run_stacked(runtime, asked, ["light"]))

    def requests(self, state):
        if state.frame.index < 0:
            raise ValueError("This stream's own fault.")
        return [{"thumbnail": state.frame.grey((8, 8))}]

    def receive(self, state, answers):
        scores = state.detections.scores * answers[0]["light"]
        state.detections = state.detections._replace(scores=scores)
        return []


@pytest.fixture(scope="module")
def with_meter(engine, tmp_path_factory):
    file = tmp_path_factory.mktemp("stage") / "light.onnx"
    file.write_bytes(export(LightMeter()).SerializeToString())
    return replace(engine, runtimes={**engine.runtimes, "light": open_on_cpu("onnxruntime", file)})


def analysed(engine, frames):
    jobs = [StageChain().job(each, StreamSetup.of(engine, Options())) for each in frames]
    run_stages(engine, jobs)
    return jobs


def test_a_new_stage_is_batched_across_streams_and_each_gets_its_answer(with_meter, monkeypatch):
    batches, frames = [], [frame(picture) for picture in media.blocks(3)]
    engine = watched(
        with_meter, lambda inputs: batches.append(len(inputs["thumbnail"])), "light", 4
    )
    plain = analysed(engine, frames)
    monkeypatch.setattr(analysis, "STAGES", (*analysis.STAGES, DarknessStage))
    for level, before, after in zip((20, 28, 36), plain, analysed(engine, frames), strict=True):
        expected = before.state.detections.scores * level / 255
        np.testing.assert_allclose(after.state.detections.scores, expected, rtol=0.06)
    assert batches == [3]


def test_one_stream_s_error_leaves_the_rest_of_its_batch_alone(with_meter, monkeypatch):
    monkeypatch.setattr(analysis, "STAGES", (*analysis.STAGES, DarknessStage))
    bad, good = analysed(with_meter, [frame(media.photograph(), index) for index in (-1, 0)])
    assert isinstance(bad.error, ValueError)
    assert good.error is None
