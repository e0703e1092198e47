import pytest

from programs import RayNode


@pytest.fixture(scope="package")
def running_head(toy_onnx, own_cache_folder):
    """Started once the toy is registered, so that its workers know it."""
    with RayNode(STREAM_HOI_CACHE=str(own_cache_folder)) as node:
        yield node


@pytest.fixture(autouse=True, scope="module")
def _cache(own_cache):
    pass


@pytest.fixture
def head(running_head, monkeypatch):
    """The first node of a cluster, which the commands that a test runs may join."""
    for name, value in RayNode.SETTINGS.items():
        monkeypatch.setenv(name, value)
    return running_head
