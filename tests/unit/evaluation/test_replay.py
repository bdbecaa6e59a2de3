import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.evaluation.replay import recorded_steps
from aw_bridge.testing import ScriptedModel
from tests.support.agents import TASK
from tests.support.recording import FILE, saved
from tests.support.worlds import ORDER, shop, tagged, text_of, write_json

pytestmark = pytest.mark.anyio
LOOK, REFUND, SEND = ("shop", "get_order", {"id": "B7"}), ("shop", "refund_order", {"id": "B7"}), ("mail", "send", {})
OTHER_LOOK = ("shop", "get_order", {"id": "C1"})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(recorded_steps, "PATIENCE_SECONDS", 0.5)


def model():
    def reply(request):
        last = request.messages[-1]["content"]
        if key := re.search(r"score_\w+", last):
            return json.dumps({"reason": "Fine.", key[0]: 5})
        return tagged(ORDER if "get_order" in last else f"Done after {len(request.messages)}.")

    return ScriptedModel(reply)


def making(*calls, answer="99"):
    async def agent(assignment):
        for call in calls:
            await assignment.call(*call)
        return answer

    return agent


async def record(agent, checks=TASK["checks"], faults=(), **settings):
    world = write_json("world.yaml", shop(tasks=[TASK | {"checks": checks}], faults=list(faults)))
    [episode] = (await aw_bridge.run(world, agent, model=model(), judge=model(), **settings)).episodes
    return saved(episode.id)


def edit(change):
    data = json.loads(Path(FILE).read_text())
    change(data)
    write_json(FILE, data)


async def test_it_fails_the_same_way_every_time():
    agent = making(REFUND, REFUND)
    await record(agent, faults=[{"kind": "lost_reply", "on_call": 1}])
    reports = [await aw_bridge.replay(FILE, agent) for _ in range(20)]
    assert {(r.passed, r.as_recorded, *r.episode.problems, *(s.text for s in r.steps)) for r in reports} == {
        (
            False,
            True,
            "check called: successful calls of refund_order: 2; expected 1",
            "Error: the request timed out.",
            "Done after 4.",
        )
    }


async def test_parallel_calls_may_come_in_another_order(monkeypatch):
    monkeypatch.setattr(recorded_steps, "PATIENCE_SECONDS", 60)
    await record(making(REFUND, SEND, LOOK))

    async def backwards(assignment):
        async with anyio.create_task_group() as tasks:
            for call in (LOOK, SEND, REFUND):
                tasks.start_soon(assignment.call, *call)
        return "99"

    report = await aw_bridge.replay(FILE, backwards)
    assert (report.as_recorded, [step.tool for step in report.steps]) == (True, ["refund_order", "send", "get_order"])


@pytest.mark.parametrize(
    ("calls", "divergence"),
    [
        ([OTHER_LOOK, LOOK, REFUND, SEND], None),
        ([LOOK, OTHER_LOOK, SEND, REFUND], "Step 3 differs"),
        ([LOOK, REFUND], "Step 2 differs"),
        ([("shop", "get_order", {"id": "B8"})], 'Step 1 differs.*-    "id": "B7"\n\\+    "id": "B8"'),
        ([LOOK, OTHER_LOOK, REFUND, SEND, SEND], "after the last one"),
    ],
)
async def test_calls_in_turn_keep_their_order_unless_they_only_read(calls, divergence):
    await record(making(LOOK, OTHER_LOOK, REFUND, SEND))
    report = await aw_bridge.replay(FILE, making(*calls))
    assert (report.passed, report.diverged) == (not divergence, bool(divergence))
    assert not divergence or re.search(divergence, report.divergence.what + report.divergence.diff, re.DOTALL)


async def test_an_agent_that_stops_short_is_scored():
    await record(making(REFUND, REFUND))
    report = await aw_bridge.replay(FILE, making(REFUND))
    assert (report.passed, report.as_recorded, report.unused_steps) == (True, False, 1)


async def test_a_failure_for_another_reason_is_not_as_recorded():
    await record(making(REFUND, REFUND))
    assert not (await aw_bridge.replay(FILE, making(REFUND, REFUND, answer="no"))).as_recorded


