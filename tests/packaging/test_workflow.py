"""The manual's workflow for GitHub Actions."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.agents import AGENTS
from tests.support.processes import ROOT
from tests.support.programmed import refund_tasks

PAGE = (ROOT / "docs/guides/ci.md").read_text()
SETUP, WORKFLOW = (re.search(rf"(?s)```{language}\n(.*?)```", PAGE)[1] for language in ("sh", "yaml"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_it_passes_actionlint():
    done = subprocess.run(["actionlint", "-"], input=WORKFLOW, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_its_steps_catch_an_agent_that_got_worse(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def write_agent(code):
        Path("agent.py").write_text(f"import sys; sys.argv[1] = {code!r}\n{(AGENTS / 'plain.py').read_text()}")

    def exit_code(script):
        return subprocess.run(["bash", "-e", "-c", script], capture_output=True).returncode

    refund_tasks("refund")
    write_agent("print(call())")
    assert exit_code(SETUP) == 0
    shutil.rmtree(".aw-bridge")
    write_agent("print(call(), call())")
    scripts = [step.get("run", "") for job in YAML(typ="safe").load(WORKFLOW)["jobs"].values() for step in job["steps"]]
    assert [exit_code(script) for script in scripts if script.startswith("aw-bridge")] == [3, 1, 1, 1]
    assert "| `refund` | 8/8 | 0/8 |" in Path("comparison.md").read_text()
    assert {path.name for path in Path("reports").iterdir()} == {
        *("run.xml", "compare.html", "repros", "stress.xml", "stress.html")
    }
