"""Replay files as tests."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

AGENT, OPTIONS = "aw_bridge_agent", "aw_bridge_replay_options"


class ReplayFile(pytest.File):
    def collect(self) -> Iterator["Replay"]:
        yield Replay.from_parent(self, name="replay")


class Replay(pytest.Item):
    def setup(self) -> None:
        if not self.config.getini(AGENT):
            pytest.skip(f"to replay this file, set {AGENT} in pytest's ini file, as in: python agent.py {{task}}")

    def runtest(self) -> None:
        """It is the command, in a process of its own, so that a test fails exactly when that would."""
        options, agent = (self.config.getini(name) for name in (OPTIONS, AGENT))
        done = subprocess.run(
            [sys.executable, "-m", "aw_bridge", "replay", self.path, *options, "--", *agent],
            cwd=self.config.rootpath,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            pytest.fail(f"{done.stdout}{done.stderr}".strip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
