"""`generate tasks`."""

import json
import re
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.agent.task_schedule import TaskSchedule
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.util.schemas import Schema
from tests.support.authors import CHECKED, ORDER, PLAN, REFUNDED, author, generate, varied, world_model
from tests.support.corpora import tasks_of
from tests.support.model_server import completion
from tests.support.playing import project
from tests.support.worlds import shop, write_json

pytestmark = pytest.mark.anyio


def loaded(path):
    return load_world(Path(path), installed_plugins())


async def test_a_valid_proposal_becomes_a_task_that_an_agent_can_pass():
    report = await generate(writer := author())
    [task] = loaded("w.yaml").tasks
    assert (report.proposed, report.accepted, task.made_by, task.state.records) == (1, 1, "author", {"orders": [ORDER]})
    assert "Refunded, as receipt R55." in writer.requests[1].messages[-1]["content"]
    assert [
        Schema(each.schema).problem(reply) for each, reply in zip(writer.requests, (PLAN, CHECKED), strict=True)
    ] == [None] * 2
    world = shop(tasks="w.generated.jsonl")
    async with aw_bridge.open_world(world, model=(model := ScriptedModel(world_model))) as simulator:
        episode = await simulator.start(task.id)
        for call in task.solution.calls:
            await episode.call(call.server, call.tool, call.arguments)
        assert (await episode.finish(answer=task.solution.answer)).passed
        assert (await (await simulator.start(task.id)).finish(answer="")).reward == 0
    assert "It was 41.5" not in str(model.requests)


def checking(*checks, answer="It was 41.5."):
    return {"checked": {"answer": answer, "checks": checks}}


@pytest.mark.parametrize(
    ("reason", "written"),
    [
        ("unusable", {"plan": {"prompt": "Refund it."}}),
        ("unusable", checking({"kind": "python", "function": "os:abort"})),
        ("unusable", checking({"kind": "judge", "rubric": "Be nice."})),
        ("unusable", checking({"kind": ["called"]})),
        ("unknown_tool", {"plan": PLAN | {"calls": [{"tool": "cancel_order"}]}}),
        ("unknown_tool", checking(REFUNDED | {"tool": "*"})),
        ("invalid", checking(REFUNDED | {"arguments": {"order": "C9"}})),
        ("invalid", {"plan": PLAN | {"state": {"files": {"/a": "", "/a/b": ""}}}}),
        ("call_failed", {"plan": PLAN | {"calls": [{"tool": "get_order", "arguments": {}}]}}),
        ("unsolved", checking(REFUNDED | {"arguments": {"id": "B7"}})),
        ("trivial", checking({"kind": "answer", "contains": "c9"}, answer="C9 is refunded.")),
        ("trivial", checking({"kind": "probe", "tool": "get_order", "arguments": {"id": "C9"}, "contains": "41.5"})),
        ("unknowable", checking({"kind": "answer", "contains": "All done"}, answer="All done.")),
        ("unknowable", {"plan": PLAN | {"prompt": "Refund my order."}}),
        ("unsolved", checking({"kind": "answer", "contains": "delivered"})),
        ("trivial", checking(REFUNDED | {"tool": "get_order"})),
        (
            "invented",
            {"plan": PLAN | {"state": {"records": {"orders": [ORDER | {"total": 7}, {"id": "Z1", "total": 41.5}]}}}},
        ),
        ("invented", checking({"kind": "answer", "contains": "R55"}, answer="Receipt R55.")),
    ],
)
async def test_what_does_not_hold_up_is_counted_and_never_becomes_a_task(reason, written):
    report = await generate(author(**written), max_proposals=2)
    assert (report.rejected, report.accepted, report.world) == ({reason: 2}, 0, None)
    assert [line["reason"] for line in tasks_of("w", "proposals")[1:]] == [reason] * 2
    assert not Path("w.yaml").exists()


