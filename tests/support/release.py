"""Writes what a release has to leave for later ones to open: python -m tests.support.release VERSION"""

import inspect
import json
import os
import pkgutil
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from importlib import import_module
from pathlib import Path

import anyio
import click

import aw_bridge
from aw_bridge.cli import cli, run
from aw_bridge.engine.log.steps import Record
from aw_bridge.recording.importing.api import import_traces
from aw_bridge.runner.api import MODEL_FLAGS, RUN_FLAGS
from aw_bridge.service.api.routes import router
from aw_bridge.testing import ScriptedModel
from aw_bridge.wiring.archive import Archive
from aw_bridge.wiring.opening import read_world
from aw_bridge.wiring.own_files import write_record
from aw_bridge.wiring.prompt_format import PromptFormat
from tests.support.agents import TASK
from tests.support.authors import author, generate, varied
from tests.support.conversations import REFUND, SUPPORT, saying
from tests.support.learning import Twin, as_trace
from tests.support.playing import playing, project
from tests.support.processes import ROOT
from tests.support.provider import Provider
from tests.support.real import STORE, TOOLS, looked_up, recorded
from tests.support.recording import saved
from tests.support.showcase import retrying, shopkeeper, talking, training_report
from tests.support.toy_servers import Tracker
from tests.support.worlds import shop, write_json

RELEASED = ROOT / "tests" / "released"
OPEN_WORLD = project({"a": "one\n"}, "swe")
REFUNDING = ("What is the order number?", "Please confirm.", REFUND, "Refunded 99.")


def _arguments(name, thing):
    """With the places of those that can be given by place."""
    for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self":
            yield f"{name}({place}: {parameter.name})"
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name}=)"


