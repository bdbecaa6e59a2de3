"""The processes that the parts start."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
AW_BRIDGE = (sys.executable, "-m", "aw_bridge")


class Listening(NamedTuple):
    url: str
    pid: int

    @property
    def family(self) -> list[int]:
        """The server and its children, which are the sandbox's workers."""
        return [self.pid, *(child.pid for child in psutil.Process(self.pid).children(recursive=True))]

    @property
    def cpu_seconds(self) -> float:
        files = (file for pid in self.family for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9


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
