"""The step path, through the Python API."""

import dataclasses
from unittest.mock import AsyncMock

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.models.model import Reply
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError, ModelError
from tests.support.worlds import ORDER, shop, tagged, text_of, write_json

pytestmark = pytest.mark.anyio

REFUND = ("shop", "refund_order", {"id": "B7"})
CHECKS = [{"kind": "called", "tool": "refund_order", "times": 1}, {"kind": "answer", "contains": 99, "weight": 3}]


def counting(request):
    return tagged(f"turn {len(request.messages) // 2}")


async def test_a_resumed_or_forked_episode_sends_what_the_original_would(world_file):
    model = ScriptedModel(counting)
    async with aw_bridge.open_world(world_file, model=model) as world:
        original = await world.start(episode_id="original")
        await original.call(*REFUND)
        await original.call("mail", "send", {"to": "sam"})
        forked = await original.fork(2, episode_id="forked")
        await original.call(*REFUND)
        assert forked.steps() == original.steps()[:2]
        assert (await (await original.fork(1)).call("mail", "send", {"to": "kim"})).text == "turn 2"

    other = ScriptedModel(counting, name="another model")
    async with aw_bridge.open_world(world_file, model=other) as world:
        resumed = await world.resume("forked")
        assert (await resumed.call(*REFUND)).number == 3
        assert resumed.summary().forked_from == "original"
    assert other.requests == [model.requests[2]]


async def test_an_upgrade_does_not_reword_history(world_file, monkeypatch):
    model = ScriptedModel(counting)
    async with aw_bridge.open_world(world_file, model=model) as world:
        await (await world.start(episode_id="old")).call(*REFUND)
    monkeypatch.setattr("aw_bridge_plugins.domains.mcp.McpDomain.role", "A new role.")
    monkeypatch.setattr("aw_bridge_plugins.domains.mcp.McpDomain.action", lambda *_: "a new action")
    async with aw_bridge.open_world(world_file, model=model) as world:
        await (await world.resume("old")).call(*REFUND)
    before, after = model.requests
    assert after.messages[0] == before.messages[0]
    assert before.messages[1]["content"].startswith(after.messages[1]["content"])
    assert "a new action" in after.messages[3]["content"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(tagged("half an ans"), finish_reason="length"), "cut off"),
        (Reply(None, reasoning="only thoughts"), "no observation"),
        (Reply("  \n"), "no observation"),
        (Reply(tagged({"id": "B7"})), "outputSchema"),
        (ModelError("the server is down"), "the server is down"),
        (ZeroDivisionError("a bug"), "ZeroDivisionError: a bug"),
    ],
)
async def test_a_simulator_failure_is_not_the_agents(reply, cause):
    model = ScriptedModel(*[reply] * (3 if isinstance(reply, Reply) else 1), "refunded")
    async with aw_bridge.open_world(shop(tasks=[{"id": "t", "checks": CHECKS}]), model=model) as world:
        episode = await world.start("t")
        failed = await episode.call("shop", "get_order", {"id": "LOST"})
        assert (await episode.call(*REFUND)).text == "refunded"
        summary = await episode.finish("99")
        assert (await episode.fork(0)).summary().status == "running"
        assert (await episode.fork(1)).summary().status == "simulator_error"
    assert (failed.source, failed.is_error) == ("simulator_error", True)
    assert "simulator error" in failed.text
    assert cause in failed.text
    assert "LOST" not in text_of(model.requests[-1])
    assert (summary.status, summary.reward, summary.passed, summary.error) == (
        "simulator_error",
        None,
        False,
        failed.text,
    )


async def test_a_model_that_stalls_meets_the_deadline():
    model = ScriptedModel(lambda request: anyio.sleep_forever())
    async with aw_bridge.open_world(shop(model={"timeout": 0.01}), model=model) as world:
        step = await (await world.start()).call(*REFUND)
    assert "no answer in 0.01 s" in step.text


@pytest.mark.parametrize(
    ("refunds", "answer", "status", "reward", "passed"),
    [
        (1, "It was 99.", "completed", 1, True),
        (2, "It was 99.", "completed", 0.75, False),
        (1, None, "completed", 0.25, False),
        (1, "It was 99.", "truncated", 0, False),
        (1, "It was 99.", "agent_error", 0, False),
    ],
)
async def test_scoring(refunds, answer, status, reward, passed):
    model = ScriptedModel("Error: try later", counting)
    async with aw_bridge.open_world(shop(tasks=[{"id": "t", "checks": CHECKS}]), model=model) as world:
        episode = await world.start("t")
        await episode.call("shop", "refund_order", {})
        for _ in range(1 + refunds):
            await episode.call(*REFUND)
        summary = await episode.finish(answer, status=status)
        assert (summary.status, summary.reward, summary.passed) == (status, reward, passed)
        assert await episode.finish("again") == summary
        with pytest.raises(InputError, match="has finished"):
            await episode.call(*REFUND)