def _members(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from _arguments(name, thing)
    for owner in thing.__mro__ if inspect.isclass(thing) else ():
        if issubclass(owner, Record):  # data, whose methods are ours alone
            properties = (member for member, value in vars(owner).items() if isinstance(value, property))
            yield from (f"{name}.{member}" for member in (*owner.model_fields, *properties))
        elif owner.__module__.startswith("aw_bridge"):
            for member in {*vars(owner), *inspect.get_annotations(owner)} - {"model_config"}:
                if not member.startswith("_"):
                    yield from _members(
                        f"{name}.{member}", value if inspect.isfunction(value := vars(owner).get(member)) else None
                    )


def _flags(name, command):
    yield name
    yield from (
        f"{name} {flag}" for option in command.params for flag in (*option.opts, *option.secondary_opts) if "-" in flag
    )
    for word, child in command.commands.items() if isinstance(command, click.Group) else ():
        yield from _flags(f"{name} {word}", child)


def surface():
    """Every name that a program can rely on."""
    modules = [import_module(f"aw_bridge{part}") for part in ("", ".plugin", ".langgraph", ".testing")]
    names = {
        line
        for module in modules
        for name in module.__all__
        for line in _members(f"{module.__name__}.{name}", getattr(module, name))
    }
    names |= {f"aw_bridge.run({flag}=)" for flag in (*RUN_FLAGS, *MODEL_FLAGS)}
    return names | {
        *_flags("aw-bridge", cli),
        *(f"{method} {route.path}" for route in router.routes for method in route.methods),
    }


def documented(lines, manual):
    """The lines of `surface` that the manual promises: exports, the fields of data, and names that it shows as code."""
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", manual, re.DOTALL))
    words = {word.replace("-", "_") for word in re.findall(r"\w[\w-]*", code)}

    def is_promised(line):
        name, _, argument = line.partition("(")
        owner, _, member = name.rpartition(".")
        if not owner or inspect.ismodule(owner := pkgutil.resolve_name(owner)):
            is_shown = True
        else:
            is_shown = member in words or (issubclass(owner, Record) and member in owner.model_fields)
        return is_shown and (not argument or re.findall(r"\w+", argument)[-1] in words)

    return list(filter(is_promised, lines))


def contents(store):
    with Archive(str(store)) as archive:
        episodes = [archive.episode(summary.id, None) for summary in archive.summaries()]
        parts = {
            episode.id: [
                episode.summary(),
                episode.output(),
                *episode.steps(),
                *episode.model_calls(),
                *episode.utterances(),
            ]
            for episode in episodes
        }
    return {name: [part.model_dump(mode="json") for part in found] for name, found in parts.items()}


async def _play():
    world = shop(tasks=[TASK])
    await aw_bridge.stress(world, retrying, faults=["lost_reply"], seed=1, model=shopkeeper(), output=".")
    with closing(Provider()) as provider:
        await aw_bridge.run(world, talking, seed=1, model=shopkeeper(), policy_url=provider.url)
    recorded("recorded", looked_up("B7"))
    await aw_bridge.fidelity({"servers": {"shop": {"tools": TOOLS}}}, models=[shopkeeper()])
    async with playing(OPEN_WORLD) as code:
        await code.exact("write_file", file_path="/app/b", content="two\n")
        await code.predicted("Linux", "run_shell_command", command="uname")
        await code.episode.fork(2, episode_id="open")
    await aw_bridge.generate_world("search.yaml", exact=True, rows=40, questions=3, seed=1)


async def _talk():
    """A conversation that changes records, as a replay file and as a baseline."""
    shutil.copytree(SUPPORT, "support", ignore=shutil.ignore_patterns("agent.py", "__pycache__"))
    report = await aw_bridge.run(
        "support/world.yaml", saying(*REFUNDING), seed=1, name="support", model=ScriptedModel()
    )
    Path(saved(report.episodes[0].id)).rename("support/refund.replay.json")
    assert run(["baseline", "support", "-o", "support/baseline.json"]) == 0


async def _generate():
    Path("generated").mkdir()
    await generate(author(varied), "generated/shop.json", n=2, output="generated/world.yaml")


def _learn():
    """A learnt world, with what it answers in new episodes. The episodes that it is learnt from are imported."""
    (folder := Path("learnt")).mkdir()
    twin = Twin(folder, Tracker.episodes(30), Tracker.start)
    calls = [[(step["tool"], step["arguments"]) for step in steps] for steps in Tracker.episodes(3, seed=1)]
    (folder / "answers.json").write_text(json.dumps({"calls": calls, "answers": twin.answers(*calls)}) + "\n")
    write_json("trace.json", as_trace(0, Tracker.episodes(1)[0]))
    import_traces([Path("trace.json")], STORE)
    for file in [Path("trace.json"), *folder.iterdir()]:
        if not file.name.startswith(("world", "answers")):
            shutil.rmtree(file) if file.is_dir() else file.unlink()


def _train():
    (folder := Path("trained")).mkdir()
    write_record(folder / "training.json", training_report())
    PromptFormat(prompt="compact", max_tokens=64).save(folder)


def write(version):
    # Stores and replay files name the folder that they were made in, and the user's home.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["HOME"] = "/home/user"
        for part in (_play, _talk, _generate):
            anyio.run(part)
        _learn()
        _train()
        with closing(sqlite3.connect(STORE)) as store:
            store.execute("VACUUM INTO 'episodes.db'")
        Path("episodes.json").write_text(json.dumps(contents(STORE)) + "\n")
        shutil.rmtree(STORE.parent)
        Path("world.yaml").write_text(
            (ROOT / "docs/guides/worlds.md").read_text().split("```")[1].removeprefix("yaml\n")
        )
        Path("world.json").write_text(read_world("world.yaml")[0].stored + "\n")
        manual = "\n".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
        Path("surface.txt").write_text("".join(f"{line}\n" for line in documented(sorted(surface()), manual)))
        shutil.copytree(folder, RELEASED / version)


if __name__ == "__main__":
    write(sys.argv[1])
