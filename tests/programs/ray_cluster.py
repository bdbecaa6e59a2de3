"""A Ray cluster with a head that has no CPU, and two nodes. Each line on stdin names a node to kill."""

import json
import sys

from ray.cluster_utils import Cluster

# These spare Ray its search for accelerators, which asks cloud metadata addresses.
PLAIN = {"num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 100 << 20}

cluster = Cluster()
try:
    cluster.add_node(num_cpus=0, include_dashboard=False, **PLAIN)
    nodes = {node.node_id: node for node in (cluster.add_node(num_cpus=1, **PLAIN) for _ in range(2))}
    print(json.dumps({"address": cluster.address, "nodes": list(nodes)}), flush=True)
    for line in sys.stdin:
        cluster.remove_node(nodes[line.strip()], allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