async def test_with_no_checks_there_is_no_reward():
    async with aw_bridge.open_world(shop(), model=ScriptedModel()) as world:
        summary = await (await world.start(seed=7)).finish()
    assert (summary.status, summary.reward, summary.passed, summary.seed) == ("completed", None, True, 7)


async def test_a_task_adds_to_the_world():
    task = {
        "id": "t",
        "prompt": "PROMPT",
        "state": {"notes": "It rains.", "files": {"/a": "```"}},
        "instructions": "Be slow.",
    }
    model = ScriptedModel(counting)
    async with aw_bridge.open_world(shop(instructions="Be terse.", tasks=[task]), model=model) as world:
        await (await world.start("t")).call(*REFUND)
        await (await world.start()).call(*REFUND)
    with_task, without = map(text_of, model.requests)
    for fact in (
        "Today is 2026-03-02.\nIt rains.",
        "File /a:\n````\n```\n````",
        "Be terse.\nBe slow.",
        '"total": 99.0',
    ):
        assert fact in with_task
    assert "PROMPT" not in with_task
    assert "It rains." not in without


async def test_a_lost_reply_still_happened_and_a_refused_call_did_not():
    faults = [
        {"kind": "rate_limit", "tool": "refund_*", "on_call": 1, "retry_after": 30},
        {"kind": "lost_reply", "server": "shop", "arguments": {"id": "B7"}, "on_call": 2},
    ]
    model = ScriptedModel("Refunded 99.", "Error: already refunded")
    async with aw_bridge.open_world(
        shop(faults=faults, tasks=[{"id": "t", "checks": CHECKS[:1]}]), model=model
    ) as world:
        episode = await world.start("t")
        limited, lost, again = [await episode.call(*REFUND) for _ in range(3)]
        assert (await episode.finish()).passed
    assert (limited.source, limited.fault, limited.turn) == ("fault", "rate_limit", None)
    assert "Retry after 30 seconds" in limited.text
    assert (lost.source, lost.fault, lost.is_error, lost.succeeded) == ("model", "lost_reply", True, True)
    assert again.fault is None
    assert model.requests[1].messages[2]["content"].endswith("Refunded 99.")
    assert len(model.requests[1].messages) == 4


async def test_fault_draws_stay_paired_when_runs_differ_elsewhere():
    async def struck(world, seed, noise):
        episode, pattern = await world.start(seed=seed), []
        for _ in range(20):
            if noise:
                await episode.call("mail", "send")
            pattern.append((await episode.call(*REFUND)).fault)
        return pattern

    faults = [{"kind": "error", "probability": 0.5}]
    async with aw_bridge.open_world(shop(faults=faults), model=ScriptedModel(counting)) as world:
        pattern = await struck(world, 1, noise=False)
        assert set(pattern) == {"error", None}
        assert await struck(world, 1, noise=True) == pattern
        assert await struck(world, 2, noise=False) != pattern


async def test_an_identical_request_is_made_once_with_its_retries():
    model = ScriptedModel("junk", tagged(ORDER), lambda request: tagged(ORDER))

    async def source(seed, world=None, used=model):
        async with aw_bridge.open_world(world or shop(), model=used) as simulator:
            step = await (await simulator.start(seed=seed)).call("shop", "get_order", {"id": "B7"})
        assert step.result["structuredContent"] == ORDER
        return step.source

    assert [await source(1), await source(1)] == ["model", "cache"]
    assert len(model.requests) == 2
    assert await source(2) == "model"
    assert await source(1, shop(model={"temperature": 0})) == "model"
    assert await source(1, shop(instructions="Other.")) == "model"
    assert await source(1, used=ScriptedModel(tagged(ORDER), name="other")) == "model"


async def test_an_unusable_reply_is_not_kept():
    model = ScriptedModel("", "", "", "fine")
    async with aw_bridge.open_world(shop(), model=model) as world:
        sources = [(await (await world.start(seed=1)).call(*REFUND)).source for _ in range(3)]
    assert sources == ["simulator_error", "model", "cache"]


