import pytest

from programs import free_port, stream_hoi
from stream_hoi.cluster.nodes import slots


@pytest.mark.parametrize(
    ("resources", "alive", "expected"),
    [
        ({"CPU": 2.0}, True, [(2, 0)]),
        ({"CPU": 20.0}, True, [(6, 0)] * 3),
        ({"CPU": 16.0, "GPU": 2.0}, True, [(8, 1)] * 2),
        ({"memory": 1e9}, True, []),
        ({"CPU": 8.0}, False, []),
    ],
)
def test_a_worker_for_each_gpu_or_group_of_cores(resources, alive, expected):
    node = {"NodeID": "a", "NodeManagerAddress": "b", "Alive": alive, "Resources": resources}
    assert [(slot.cores, slot.gpus) for slot in slots([node])] == expected


def test_a_wrong_address_is_refused_at_once():
    def complaint(address):
        return stream_hoi("serve", "--port", 0, "--ray", address, status=1).stderr

    assert "No Ray cluster answers" in complaint(f"127.0.0.1:{free_port()}")
    assert "HOST:PORT" in complaint("ray://127.0.0.1:10001")
