"""What a user gets from a wheel or from git, with no extras, outside the checkout."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.processes import PROGRAMS, ROOT, run
from tests.support.worlds import write_json

SOURCES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore", "aw_bridge", "plugins", "servers"]
copy_folder = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))


def copy_of_the_sources():
    Path("checkout").mkdir()
    for name in SOURCES:
        (copy_folder if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, Path("checkout", name))
    return Path("checkout").absolute()


def wheel():
    run(sys.executable, "-m", "build", "--outdir", "dist", copy_of_the_sources())  # by way of the sdist
    return next(Path("dist").glob("*.whl"))


def git_url():
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = copy_of_the_sources()
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "x"],
    ):
        run("git", "-C", folder, *command)
    return f"git+{folder.as_uri()}"


def test_an_install_from_git_has_every_file():
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", "site", git_url())
    for package in ("aw_bridge", "plugins/aw_bridge_plugins", "servers/aw_bridge_servers"):
        difference = run("git", "diff", "--no-index", "--stat", f"checkout/{package}", f"site/{Path(package).name}")
        assert difference.stdout == ""
    assert Path("site/bin/aw-bridge").exists()


def test_all_extras_can_be_installed_together():
    """So each set of them can, too. It resolves versions and installs nothing."""
    settings = {"UV_CACHE_DIR": "cache", "UV_PYTHON_DOWNLOADS": "never"}
    resolving = "pip", "compile", ROOT / "pyproject.toml", "--all-extras", "--python", sys.executable
    pins = run(sys.executable, "-m", "uv", *resolving, env=os.environ | settings).stdout
    assert {"vllm", "trl", "llguidance", "litellm", "ray"} <= {line.partition("==")[0] for line in pins.splitlines()}


def test_swap_and_serve_from_a_wheel(model_server):
    run(sys.executable, "-m", "venv", "--without-pip", "an env")
    python, command = (Path("an env/bin", name).absolute() for name in ("python", "aw-bridge"))
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        wheel(),
    )
    shutil.rmtree("checkout")
    write_json(
        "mcp.json",
        {"mcpServers": {"s": {"command": sys.executable, "args": [str(PROGRAMS / "real_server.py"), "stdio"]}}},
    )

    def call(config):
        Path("elsewhere").mkdir(exist_ok=True)
        calls = json.dumps([["s", "tool_0", {}]])
        return run(sys.executable, PROGRAMS / "sdk_client.py", "auto", f"../{config}", calls, cwd="elsewhere").stdout

    run(command, "swap", "mcp.json", "-o", "sim.json", *model_server.flags)
    model_server.script = ['{"answer": 42}']
    assert json.loads(call("sim.json")) == ['{"answer": 42}']
    assert json.loads(Path("sim.json").read_text())["mcpServers"]["s"]["command"].startswith(str(python.parent))
    assert [row["step_count"] for row in json.loads(run(command, "episodes", "list", "--json").stdout)] == [1]

    run(python, "-c", "from aw_bridge.reporting.viewer.rendering import render; render('notice', words='')")

    starters = json.loads(run(command, "domains", "--json").stdout)
    assert [bool(row["tasks"]) for row in starters] == [True] * 7

    run(command, "swap", "mcp.json", "-o", "no-model.json")
    assert "no world model is configured" in call("no-model.json")
    for extra, arguments in [
        ("local", ["check", "--model", "local:a/b"]),
        ("local", ["serve"]),
        ("litellm", ["check", "--model", "litellm:a/b"]),
    ]:
        done = run(command, "model", *arguments, check=False)
        [line] = done.stderr.splitlines()
        assert (done.returncode, line.endswith(f"-m pip install 'aw-bridge[{extra}]'")) == (2, True), line
    assert "aw-bridge[langgraph]" in run(python, "-c", "import aw_bridge.langgraph", check=False).stderr


def test_the_example_plugin_is_installed_checked_and_served(model_server):
    shutil.copytree(ROOT / "examples" / "redis_domain", "plugin")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", "./plugin")
    environment = {"PYTHONPATH": str(Path("site").absolute())}
    run(sys.executable, "-c", "from aw_bridge.testing import check_domain; check_domain('redis')", env=environment)
    server = {"command": sys.executable, "args": ["-m", "aw_bridge", "serve", "redis", *model_server.flags]}
    write_json("mcp.json", {"mcpServers": {"cache": server | {"env": environment}}})
    model_server.script = ["It is now 8.", "(integer) 8", '"8"']
    commands = ["GET banner", "SET n 7", "GET n", "INCR n", "GET n", "GET n"]
    calls = json.dumps([["cache", "redis", {"command": command}] for command in commands])
    replies = json.loads(run(sys.executable, PROGRAMS / "sdk_client.py", "auto", "mcp.json", calls).stdout)
    assert replies == ['"Spring sale"', "OK", '"7"', "(integer) 8", '"8"', '"8"']
    assert len(model_server.requests) == 3


@pytest.mark.parametrize(
    "code", ["import aw_bridge", "import aw_bridge.pytest_plugin", "from aw_bridge.cli import run; run(['--help'])"]
)
def test_importing_and_asking_for_help_load_nothing_heavy(code):
    loaded = run(sys.executable, "-c", f"{code}; import sys; print(*sys.modules)").stdout.split()
    assert not {"pydantic", "mcp", "aiohttp", "anyio", "torch", "litellm", "sqlite3"} & set(loaded)
