"""The manual's examples run, and its generated pages are current."""

import inspect
import json
import os
import re
import runpy
import shlex
import sys
from importlib import import_module
from pathlib import Path

import click
import jsonschema
import pytest
from ruamel.yaml import YAML

from aw_bridge.cli import cli
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from tests.support import policy
from tests.support.agents import AGENTS
from tests.support.processes import ROOT, run
from tests.support.real import SHOP
from tests.support.records import started
from tests.support.worlds import shop, write_json

DOCS = ROOT / "docs"
PAGES = {page.name: page for page in sorted(DOCS.rglob("*.md"), key=lambda page: page.parent.name == "guides")}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES.get(page, page).read_text(), re.DOTALL)


def test_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    for name, text in runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["generated"]().items():
        assert (DOCS / name).read_text() == text, "run `make docs`"
    assert "|  |\n" not in PAGES["world-reference.md"].read_text(), "a key has no docstring"


def test_the_published_schema_takes_the_example_world_and_refuses_a_slip():
    schema = json.loads((DOCS / "world.schema.json").read_text())
    world = YAML(typ="safe").load(blocks("worlds.md", "yaml")[0])
    jsonschema.validate(world, schema)
    jsonschema.validate({"servers": {"s": {"tools": "s.tools.json"}}}, schema)
    with pytest.raises(jsonschema.ValidationError, match="'stat' does not match"):
        jsonschema.validate(world | {"stat": {}}, schema)


def test_the_python_examples_run(model_server, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_MODEL", model_server.flags[1])
    monkeypatch.setenv("AW_BRIDGE_BASE_URL", model_server.url)
    Path("world.yaml").write_text(blocks("worlds.md", "yaml")[0])
    model_server.script = ["Refunded."] * 2 + ["Refunded 99."]
    examples = blocks("python.md", "python") + blocks("plugins.md", "python")
    printed = [run(sys.executable, "-W", "error", "-c", code) for code in examples]
    assert [done.stdout + done.stderr for done in printed] == [
        "model True Error: the request timed out.\ncompleted 1.0\n",
        "1.0 [1.0, 1.0]\n",
        "Refunded 99.\n",
        "",
        "",
        "",
        "",
        "",
    ]


@pytest.mark.anyio
async def test_the_example_program_earns_its_check():
    Path("world.yaml").write_text(blocks("programs.md", "yaml")[0])
    Path("shop.py").write_text(blocks("programs.md", "python")[0])
    async with started(task="refund") as episode:
        steps = [await episode.call("shop", "refund_order", {"order_id": "B7"}) for _ in range(2)]
        assert ([step.is_error for step in steps], (await episode.finish()).reward) == ([False, True], 1)


def test_the_rollout_example_runs(model_server, tiny_server):
    write_json("world.yaml", policy.world() | {"tasks": [policy.world()["tasks"][0] | {"id": "refund"}]})
    Path("agent.py").write_text(f"import sys; sys.argv[1] = {policy.LOOP!r}\n{(AGENTS / 'plain.py').read_text()}")
    settings = {name.upper(): value for name, value in tiny_server.items()}
    settings |= {"AW_BRIDGE_MODEL": model_server.flags[1], "AW_BRIDGE_BASE_URL": model_server.url}
    settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    model_server.script = [policy.RESULT] * 9
    printed = run(sys.executable, "-c", blocks("rollouts.md", "python")[0], env=os.environ | settings).stdout
    assert len(re.findall(r"(?m)^group-\w+ [01]\.0 \[[1-9]", printed)) == 4


@pytest.mark.parametrize("page", ["domains.md", "files.md"])
def test_the_example_worlds_load(page):
    Path("world.yaml").write_text(blocks(page, "yaml")[0])
    assert "code" in load_world(Path("world.yaml"), installed_plugins()).servers


def test_every_fault_is_documented_and_the_example_loads():
    write_json("world.yaml", shop(**YAML(typ="safe").load(blocks("faults.md", "yaml")[0])))
    assert len(load_world(Path("world.yaml"), installed_plugins()).faults) == 4
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", PAGES["faults.md"].read_text())) >= installed_plugins().faults.keys()


def test_the_example_checks_load():
    Path("checks.py").write_text(blocks("checks.md", "python")[0])
    write_json("world.yaml", shop(**YAML(typ="safe").load(blocks("checks.md", "yaml")[0])))
    checks = load_world(Path("world.yaml"), installed_plugins()).task("refund").checks
    assert {check.kind for check in checks} == set(installed_plugins().checks)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def leaves(command, words=()):
    if not isinstance(command, click.Group):
        yield words, command
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*words, name))


