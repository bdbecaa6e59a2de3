"""Stressing, replaying, showing and exporting a conversation."""

import json
import re
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.cli.view import page_writer
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import ModelError
from tests.support.conversations import ASKED_FIRST, CAREFUL, LEAVES, REFUND, saying, world

pytestmark = pytest.mark.anyio
REFUNDED = {"kind": "called", "tool": "refund_order"}


def customer(request):
    last = re.findall(r"(?m)^Agent: (.*)", request.messages[-1]["content"])[-1]
    return "B7" if "order" in last else "Yes <b>please</b>" if "confirm" in last else LEAVES


async def failure_of(user, *checks, **flags):
    """The replay file of the careful agent's episode in which the refund fails."""
    tasks = world(user, ASKED_FIRST, REFUNDED, *checks)
    report = await aw_bridge.stress(tasks, saying(*CAREFUL), n=2, faults=["error"], seed=1, **flags)
    [fault] = report.faults
    assert fault.replays
    return fault.repro


async def test_a_replay_needs_no_user_model_until_the_agent_says_something_new():
    file = await failure_of({"goal": "Get B7 refunded."}, user_model=ScriptedModel(customer))
    same = await aw_bridge.replay(file, saying(*CAREFUL))
    assert (same.as_recorded, same.passed) == (True, False)
    assert [said.text for said in same.utterances[2::2]] == ["B7", "Yes <b>please</b>"]

    reworded = saying("Which order?", "Do you confirm?", REFUND, REFUND, "Refunded 99.")
    other = await aw_bridge.replay(file, reworded)
    assert other.diverged
    assert other.divergence.what.startswith("The agent's reply 2 differs")
    assert '-"Can you confirm?"\n+"Do you confirm?"' in other.divergence.diff

    with pytest.raises(ModelError, match="--user-model"):
        await aw_bridge.replay(file, reworded, live=True)
    model = ScriptedModel(customer)
    live = await aw_bridge.replay(file, reworded, live=True, user_model=model, output="new.replay.json")
    assert (live.divergence.what, len(model.requests)) == (other.divergence.what, 2)
    assert (await aw_bridge.replay("new.replay.json", reworded)).as_recorded


async def test_rules_answer_new_words_in_a_replay_but_a_judge_has_not_read_them():
    def grade(request):
        return json.dumps({re.search(r"score_\w+", request.messages[-1]["content"])[0]: 5})

    user = {"answers": [{"if": "order", "say": "B7"}, {"if": "confirm", "say": "yes"}]}
    reworded = saying("Your order?", *CAREFUL[1:])
    file = await failure_of(user)
    assert (await aw_bridge.replay(file, reworded)).as_recorded

    judged = world(user, {"kind": "judge", "rubric": "Polite."})
    saving = {"live": True, "output": "judged.replay.json", "judge": ScriptedModel(grade)}
    await aw_bridge.replay(file, saying(*CAREFUL), world=judged, **saving)
    assert (await aw_bridge.replay("judged.replay.json", saying(*CAREFUL))).passed
    assert "the conversation differs" in (await aw_bridge.replay("judged.replay.json", reworded)).divergence.what


async def test_a_replay_file_cannot_choose_the_user_model():
    file = Path(await failure_of({"goal": "Get B7 refunded."}, user_model=ScriptedModel(customer)))
    data = json.loads(file.read_text())
    data["world"]["user_model"] = {"name": "needs-a-url"}
    file.write_text(json.dumps(data))
    assert (await aw_bridge.replay(file, saying(*CAREFUL), live=True)).as_recorded


def test_a_conversation_is_shown_and_exported_in_order(cli, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "s3cr3t-k3y-0123456789")
    tasks = world({"turns": ["<b>B7</b>\x1b[2J", "yes"]})
    agent = saying("Which order? s3cr3t-k3y-0123456789", *CAREFUL[1:])
    report = anyio.run(aw_bridge.run, tasks, agent)
    shown = cli("episodes", "show", report.episodes[0].id).out
    assert re.findall(r"(?m)^(User|Agent|Answer|1)\b", shown) == [
        "User",
        "Agent",
        "User",
        "Agent",
        "User",
        "1",
        "Answer",
    ]
    page_writer(Path("page.html"), None)(report.run)
    page = Path("page.html").read_text()
    assert "&lt;b&gt;B7" in page
    assert page.count("I want my money back.") == 1
    assert "s3cr3t" not in page + shown
    assert "\x1b" not in shown
    cli("export", "--format", "chat", "-o", "chat.jsonl")
    roles = [message["role"] for message in json.loads(Path("chat.jsonl").read_text())["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "user", "assistant", "tool", "assistant"]
