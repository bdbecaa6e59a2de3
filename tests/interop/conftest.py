import shutil
from pathlib import Path

import pytest

from tests.support.processes import run

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def node():
    program = shutil.which("node")
    assert program, "These tests need Node 22 or newer on the PATH."
    version = run(program, "--version").stdout.strip()
    assert int(version.lstrip("v").partition(".")[0]) >= 22, f"These tests need Node 22 or newer, not {version}."
    return program


@pytest.fixture
def npm_program(node):
    return lambda name: [node, str((HERE / "node_modules" / ".bin" / name).resolve())]


@pytest.fixture
def chromium():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert browser, "This test needs Chromium or Chrome on the PATH."
    return browser
