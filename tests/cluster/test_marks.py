"""Marks and clips on a real Ray node, with the toy model and a toy look."""

from contextlib import closing
from functools import partial

import toy_looks

import media
from programs import eventually, on_ports
from stream_hoi import Chunk, Client
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries
from stream_hoi.server.app import App
from stream_hoi.server.backends.local import LocalBackend
from stream_hoi.server.backends.ray.backend import ModelBundle, RayBackend
from stream_hoi.server.config import Config
from stream_hoi.video.stills import encode_image

OPTIONS = Options(parse_queries(["hold:camera"]))


class LookingBackend(RayBackend):
    def _service_factory(self, bundle):
        return partial(toy_looks.job_service, partial(LocalBackend, bundle.load, OPTIONS))


def test_marks_reach_a_worker_and_the_one_that_replaces_it(head, toy_onnx, clip, tmp_path):
    def events(record=False):
        results = client.push([Chunk(clip.read_bytes())], OPTIONS, "door", record=record)
        return [event for result in results for event in result.events]

    backend = partial(
        LookingBackend, head.address, partial(ModelBundle.of, toy_onnx, None), OPTIONS
    )
    config = Config.checked({"port": 0, "data": tmp_path}, "Test")
    with (
        closing(App(config, OPTIONS, backend)) as app,
        on_ports(app) as at,
        Client(at.grpc) as client,
    ):
        assert events(record=True)
        for event in client.search():
            assert client.clip(event.start_id).boxes
            client.mark_event(event.start_id, "wrong")
        assert not client.mark_picture(
            encode_image(media.photograph()), "ride:horse", "right"
        ).problem
        assert not events()
        (lost,) = app.backend.pool.workers
        lost.kill()
        eventually(lambda: set(app.backend.pool.workers) - {lost}, 120)
        eventually(lambda: lost not in app.backend.pool.workers)
        assert not events()
        for mark in client.marks():
            client.undo_mark(mark.id)
        assert events()
