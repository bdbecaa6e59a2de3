"""Starting a local Ray that stays on loopback. Ray has no settings for that, so this uses its private modules."""

import os

import ray
from ray._private import ray_constants, services

from aw_bridge.util.values import JSON


def is_needed(address: str | None) -> bool:
    """Whether `ray.init(address)` would start a new Ray, and not join one that is running."""
    return (address or os.environ.get("RAY_ADDRESS") or services.find_bootstrap_address(None) or "local") == "local"


def start(options: JSON) -> None:
    """Call `ray.init` with these options. Ray's own settings are as before once it has started."""
    variable = ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR
    before = services.start_api_server, ray_constants.ENABLE_RAY_CLUSTER, os.environ.get(variable)
    # With no dashboard, the API server only gathers usage statistics. It asks cloud metadata addresses where it is,
    # even if the statistics are switched off.
    services.start_api_server = lambda *given, **named: (None, None)
    # Listen on loopback. The constant is for this process, and the variable for those that Ray starts.
    ray_constants.ENABLE_RAY_CLUSTER, os.environ[variable] = False, "0"
    try:
        # Agents reserve no accelerators, and Ray would ask a metadata address about a TPU that it found.
        ray.init("local", num_gpus=0, resources={"TPU": 0}, include_dashboard=False, **options)
    finally:
        services.start_api_server, ray_constants.ENABLE_RAY_CLUSTER, value = before
        if value is None:
            del os.environ[variable]
        else:
            os.environ[variable] = value
