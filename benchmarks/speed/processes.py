"""The processes that the parts start."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
AW_BRIDGE = (sys.executable, "-m", "aw_bridge")


class Listening(NamedTuple):
    url: str
    pid: int

    @property
    def cpu_seconds(self) -> float:
        return (
            sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{self.pid}/task").glob("*/schedstat")) / 1e9
        )


@contextmanager
def listening(*command: object) -> Iterator[Listening]:
    """A server that prints its URL."""
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        try:
            printed = ""
            while not (url := re.search(r"http://\S+", printed)):
                printed += child.stdout.readline() or sys.exit(printed)
            reading = threading.Thread(target=child.stdout.read)
            reading.start()
            yield Listening(url[0], child.pid)
        finally:
            child.terminate()
        reading.join()


@contextmanager
def scripted_server(latency: float = 0) -> Iterator[str]:
    with listening(sys.executable, HERE / "scripted_server.py", latency) as server:
        yield server.url


def peak_megabytes(pid: int | str = "self") -> float:
    """Linux's own count. That of `getrusage` starts from the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
