"""The full prompt has upstream's layout in each domain, and grows with the tools that an episode uses."""

import os
import re
from itertools import pairwise
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.schemas import without_unused_definitions
from tests.support.worlds import tagged, text_of

pytestmark = pytest.mark.anyio
NOTES = "Simulation Instruction"
CALLS = {
    "mcp": ("shop", "refund_order", {"order_id": "A104"}),
    "search": ("search", "web_extractor", {"url": "https://a.example"}),
    "swe": ("code", "run_shell_command", {"command": "python main.py"}),
    "terminal": ("terminal", "bash", {"command": "python3 report.py"}),
    "web": ("browser", "browser_click", {"target": "e4"}),
    "android": ("phone", "execute_action", {"action_type": "click", "index": 2}),
    "os": ("desktop", "run_pyautogui", {"code": "pyautogui.doubleClick(1830, 110)"}),
}


def repeating_the_screen(request):
    shown = re.search(r"(?s)Current State:\*\*\n(.*?)\n\n\*\*Action", request.messages[-1]["content"])
    return tagged(shown[1] if shown else "Done.")


async def requests(world, *calls, **settings):
    model = ScriptedModel(repeating_the_screen, **settings)
    async with aw_bridge.open_world(world, model=model) as simulator:
        episode = await simulator.start()
        for call in calls:
            assert (step := await episode.call(*call)).source == "model", step.text
    return model.requests


def with_template(domain, text):
    Path("template.txt").write_text(text)
    starter = installed_plugins().domain(domain).starter
    Path("world.yaml").write_text(f"{starter.read_text()}\ntemplates: {{{domain}: template.txt}}\n")
    return "world.yaml"


@pytest.mark.parametrize(
    ("domain", "first", "second"),
    [
        ("mcp", ["Action"], ["Action"]),
        ("search", ["Action"], ["Action"]),
        ("swe", ["Action"], ["Action"]),
        ("terminal", ["Current State", "Action"], ["Action"]),
        ("web", ["Current State", "Action"], ["Current State", "Action"]),
        ("android", ["Current State", "Action"], ["Current State", "Action"]),
        ("os", ["Task Instruction", "Current State", "Action"], ["Task Instruction", "Current State", "Action"]),
    ],
)
async def test_each_domain_has_upstreams_sections(domain, first, second):
    system, *turns = (await requests(domain, CALLS[domain], CALLS[domain]))[-1].messages
    assert re.findall(r"(?m)^# (.*)", system["content"])[:2] == [
        "Role and Objective",
        "Input Definitions & Action Space",
    ]
    for number, (turn, sections) in enumerate(zip(turns[::2], (first, second), strict=True), 1):
        assert turn["content"].startswith(f"### Turn {number}\n**{sections[0]}:**\n")
        found = re.findall(r"(?m)^\*\*([\w ]+):\*\*$", turn["content"])
        assert (found[: len(sections)], set(found[len(sections) :]) - {NOTES, "Records"}) == (sections, set())
        assert re.search(r'\*\*Action:\*\*\n```(?:python\n|json\n(?:\[\n  )?\{\n +")', turn["content"])


async def test_files_and_conditions_follow_the_action_and_stay_out_of_the_screen():
    server = {"domain": "terminal", "roots": ["/app"], "screen": "me@box:/app$"}
    world = {"servers": {"t": server}, "state": {"files": {"/app/a.py": "print(1)\n" * 1000}}}
    world["faults"] = [{"kind": "condition", "text": "The disk is slow."}]
    [request] = await requests(world, ("t", "bash", {"command": "python3 a.py"}))
    before, after = request.messages[-1]["content"].split("**Action:**")
    assert before == "### Turn 1\n**Current State:**\nme@box:/app$\n\n"
    assert re.search(rf"(?s)```\n\n\*\*{NOTES}:\*\*\nFile /app/a.py.*The disk is slow", after)


@pytest.mark.parametrize("domain", ["terminal", "os", "web"])
async def test_a_template_with_an_action_space_gets_no_second_one(domain):
    world = with_template(domain, "Simulate.\n\n## Action Space\n\nclick(bid)\n")
    system, turn, _, later = (await requests(world, CALLS[domain], CALLS[domain]))[-1].messages
    assert system["content"].count("Action Space") == 1
    assert "#### **Parameters**" not in system["content"] + later["content"]
    # Upstream's web template has BrowserGym's actions, so one of Playwright's tools is defined where it is first used.
    assert ("### browser_click\n" in turn["content"]) == (domain == "web")