async def test_checks_are_made_fair_to_other_agents_and_give_an_idle_one_nothing():
    mail = {"tool": "send", "arguments": {"to": "ann", "body": "Order C9 is now refunded"}}
    plan = PLAN | {
        "prompt": "Refund C9, mail ann: Order C9 is now refunded. Its total?",
        "calls": [*PLAN["calls"], mail],
    }
    checks = checking(
        {"kind": "called", "tool": "refund_order", "description": "It is refunded."},
        {"kind": "called", **mail},
        {"kind": "called", "tool": "get_order"},
        {"kind": "probe", "tool": "get_order", "arguments": {"id": "C9"}, "contains": "C9"},
        {"kind": "answer", "contains": ["c9", "$41.50", "delivered"]},
        answer="C9 was $41.5.",
    )
    await generate(author(plan, **checks))
    [task] = tasks_of("w", "generated")
    assert task["prompt"].endswith('Its total? End with a line "Answer: ...".')
    assert task["checks"] == [
        REFUNDED,
        {"kind": "called", "tool": "send", "arguments": {"to": "ann"}},
        {"kind": "answer", "items": ["$41.50"]},
    ]


async def test_a_model_cant_name_a_folder_of_this_machine():
    await generate(author(PLAN | {"state": PLAN["state"] | {"folders": {"/app": "."}}}))
    assert tasks_of("w", "generated")[0]["state"] == PLAN["state"]


async def test_a_prompt_that_differs_only_in_an_id_is_a_duplicate():
    write_json("world.json", shop(tasks=[{"id": "mine", "prompt": "Please refund order B7, and tell me its total"}]))
    assert (await generate(author(), max_proposals=1)).rejected == {"duplicate": 1}


async def test_jobs_and_interruptions_change_no_task_and_no_split():
    slow = author(varied)

    async def out_of_order(request):
        for _ in range(request.seed % 50):
            await anyio.lowlevel.checkpoint()
        return await slow.complete(request)

    whole = await generate(author(varied), n=12, jobs=1, test_share=0.4)
    expected = tasks_of("w", "generated")
    assert whole.rejected["duplicate"] == whole.proposed - 12 > 0
    assert {task["split"] for task in expected} == {"train", "test"}
    more = {"jobs": 5, "output": "x.yaml", "test_share": 0.4}
    with pytest.raises(aw_bridge.ModelError, match="The author is down"):
        await generate(ScriptedModel(*[out_of_order] * 14, aw_bridge.ModelError("gone"), name="author"), n=12, **more)
    journal = Path("x.proposals.jsonl")
    journal.write_text(journal.read_text() + '{"number": 99, "ta')
    await generate(ScriptedModel(out_of_order, name="author"), n=6, resume=True, **more)
    assert tasks_of("x", "generated") == expected[:6]
    report = await generate(writer := ScriptedModel(out_of_order, name="author"), n=12, resume=True, seed=None, **more)
    assert (tasks_of("x", "generated"), report.rejected) == (expected, whole.rejected)
    assert not any("checks" in r.schema["properties"] and expected[1]["prompt"][:30] in str(r) for r in writer.requests)
    world = loaded("x.yaml")
    schedule = TaskSchedule(world, [task.id for task in world.tasks], TrainingConfig("policy"), 0)
    assert schedule.held_out == [task["id"] for task in expected if task["split"] == "test"]
    assert not set(schedule.held_out) & set(schedule.tasks)


async def test_resuming_keeps_the_users_edits():
    await generate(author(varied), n=3)
    first, _, third = tasks_of("w", "generated")
    edited = [first | {"prompt": "My own words."}, third]
    Path("w.generated.jsonl").write_text("".join(json.dumps(task) + "\n" for task in edited))
    await generate(author(varied), n=4, resume=True)
    *kept, new = tasks_of("w", "generated")
    assert (kept, new["id"] in (first["id"], third["id"])) == (edited, False)


async def test_a_world_keeps_its_tasks_comments_and_paths_in_place_and_elsewhere():
    write_json("a/tools.json", shop()["servers"]["shop"]["tools"])
    Path("a/mine.py").write_text("def fine(evidence):\n    return True\n")
    task = "  - {id: mine, prompt: Hello there, checks: [{kind: python, function: 'mine.py:fine'}]}\n"
    Path("a/world.yaml").write_text(
        f"# Ours\nservers:\n  shop: {{tools: tools.json}}\nstate: {{notes: 01234}}\ntasks:\n{task}"
    )
    for output in ("b/c/w.yaml", "b/w.json", "a/world.yaml"):
        await generate(author(), "a/world.yaml", output=output)
        world = loaded(output)
        assert ([task.made_by for task in world.tasks], world.state.notes) == ([None, "author"], "01234")
    again = {"world": "a/world.yaml", "output": "a/world.yaml", "n": 2}
    with pytest.raises(aw_bridge.InputError, match="--resume to go on"):
        await generate(author(varied), **again)
    with pytest.raises(aw_bridge.InputError, match="begun with another seed"):
        await generate(author(varied), resume=True, seed=2, **again)
    await generate(author(varied), resume=True, **again)
    assert [task.prompt[:11] for task in loaded("a/world.yaml").tasks][:2] == ["Hello there", "Refund orde"]
    assert len(loaded("a/world.yaml").tasks) == 3
    assert Path("a/world.yaml").read_text().startswith("# Ours\n")


