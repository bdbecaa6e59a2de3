"""Measure the figures of docs/measurements/speed.md, on an otherwise idle Linux machine: make bench [ARGS="PART..."]

The part `cached` needs VLLM_URL, a vLLM with --enable-prompt-tokens-details. The part `retail` needs TRAFFIC.
"""

import os
import platform
import re
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

PARTS = {
    "in_process": "overhead",
    "http": "overhead",
    "long": "overhead",
    "retail": "retail",
    "spawn": "overhead",
    "prefix": "overhead",
    "cached": "sharing",
    "campaign": "sharing",
    "groups": "sharing",
    "crowd": "crowding",
    "growth": "growing",
    "viewer": "viewing",
    "batching": "embedded",
    "resident": "resident",
}
_KEPT_AT_HOME = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def main(parts: list[str]) -> None:
    if unknown := set(parts) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}")
    os.environ.update(_KEPT_AT_HOME)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = processor[1] if processor else platform.machine()
    print(f"{os.cpu_count()} cores, {name}, Python {platform.python_version()}")
    for part in parts or PARTS:
        print(f"\n# {part}")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            getattr(import_module(PARTS[part]), part)()


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main(sys.argv[1:])