def assert_parses(line):
    words = shlex.split(re.split(r" [>&|]|\s#", line)[0].replace(" ...", ""))[1:]
    [(name, command)] = [(name, command) for name, command in leaves(cli) if tuple(words[: len(name)]) == name]
    # A command keeps the help option of its first context.
    command.make_context(" ".join(name), words[len(name) :], **cli.context_settings)
    return name


def test_every_command_has_an_example_that_it_takes():
    for name, command in leaves(cli):
        assert assert_parses(re.search("Example: (.*)", command.help)[1]) == name


def test_every_command_line_of_the_manual_is_one():
    pages = [ROOT / "README.md", *DOCS.rglob("*.md")]
    text = "\n".join(block for page in pages for language in ("sh", "console") for block in blocks(page, language))
    lines = re.findall(r"(?m)^(?:\$ )?(aw-bridge .*)", text.replace("\\\n", " "))
    assert len(lines) > 60
    for line in lines:
        assert_parses(line)


@pytest.mark.parametrize("folder", [".cursor", ".vscode"])
def test_the_editors_recipes_run(folder, model_server, monkeypatch):
    shop_server = {"command": SHOP[0], "args": SHOP[1:]}
    write_json(f"{folder}/mcp.json", {"servers" if folder == ".vscode" else "mcpServers": {"shop": shop_server}})
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AW_BRIDGE_BASE_URL", model_server.url)
    [recipe] = [part for block in blocks("swapping.md", "sh") for part in block.split("\n\n") if folder in part]
    assert "Simulated: shop" in run("sh", "-ec", recipe).stdout
    assert "aw_bridge" in Path(folder, "mcp.json").read_text()


def test_the_architecture_page_has_every_folder():
    listed = set(re.findall(r"`([\w/]+)/`", PAGES["architecture.md"].read_text()))
    for package in ("aw_bridge", "aw_bridge/engine", "aw_bridge/runner", "plugins/aw_bridge_plugins"):
        assert {file.parent.name for file in (ROOT / package).glob("*/__init__.py")} <= listed


def test_the_api_reference_has_every_public_function_with_its_arguments_and_an_example():
    listed = re.findall(r"(?m)^::: (.*)", PAGES["api.md"].read_text())
    for module in map(import_module, ("aw_bridge", "aw_bridge.langgraph", "aw_bridge.testing")):
        for name in module.__all__:
            assert f"{module.__name__}.{name}" in listed
            if inspect.isfunction(function := getattr(module, name)):
                words = set(re.findall(r"(\w+):", function.__doc__))
                assert {*inspect.signature(function).parameters, "Examples"} - words == set(), name


def test_the_tutorial_goes_as_it_says(monkeypatch):
    """Each file is written, and each command has to print the lines that the page shows."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    page, commands = PAGES["tutorial.md"].read_text(), 0
    for language, name, body in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', page, re.DOTALL):
        if name:
            Path(name).write_text(body)
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", body) if language == "console" else ():
            done, commands = run("sh", "-c", command, check=False), commands + 1
            assert done.returncode in (0, 1, 3), done.stderr
            for part in re.split(r"\n|\.\.\.", shown):
                assert part.strip() in done.stdout + done.stderr, command
    assert commands > 6
