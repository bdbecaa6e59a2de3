"""What is promised of a replay on another day, in another time zone and on another machine."""

import json
import platform
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.agents import refund_world

FILE = "suite/refund.replay.json"


@contextmanager
def in_zone(zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            yield
    finally:
        time.tzset()


def replays_elsewhere(cli, model_server, provider, monkeypatch, *command):
    monkeypatch.setenv("FIXED_URL", provider.url)
    agent, file = ["--", *command, "{task}"], Path(FILE).resolve()
    with in_zone("Asia/Kolkata"):
        [replay] = cli.json("run", refund_world(), "--save", "suite", *model_server.flags, *agent)["replays"]
    assert (replay["passed"], replay["problem"]) == (True, None)
    # Recording it anew from an edited start gives a file as of that day. In UTC, it was still Sunday.
    data = json.loads(file.read_text())
    assert data["zone"] == "Asia/Kolkata"
    file.write_text(json.dumps(data | {"recorded": "2020-12-28T01:30:00+05:30"}))
    cli("replay", file, "--update", *model_server.flags, *agent)
    text = file.read_text()
    assert "Today is Monday, December 28, and tomorrow is 2020-12-29" in text
    assert platform.release() in text
    file.write_text(text.replace(platform.release(), "4.4.0-old"))

    provider.seen.clear()
    model_server.requests.clear()
    Path("other place").mkdir()
    monkeypatch.chdir("other place")
    with in_zone("America/Los_Angeles"):
        assert cli("replay", file, *agent).out.endswith("PASSED, as recorded\n")
        diff = cli.json("replay", file, *agent, "B8", code=3)["divergence"]["diff"]
    assert [line.split() for line in diff.splitlines()[2:] if line[0] in "+-"] == [
        ["-", '"id":', '"B7",'],
        ["+", '"id":', '"B8",'],
    ]
    assert (provider.seen, model_server.requests) == ([], [])
