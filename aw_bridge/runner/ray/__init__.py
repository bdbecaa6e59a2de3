"""Agents on the nodes of a Ray cluster.

A node runs agents, and serves them MCP and the gateway. The simulator stays with the driver, so there is one store,
one set of shared replies, one queue and one budget, and no node needs the world's files or the world model's key.
"""

import os

# Ray reads this on import. Its handler prints a stack trace when a run is stopped with SIGTERM.
os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
