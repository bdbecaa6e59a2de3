"""Collecting replay files as tests."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from aw_bridge.evaluation.replay.conventions import DIVERGED
from aw_bridge.util.secrets.commands import masked_command

AGENT, OPTIONS = "aw_bridge_agent", "aw_bridge_replay_options"


class ReplayFile(pytest.File):
    """A replay file, which holds one test."""

    def collect(self) -> Iterator["Replay"]:
        yield Replay.from_parent(self, name="replay")


class Replay(pytest.Item):
    """The test that replays a file with the agent that pytest's ini file names."""

    def setup(self) -> None:
        if not self.config.getini(AGENT):
            problem = f"to replay this file, set {AGENT} in pytest's ini file, as in: python agent.py {{task}}"
            # A project that has only run `stress` must not find its tests failing.
            if not self.session.isinitpath(self.path):
                pytest.skip(problem)
            pytest.fail(problem, pytrace=False)

    def runtest(self) -> None:
        """Run `aw-bridge replay` in a subprocess, so that the test fails exactly when that command would."""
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
            again = masked_command(["aw-bridge", "replay", str(self.path), "--update", *options, "--", *agent])
            advice = f"\nTo record it anew, in {self.config.rootpath}: {again}" if done.returncode == DIVERGED else ""
            pytest.fail(f"{done.stdout}{done.stderr}".strip() + advice, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
