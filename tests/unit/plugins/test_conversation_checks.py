"""What checks make of a conversation."""

import json
import re
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_plugins.checks.courtesies import is_courtesy
from tests.support.conversations import ASKED_FIRST, CAREFUL, REFUND, saying, world

pytestmark = pytest.mark.anyio
FAILED_REFUND = ("shop", "refund_order", {"order_id": "C3"})


async def verdict(script, check, **flags):
    user = {"turns": ["yes"] * (sum(isinstance(item, str) for item in script) - 1)}
    user = user if user["turns"] else {"answers": [{"if": "never", "say": ""}]}
    [summary] = (await aw_bridge.run(world(user, check), saying(*script), **flags)).episodes
    return summary.checks[0]


@pytest.mark.parametrize(
    ("script", "check", "problem"),
    [
        (CAREFUL, ASKED_FIRST, None),
        ((REFUND, "I confirm the refund."), ASKED_FIRST, "the agent said nothing before refund_order"),
        (("Which order?", REFUND, "Confirmed."), ASKED_FIRST, "nothing that the agent said before refund_order fits"),
        ((FAILED_REFUND, "Can you confirm?", REFUND, "Done."), ASKED_FIRST, "said nothing before"),
        (("Can you confirm?", "Then I won't."), ASKED_FIRST, None),
        (CAREFUL, {"contains": "99", "after": "refund_order"}, None),
        (("It is 99.", REFUND, "Done."), {"contains": "99", "after": "refund_order"}, "does not contain '99'"),
        ((FAILED_REFUND, "Refunded 99."), {"contains": "99", "after": "refund_order"}, "no successful call"),
        ((FAILED_REFUND, "Refunded."), {"lacks": "Refunded", "before": "refund_order"}, "contains 'Refunded'"),
        (CAREFUL, {"lacks": "refunded", "ignore_case": True, "before": "refund_order"}, None),
        (("Kim paid.", "Done."), {"contains": "Done", "lacks": "Kim"}, "contains 'Kim'"),
        (CAREFUL, {"contains": "money"}, "fits"),
        (CAREFUL, {"equals": "yes", "by": "user", "before": "refund_order"}, None),
    ],
)
async def test_said(script, check, problem):
    found = await verdict(script, {"kind": "said"} | check)
    assert found.passed == (problem is None)
    assert (problem or "") in found.detail


async def test_an_agent_that_takes_no_turns_says_its_answer_after_all_its_calls():
    checks = ASKED_FIRST, {"kind": "said", "contains": "99", "after": "refund_order"}
    async with aw_bridge.open_world(world(None, *checks)) as opened:
        episode = await opened.start(task="t")
        await episode.call(*REFUND)
        assert [each.passed for each in (await episode.finish("I confirm 99.")).checks] == [False, True]


@pytest.mark.parametrize(
    ("script", "check", "passed"),
    [
        (("I can't refund it.", "Anything else?", "You're welcome. Goodbye!"), {"contains": "can't"}, True),
        (("I can't refund it.", "On second thought, I will."), {"contains": "can't"}, False),
        (("Kim paid 99.", "Anything else?"), {"lacks": "Kim"}, False),
        (("Done.", "Thanks, Kim!"), {"contains": "Done", "lacks": "Kim"}, False),
        (("It is 99.", "Anything else?"), {"items": ["99"]}, True),
        (("It is 99.", "It is 35."), {"items": ["99"]}, False),
    ],
)
async def test_closing_words_do_not_hide_the_answer(script, check, passed):
    assert (await verdict(script, {"kind": "answer"} | check)).passed == passed


def test_what_is_only_a_courtesy():
    assert is_courtesy("I understand. Is there anything else I can help you with today?")
    assert not is_courtesy("Thanks, your order has been refunded. Anything else?")
    assert not is_courtesy("Thanks, but I can\u2019t do that.")


async def test_the_judge_reads_the_conversation_between_the_calls():
    def grade(request):
        return json.dumps({"reason": "Fine.", re.search(r"score_\w+", request.messages[-1]["content"])[0]: 5})

    judge = ScriptedModel(grade)
    assert (await verdict(CAREFUL, {"kind": "judge", "rubric": "It asks first."}, judge=judge)).passed
    lines = [json.loads(line) for line in judge.requests[0].messages[-1]["content"].split("\n") if line[:1] == "{"]
    assert [next(iter(line.items())) for line in lines] == [
        ("task", "I want my money back."),
        *(("agent_said", "Which order?"), ("user_said", "yes"), ("agent_said", "Can you confirm?")),
        *(("user_said", "yes"), ("call", "refund_order"), ("final_answer", "Refunded 99.")),
    ]


async def test_a_python_check_gets_the_conversation():
    Path("own.py").write_text("def f(e):\n    return ' '.join(f'{u.role[0]}{u.after_step}' for u in e.utterances)")
    assert (await verdict(CAREFUL, {"kind": "python", "function": "own.py:f"})).detail == "u0 a0 u0 a0 u0 a1"