async def test_a_template_with_no_action_space_gets_ours():
    [request] = await requests(with_template("android", "Simulate."), CALLS["android"])
    assert "# Input Definitions & Action Space\n\nAn action is a JSON object" in request.messages[0]["content"]


def many_tools(count):
    def tool(number):
        fields = {
            f"field_{at}": {"type": "string", "description": f"Says which thing {at} is meant."} for at in range(6)
        }
        schema = {"type": "object", "properties": fields, "$defs": {"block": {"description": "UNUSED " * 200}}}
        return {"name": f"get_{number}", "description": f"Tool {number} looks a thing up. " * 8, "inputSchema": schema}

    examples = [{"tool": f"get_{number}", "observation": f"Sample {number}."} for number in range(count)]
    return {"servers": {"s": {"tools": list(map(tool, range(count))), "examples": examples}}}


async def test_a_prompt_grows_with_the_tools_that_are_used_and_stays_a_prefix():
    calls = [("s", f"get_{number}", {}) for number in (*range(29), 0)]
    prompts = list(map(text_of, await requests(many_tools(300), *calls)))
    assert len(prompts[0]) < 4000
    assert re.findall(r"(?m)^### get_(\d+)|^Sample (\d+)", prompts[-1]) == [
        pair for number in map(str, range(29)) for pair in ((number, ""), ("", number))
    ]
    reused = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
    assert reused / sum(map(len, prompts)) > 0.9
    assert prompts[0] == text_of((await requests(many_tools(600), calls[0], name="other"))[0])


async def test_a_tool_is_defined_again_once_a_compaction_has_dropped_it():
    calls = [("s", f"get_{number}", {}) for number in (*range(20), 0)]
    last = (await requests(many_tools(300), *calls, context=4000))[-1].messages
    assert "# Earlier Turns" in last[0]["content"]
    assert "### get_0\n" in last[-1]["content"]


async def test_a_few_tools_are_listed_at_the_start_without_unused_definitions():
    [request] = await requests(many_tools(3), ("s", "get_0", {}))
    system = request.messages[0]["content"]
    assert "### 3. get_2\n#### **Description**:\nTool 2" in system
    assert "#### **Parameters**:\n- **field_0** `string` (Optional): Says which thing 0 is meant.\n" in system
    assert "UNUSED" not in text_of(request)


def test_the_definitions_that_are_used_stay():
    used = {"a/b": {"items": {"$ref": "#/definitions/c/properties/x"}}}
    schema = {"$ref": "#/$defs/a~1b", "$defs": used, "definitions": {"c": {"$ref": "#/$defs/a~1b"}}}
    assert without_unused_definitions(schema | {"$defs": used | {"d": {"$ref": "#/$defs/e"}, "e": {}}}) == schema
    anchored = {"$ref": "#node", "$defs": {"a": {"$anchor": "node"}}}
    assert without_unused_definitions(anchored) == anchored


@pytest.mark.parametrize(
    ("domain", "replies", "text"),
    [
        ("mcp", ["\n<preenerated_observation>\nRefunded.\n</predicted_observation>"], "Refunded."),
        ("mcp", ["**predicted_observation**\n```json\nRefunded.\n```"], "Refunded."),
        ("mcp", ["**<predicted_observation>**\nRefunded.\n**</predicted_observation>**"], "Refunded."),
        ("terminal", [tagged("report.py is there. The script will count the requests."), tagged("200 3")], "200 3"),
        ("swe", [tagged('{"output": {"Output": "1", "Exit Code": 0}}'), tagged("Output: 1\nExit Code: 0")], "Code: 0"),
    ],
)
async def test_a_real_models_slips_never_reach_the_agent(domain, replies, text):
    """As SmolLM3-3B made them."""
    async with aw_bridge.open_world(domain, model=ScriptedModel(*replies)) as simulator:
        step = await (await simulator.start()).call(*CALLS[domain])
    assert (text in step.text, "observation" in step.text, step.usage.requests) == (True, False, len(replies))


async def test_a_callers_model_may_change_the_messages_that_it_is_given():
    def shouting(request):
        seen.append([message["content"] for message in request.messages])
        for message in request.messages:
            message["content"] += "!"
        return tagged("Done.")

    seen = []
    async with aw_bridge.open_world("mcp", model=ScriptedModel(shouting)) as simulator:
        episode = await simulator.start()
        for order in "ABC":
            await episode.call("shop", "refund_order", {"order_id": order})
    assert [len(messages) for messages in seen] == [2, 4, 6]
    assert seen[2][:3] == seen[1][:3]
