import pytest


@pytest.fixture(autouse=True, scope="module")
def _cache(own_cache):
    pass


@pytest.fixture(scope="session")
def server(toy_server):
    return toy_server
