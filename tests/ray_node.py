"""Runs one node of a Ray cluster: `ray_node.py CORES [HEAD]`.

`ray start` would do, but it refuses to add a node to a cluster that is bound to loopback.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

cores, *head = sys.argv[1:]
settings = RayParams(
    gcs_address=head[0] if head else None,
    num_cpus=int(cores),
    num_gpus=0,
    object_store_memory=200 << 20,
    include_dashboard=False,
    no_monitor=True,
    dashboard_agent_listen_port=0,
)
node = Node(settings, head=not head)
print("Running with", node.gcs_address, flush=True)
signal.pause()