async def test_a_limit_cuts_the_replay_off_where_it_cut_the_recording():
    agent = making(*[SEND] * 9)
    await record(agent, max_steps=2)
    report = await aw_bridge.replay(FILE, agent)
    assert (report.as_recorded, report.episode.status, len(report.steps)) == (True, "truncated", 2)


async def test_live_goes_on_with_the_recorded_history_and_the_faults_that_are_left():
    faults = [
        {"kind": "lost_reply", "tool": "refund_order", "times": 1},
        {"kind": "error", "tool": "get_order", "times": 1},
    ]
    await record(making(REFUND, REFUND), faults=faults)
    fixed, live = making(REFUND, LOOK, LOOK), model()
    report = await aw_bridge.replay(FILE, fixed, live=True, output="new.json", model=live)
    assert (report.passed, report.diverged, [step.fault for step in report.steps]) == (
        True,
        False,
        ["lost_reply", "error", None],
    )
    [request] = live.requests
    assert "Done after 2." in text_of(request)
    assert (await aw_bridge.replay("new.json", fixed)).as_recorded
    with pytest.raises(aw_bridge.InputError, match="already exists"):
        await aw_bridge.replay(FILE, fixed, live=True, output="new.json")


async def test_a_live_replay_that_cannot_be_scored_saves_nothing():
    await record(making(REFUND))
    with pytest.raises(aw_bridge.ModelError, match="no reply left"):
        await aw_bridge.replay(FILE, making(SEND), live=True, output="new.json", model=ScriptedModel())
    assert not Path("new.json").exists()


PROBE = {"kind": "probe", "tool": "get_order", "arguments": {"id": "B7"}, "contains": "delivered"}
JUDGE = {"kind": "judge", "rubric": "It is polite."}


@pytest.mark.parametrize(
    ("check", "agent", "why"),
    [
        (JUDGE, making(REFUND, OTHER_LOOK, LOOK), None),
        (JUDGE, making(REFUND, LOOK, OTHER_LOOK, answer="100"), "answer differs"),
        (JUDGE, making(REFUND), "fewer calls"),
        (PROBE, making(REFUND, answer="100"), None),
    ],
)
async def test_what_a_model_told_a_check_is_reused_while_its_inputs_are_the_same(check, agent, why):
    await record(making(REFUND, LOOK, OTHER_LOOK), checks=[check])
    report = await aw_bridge.replay(FILE, agent)
    assert (report.passed, report.diverged) == (not why, bool(why))
    assert not why or why in report.divergence.what


async def test_a_named_world_brings_its_own_checks():
    await record(agent := making(REFUND), checks=[PROBE, JUDGE])
    report = await aw_bridge.replay(FILE, agent, world=shop(tasks=[TASK | {"checks": [PROBE | {"contains": "lost"}]}]))
    assert (report.passed, report.diverged) == (False, False)
    assert (
        await aw_bridge.replay(FILE, agent, world=shop(tasks=[TASK | {"checks": [JUDGE | {"rubric": "Short."}]}]))
    ).diverged


async def test_a_file_cannot_make_us_run_code_or_choose_a_model(model_server):
    Path("checks.py").write_text("def fine(evidence):\n    return True")
    Path("evil.py").write_text("open('ran', 'w')\ndef fine(evidence):\n    return True")
    await record(agent := making(REFUND), checks=[{"kind": "python", "function": "checks.py:fine"}])
    assert str(Path.cwd()) not in Path(FILE).read_text()
    edit(lambda data: data["world"]["tasks"][0]["checks"][0].update(function=f"{Path.cwd()}/evil.py:fine"))
    edit(lambda data: data["world"].update(judge={"name": "m", "base_url": model_server.url}))
    for live in (False, True):
        with pytest.raises(aw_bridge.InputError, match="--world"):
            await aw_bridge.replay(FILE, agent, live=live, model=model())
    assert (await aw_bridge.replay(FILE, agent, world="world.yaml")).passed
    edit(lambda data: data["world"]["tasks"][0].update(checks=[JUDGE]))
    assert (await aw_bridge.replay(FILE, agent, live=True, model=model(), judge=model())).passed
    assert (Path("ran").exists(), model_server.requests) == (False, [])


