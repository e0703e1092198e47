import os
from pathlib import Path

import pytest
from hypothesis import settings

import media
from programs import RtspCamera, Server, free_port
from stream_hoi import Detector
from stream_hoi.engine.build import build

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    """Real footage and annotations, which may not be redistributed."""
    folder = Path(os.environ.get("STREAM_HOI_DATA") or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"The public data sets are not at {folder}; set STREAM_HOI_DATA.")
    return folder


@pytest.fixture(scope="session")
def detector():
    """The default model on the default CPU engine."""
    with Detector() as loaded:
        yield loaded


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """A model folder on a two-layer backbone with random weights, for tests of plumbing."""
    import toy_backbone

    return toy_backbone.write_model(tmp_path_factory.mktemp("toy") / "model")


@pytest.fixture(scope="session")
def toy_onnx(toy_model):
    build(toy_model, file := toy_model.with_name("toy.onnx"))
    return file


@pytest.fixture(scope="session")
def toy_detector(toy_onnx):
    with Detector(toy_onnx, runtime="openvino") as loaded:
        yield loaded


@pytest.fixture(scope="session")
def engine(toy_detector):
    """The toy's."""
    return toy_detector.scheduler.engine


@pytest.fixture(scope="session")
def own_cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def own_cache(own_cache_folder):
    """Keeps a module, and the programs that it starts, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAM_HOI_CACHE", str(own_cache_folder))
        yield


@pytest.fixture(scope="session")
def server(detector):
    """The default model's."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def toy_server(toy_onnx, own_cache_folder):
    environment = os.environ | {"STREAM_HOI_CACHE": str(own_cache_folder)}
    with Server("--engine", toy_onnx, env=environment) as running:
        yield running


@pytest.fixture(scope="session")
def rtsp(tmp_path_factory):
    """The URL of a real camera that shows the photographer."""
    with RtspCamera(tmp_path_factory.mktemp("rtsp"), media.scene(10), free_port()) as camera:
        yield camera.url


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """1.2 seconds of a photographer, before whom a square moves."""
    return media.write_video(tmp_path_factory.mktemp("media") / "clip.mp4", media.scene(12))
