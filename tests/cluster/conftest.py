import pytest

from programs import RayNode


@pytest.fixture(scope="package")
def running_head(detector):
    with RayNode() as node:
        yield node


@pytest.fixture
def head(running_head, monkeypatch):
    """The first node of a cluster, which the commands that a test runs may join."""
    for name, value in RayNode.SETTINGS.items():
        monkeypatch.setenv(name, value)
    return running_head