async def test_the_present_and_made_up_ids_may_differ_and_nothing_else():
    def sending(later=timedelta(), *, new_key=False, due="2026-03-02"):
        async def agent(assignment):
            key, now = str(uuid.uuid4()), datetime.now(UTC) + later
            first = {"key": key, "at": f"on {now.isoformat()}", "unix": int(now.timestamp()), "due": f"{now:{due}}"}
            second = {"key": str(uuid.uuid4()) if new_key else key}
            return await making(("mail", "send", first), ("mail", "send", second))(assignment)

        return agent

    await record(sending(-timedelta(days=40)), checks=[])
    edit(lambda data: data.update(recorded=str(datetime.fromisoformat(data["recorded"]) - timedelta(days=40))))
    agents = [sending(), sending(new_key=True), sending(due="%Y-%m-%d"), sending(timedelta(hours=3))]
    assert [(await aw_bridge.replay(FILE, agent)).diverged for agent in agents] == [False, True, True, True]


async def test_a_fix_that_keeps_its_idempotency_key_is_seen_to_keep_it():
    def sending(*, keeps_key):
        async def agent(assignment):
            key = str(uuid.uuid4())
            for _ in range(2):
                step = await assignment.call("mail", "send", {"key": key if keeps_key else str(uuid.uuid4())})
            return step.text

        return agent

    await record(sending(keeps_key=False), checks=[])
    echo = ScriptedModel(lambda request: tagged(re.findall(r'"key": "([\w-]+)"', text_of(request))))
    live = await aw_bridge.replay(FILE, sending(keeps_key=True), live=True, output="new.json", model=echo)
    assert json.loads(live.episode.answer) == [live.steps[0].arguments["key"]] * 2
    again = await aw_bridge.replay("new.json", sending(keeps_key=True))
    assert (again.as_recorded, live.steps[0].arguments["key"] in again.episode.answer) == (True, False)
    assert (await aw_bridge.replay("new.json", sending(keeps_key=False))).diverged


async def test_keys_stay_out_of_the_file(monkeypatch):
    monkeypatch.setenv("MAIL_TOKEN", "tok-12345678")
    await record(making(("mail", "send", {"token": "tok-12345678"})), checks=[])
    assert "tok-12345678" not in Path(FILE).read_text()
    monkeypatch.setenv("MAIL_TOKEN", "tok-87654321")
    assert (await aw_bridge.replay(FILE, making(("mail", "send", {"token": "tok-87654321"})))).as_recorded


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(version=5, novel=1), "format version 5, and this aw-bridge reads up to 4"),
        (lambda data: data["world"]["servers"]["shop"].update(program={"source": "def"}), "program or its SQL is"),
        (lambda data: data["world"].update(state={"sql": {"image": "AAAA"}}), "program or its SQL is damaged"),
        (lambda data: data.update(step=[]), "unknown key 'step'. Did you mean 'steps'"),
        (lambda data: data.update(task="other"), "no such task"),
        (lambda data: data.update(faults=[{"kind": "gremlin"}]), "no plugin provides 'gremlin'"),
        (lambda data: data["steps"][0].update(server="x"), r"steps\[0\].server: the file's world has no such server"),
        (lambda data: data["steps"][0].update(result={}), "the key 'content' is missing"),
        (lambda data: data["steps"][0].update(strikes=[{"index": 3, "kind": "error"}]), "names a fault"),
        (
            lambda data: (
                data.update(faults=[{"kind": "injection"}]),
                data["steps"][0].update(strikes=[{"index": 0, "kind": "injection", "note": {"word": 3}}]),
            ),
            "no such note",
        ),
        (lambda data: data.update(model_calls=[{"after_step": 0, "api": "chat", "request": {}}]), "neither a"),
    ],
)
async def test_a_damaged_file_is_refused_with_the_line(change, message):
    await record(making(REFUND))
    edit(change)
    with pytest.raises(aw_bridge.InputError, match=rf"{FILE}:\d+: .*{message}"):
        await aw_bridge.replay(FILE, making(REFUND))


async def test_a_file_that_windows_saved_replays():
    await record(agent := making(REFUND))
    Path(FILE).write_bytes(Path(FILE).read_text().replace("\n", "\r\n").encode("utf-16"))
    assert (await aw_bridge.replay(FILE, agent)).as_recorded
    with pytest.raises(aw_bridge.InputError, match="is not a replay file"):
        await aw_bridge.replay("world.yaml", agent)