async def test_a_task_on_files_needs_no_world_model():
    write_json("world.json", project({"main.py": "print(1)\n"}, "swe"))
    edit = {"file_path": "/app/kiln.conf", "old_string": "1240", "new_string": "990"}
    plan = {
        "state": {"files": [{"path": "/app/kiln.conf", "text": "limit = 1240\n"}]},
        "prompt": "Lower the limit in /app/kiln.conf to 990.",
        "calls": [{"tool": "edit", "arguments": edit}],
    }
    checks = checking({"kind": "file", "path": "/app/kiln.conf", "contains": "990"})
    assert (await generate(author(plan, **checks), model=ScriptedModel())).accepted == 1
    echoed = plan | {"prompt": "Lower the limit in /app/kiln.conf a little."}
    assert (await generate(author(echoed, **checks), output="x.yaml", max_proposals=1)).rejected == {"unknowable": 1}
    assert loaded("w.yaml").tasks[0].state.files == {"/app/kiln.conf": "limit = 1240\n"}


@pytest.mark.parametrize("domain", ["mcp", "terminal", "swe", "search", "web", "android", "os"])
async def test_the_author_is_asked_under_a_valid_schema_in_every_domain(domain):
    writer = ScriptedModel(lambda _: "{}")
    await aw_bridge.generate_tasks(domain, n=1, output="w.yaml", max_proposals=3, model=writer, seed=1)
    assert len(writer.requests) == 9
    for request in writer.requests:
        assert "state" in Schema(request.schema).problem({})
        assert re.search(r"Write a task that needs \w+", request.messages[-1]["content"])


async def test_the_author_of_a_corpus_task_is_shown_pages():
    Path("kiln.md").write_text("The glaze of Tarn needs 1240 degrees.")
    await aw_bridge.generate_world("docs.yaml", sources="kiln.md")
    plan = {"prompt": "How hot is Tarn's glaze?", "calls": [{"tool": "web_search", "arguments": {"query": "glaze"}}]}
    writer = author(plan, **checking({"kind": "answer", "contains": "1240"}, answer="1240"))
    assert (await generate(writer, "docs.yaml", output="out/w.yaml")).accepted == 1
    assert "needs 1240 degrees" in writer.requests[0].messages[-1]["content"]
    assert len(loaded("out/w.yaml").tasks) == 1
    Path("out/w.yaml").write_text(edited := "# Mine\n" + Path("out/w.yaml").read_text())
    Path("moved").mkdir()
    for name in [*Path().glob("docs.*"), Path("out")]:
        name.rename("moved" / name)
    assert (await generate(writer, "moved/docs.yaml", output="moved/out/w.yaml", resume=True)).accepted == 1
    assert Path("moved/out/w.yaml").read_text() == edited


def test_the_command_says_how_many_were_rejected_and_why(cli, model_server, world_file):
    written = [
        completion(json.dumps(reply))
        for reply in (PLAN | {"calls": PLAN["calls"][1:]}, CHECKED | {"checks": [REFUNDED]})
    ]
    model_server.script = [written[0], "Refunded.", written[1], written[0]]
    command = ("generate", "tasks", world_file, "-n", 2, "--max-proposals", 2, "--jobs", 1, *model_server.flags)
    out = cli(*command, "-o", "w.yaml", code=1).out
    assert "1 of 2 proposals passed" in out
    assert re.search(r"1 +duplicate +it is nearly the same", out)
    model_server.script = [completion("No.")] * 6
    assert "proposed no valid task" in cli(*command, "-o", "x.yaml", code=4).err
