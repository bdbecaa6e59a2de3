"""A third party's domain, fault, check and exporter, installed the way that the built-ins are."""

import json
import sys
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import shop, text_of

pytestmark = pytest.mark.anyio

PLUGIN = """
from aw_bridge.plugin import Check, Domain, Exporter, Fault, hookimpl, text_result

class Disk(Domain):
    name = "disk"
    role = "You are a disk."

    def action_space(self, scope):
        return "write(path, text), read(path)"

    def answer(self, call, known):
        path = call.arguments["path"]
        if call.tool.name == "read":
            return text_result(known.files.read(path))
        if "text" in call.arguments:
            known.files.write(path, call.arguments["text"])
        else:
            known.files.forget(path)
        return text_result("written")

class Shout(Fault):
    kind: str = "shout"

    async def after(self, scene, result):
        return text_result(result["content"][0]["text"].upper())

class Brief(Check):
    kind: str = "brief"
    most: int

    async def failure(self, evidence):
        return "too many steps" if len(evidence.steps) > self.most else None

class Lines(Exporter):
    name = "lines"

    def write(self, episodes, path):
        path.write_text("".join(f"{each.summary.id} {step.text};" for each in episodes for step in each.steps))

@hookimpl
def register_exporters(register):
    register(Lines())

@hookimpl
def register_domains(register):
    register(Disk())

@hookimpl
def register_faults(register):
    register(Shout)

@hookimpl
def register_checks(register):
    register(Brief)
"""


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    Path("site/disk-1.dist-info").mkdir(parents=True)
    Path("site/disk-1.dist-info/METADATA").write_text("Name: disk\nVersion: 1\n")
    Path("site/disk-1.dist-info/entry_points.txt").write_text("[aw_bridge]\ndisk = disk_plugin\nbroken = missing\n")
    Path("site/disk_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(Path("site").absolute())
    installed_plugins.cache_clear()
    yield
    installed_plugins.cache_clear()
    sys.modules.pop("disk_plugin", None)


def world(**more):
    made = shop(**more)
    made["servers"]["disk"] = {"domain": "disk", "tools": [{"name": "write"}, {"name": "read"}]}
    made["state"]["files"] = {"/a": "at first"}
    return made


async def test_known_state_answers_exactly_and_derives_from_the_log():
    model = ScriptedModel("invented")
    async with aw_bridge.open_world(world(), model=model) as simulator:
        episode = await simulator.start()
        await episode.call("disk", "write", {"path": "/a", "text": "changed"})
        await episode.call("disk", "write", {"path": "/a"})
        reads = [await (await episode.fork(at)).call("disk", "read", {"path": "/a"}) for at in range(3)]
    assert [(step.source, step.text) for step in reads] == [
        ("state", "at first"),
        ("state", "changed"),
        ("model", "invented"),
    ]
    assert "changed" in model.requests[0].messages[1]["content"]


async def test_exact_false_sends_every_call_to_the_model():
    async with aw_bridge.open_world(world(exact=False), model=ScriptedModel("invented")) as simulator:
        assert (await (await simulator.start()).call("disk", "read", {"path": "/a"})).source == "model"


async def test_another_domains_steps_enter_the_next_turn_once():
    model = ScriptedModel("one", "two", "three")
    async with aw_bridge.open_world(world(), model=model) as simulator:
        episode = await simulator.start()
        await episode.call("mail", "send")
        await episode.call("disk", "write", {"path": "/b", "text": "NEWS"})
        await episode.call("mail", "send")
        await episode.call("mail", "send")
    last = model.requests[-1]
    assert last.messages[3]["content"].endswith(
        "```\n\n**Simulation Instruction:**\nMeanwhile, in other parts of this world:\n"
        '- disk: write {"path": "/b", "text": "NEWS"} -> "written"'
    )
    assert text_of(last).count("NEWS") == 1


async def test_fault_and_check_kinds_and_a_broken_neighbour(caplog):
    made = world(faults=[{"kind": "shout"}], tasks=[{"id": "t", "checks": [{"kind": "brief", "most": 0}]}])
    async with aw_bridge.open_world(made, model=ScriptedModel("quiet")) as simulator:
        episode = await simulator.start("t")
        assert (await episode.call("mail", "send")).text == "QUIET"
        assert [verdict.detail for verdict in (await episode.finish()).checks] == ["too many steps"]
    assert "The plugin 'broken' (missing) failed to load" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@hookimpl\n", "", "'disk' (disk_plugin) failed to load: TypeError: it registers nothing"),
        ('name = "disk"', 'name = "web"', "the name 'web' is already taken"),
        ('name = "disk"', 'name = "disk"; options = dict', "must be a subclass of Options"),
        ("class Disk", "print('noise'); raise SystemExit(3)\nclass Disk", "failed to load: SystemExit: 3"),
    ],
)
def test_a_plugins_mistake_is_a_named_warning(cli, old, new, message):
    Path("site/disk_plugin.py").write_text(PLUGIN.replace(old, new))
    listed = cli("domains", "--json")
    assert message in listed.err
    assert len(json.loads(listed.out)) == 7


def test_a_domain_without_a_starter_or_with_a_failing_method_is_named(cli):
    Path("site/disk_plugin.py").write_text(PLUGIN.replace('name = "disk"', 'name = "disk"; tools = lambda *_: 1 / 0'))
    Path("world.yaml").write_text("servers: {d: {domain: disk}}")
    assert "has no starter world" in cli.error("serve", "disk", "--http")
    assert "the plugin of the domain 'disk' failed" in cli.error("serve", "world.yaml", "--http")


def test_an_exporter_is_a_format_of_export(cli):
    async def play():
        async with aw_bridge.open_world(world(), model=ScriptedModel("sent")) as simulator:
            await (await simulator.start(episode_id="one")).call("mail", "send")

    anyio.run(play)
    assert cli.json("export", "--format", "lines", "-o", "out")["episodes"] == 1
    assert Path("out").read_text() == "one sent;"