async def test_requests_in_flight_are_shared_and_episodes_do_not_wait_for_each_other():
    release, sources = anyio.Event(), []

    async def answer(request):
        if "B7" in request.messages[-1]["content"]:
            await release.wait()
        return "done"

    async def run(world):
        sources.append((await (await world.start(seed=1)).call(*REFUND)).source)

    model = ScriptedModel(answer)
    async with (
        aw_bridge.open_world(shop(), model=model) as one,
        aw_bridge.open_world(shop(), model=model) as two,
        anyio.create_task_group() as tasks,
    ):
        for world in (one, two, one, two):
            tasks.start_soon(run, world)
        await anyio.wait_all_tasks_blocked()
        assert (await (await one.start()).call("mail", "send")).text == "done"
        release.set()
    assert sorted(sources) == ["cache", "cache", "cache", "model"]
    assert len(model.requests) == 2


async def test_calls_queue_in_order_and_one_that_gives_up_in_the_queue_is_noted():
    release = anyio.Event()

    async def answer(request):
        await release.wait()
        return counting(request)

    async with aw_bridge.open_world(shop(), model=ScriptedModel(answer)) as world:
        episode = await world.start()
        async with anyio.create_task_group() as tasks:
            for number in range(4):
                tasks.start_soon(episode.call, "mail", "send", {"n": number})
            await anyio.wait_all_tasks_blocked()
            with anyio.move_on_after(0):
                await episode.call("mail", "send", {"n": "impatient"})
            release.set()
        assert [(step.arguments["n"], step.text) for step in episode.steps()] == [
            (n, f"turn {n + 1}") for n in range(4)
        ]
        assert episode.summary().status == "simulator_error"


async def test_misuse_is_explained(world_file):
    async with aw_bridge.open_world(world_file, model=ScriptedModel()) as world:
        episode = await world.start(episode_id="taken")
        for attempt, cause in [
            (lambda: world.start(episode_id="taken"), "already an episode 'taken'"),
            (lambda: world.start(episode_id="current"), "reserved"),
            (lambda: world.start(episode_id="../x"), "not an episode id"),
            (lambda: world.start(episode_id="x\n"), "not an episode id"),
            (lambda: world.start(seed=-1), "A seed is"),
            (lambda: world.start("nope"), "no task 'nope'"),
            (lambda: world.resume("nope"), "no episode 'nope'"),
            (lambda: episode.call("shpo", "x"), "Did you mean 'shop'"),
            (lambda: episode.fork(1), "ends at step 0"),
            (lambda: episode.fork(0, episode_id="taken"), "already an episode"),
            (lambda: episode.finish(status="running"), "not as 'running'"),
        ]:
            with pytest.raises(InputError, match=cause):
                await attempt()
    async with aw_bridge.open_world(write_json("other.json", shop(state={})), model=ScriptedModel()) as other:
        with pytest.raises(InputError, match="belongs to another world"):
            await other.resume("taken")


async def test_a_finished_episode_under_faults_reaches_no_real_server():
    async with aw_bridge.open_world(shop(faults=[{"kind": "error", "on_call": 2}]), model=ScriptedModel()) as simulator:
        pipeline, _ = simulator._runtime.load(simulator._runtime.create(None, None, real=True, run="run-1"))
        pipeline.use_real_servers(servers := AsyncMock())
        episode = aw_bridge.Episode(pipeline)
        await episode.finish(status="truncated")
        with pytest.raises(InputError, match="has ended"):
            await episode.call(*REFUND)
        servers.call.assert_not_called()


def test_a_draft_has_every_field_of_a_step_with_the_same_default():
    own = {field.name for field in dataclasses.fields(StepDraft)}
    assert own == aw_bridge.Step.model_fields.keys() - {*StepHeader._fields, "started", "seconds"}
    header = StepHeader(1, "shop", "get_order", {})
    assert StepDraft("state", {}).as_step(header) == aw_bridge.Step(**header._asdict(), source="state", result={})


def test_a_fault_on_the_resources_of_a_server_that_has_none_is_refused():
    servers = {"docs": {"resources": [{"uri": "a://b", "name": "b"}]}, "shop": {"tools": [{"name": "get"}]}}
    fault = {"kind": "error", "server": "shop", "tool": "resources/read"}
    with pytest.raises(InputError, match="no tool matches"):
        aw_bridge.open_world({"servers": servers, "faults": [fault]}, model=ScriptedModel())


async def test_a_finished_episode_leaves_memory():
    async with aw_bridge.open_world(shop(), model=ScriptedModel()) as world:
        finished, _ = await world.start(), await world.start()
        await finished.finish()
        assert world._runtime.loaded == 1
