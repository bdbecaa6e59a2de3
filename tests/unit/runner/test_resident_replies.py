"""Finding an agent's words in a service's reply, and putting a graph's interrupts to the user."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from aw_bridge.runner.agents.resident.interface import TurnFailedError
from aw_bridge.runner.agents.resident.replies import reply_in, reply_in_stream, server_sent_events
from aw_bridge.util.errors import InputError
from aw_bridge_servers.hook.python.consent import is_plain_yes
from aw_bridge_servers.hook.python.graph_worker import take_turn

SAID = {"role": "assistant", "content": "Done."}
ASKED = {"role": "user", "content": "Do it."}
TEXT_BLOCKS = [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Do"}, {"type": "text", "text": "ne."}]


@pytest.mark.parametrize(
    "value",
    [
        "Done.",
        {"id": "7", "reply": "Done."},
        {"what_it_said": "Done."},
        {"message": "ok", "response": "Done."},
        {"message": "success", "data": {"answer": "Done."}},
        {"choices": [{"message": SAID}]},
        {"object": "response", "output": [{"type": "reasoning", "content": "Hm."}, SAID | {"type": "message"}]},
        {"role": "assistant", "content": TEXT_BLOCKS},
        {"messages": [SAID | {"content": "Hello."}, ASKED, {"type": "ai", "content": "Wait."}, SAID]},
        {"messages": [ASKED, SAID, {"type": "tool", "content": "42"}]},
        {"output": {"type": "ai", "content": "Done."}},
    ],
)
def test_a_whole_reply(value):
    assert reply_in(value, None) == "Done."


def test_the_users_own_words_and_earlier_replies_are_no_reply():
    assert reply_in({"messages": [SAID, ASKED]}, None) == ""


def test_a_field_that_the_user_names():
    value = {"message": "ok", "turns": [{"said": "Hello."}, {"said": "Done."}], "plan": {"steps": 2}}
    assert [reply_in(value, field) for field in ("turns.-1.said", "plan")] == ["Done.", '{"steps": 2}']
    with pytest.raises(InputError, match=r"has no field turns\.2"):
        reply_in(value, "turns.2")


def test_a_reply_with_no_usual_field_asks_for_one():
    with pytest.raises(InputError, match="--reply"):
        reply_in({"id": "7", "said": "Done."}, None)


def stream(*events):
    lines = (each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in events)
    return reply_in_stream(server_sent_events("".join(f"{line}\r\n\r\n" for line in lines)), None)


@pytest.mark.parametrize(
    "events",
    [
        ["data: It is", "data:  4", "data: 2", ": ping", "data: [DONE]"],
        [{"text": "It"}, {"text": "It is"}, {"text": "It is 42"}],
        ["data: It is 42", "event: end\ndata: bye"],
        [{"choices": [{"delta": each}]} for each in ({"role": "assistant"}, {"content": "It is"}, {"content": " 42"})],
        [
            {"type": "tool_call", "content": "add"},
            {"type": "token", "content": "It is 42"},
            {"type": "done", "message": "ok"},
        ],
        [
            {"type": "text.delta", "delta": "It is "},
            {"type": "text.delta", "delta": "42"},
            {"type": "text.done", "text": "It is 42"},
        ],
        [
            {"type": "token", "content": "Let me see. "},
            {"type": "token", "content": "It is 42"},
            {"type": "final", "content": "It is 42"},
        ],
        [{"messages": [ASKED, SAID]}, {"messages": [ASKED, SAID, SAID | {"content": "It is 42"}]}],
    ],
)
def test_a_stream(events):
    assert stream(*events) == "It is 42"


def test_an_error_in_a_reply_is_the_agents_failure():
    with pytest.raises(TurnFailedError, match="out of tokens"):
        stream({"content": "It is"}, "event: error\ndata: out of tokens")
    with pytest.raises(TurnFailedError, match="out of tokens"):
        reply_in({"error": {"message": "out of tokens"}}, None)


class Model(GenericFakeChatModel):
    def bind_tools(self, *tools, **options):
        return self


async def converse(graph, *turns):
    def turn(text):
        return {"thread": "1", "text": text, "input": {"messages": [("user", text)]}}

    return [await take_turn(graph, turn(text)) for text in turns]


@pytest.mark.anyio
@pytest.mark.parametrize(
    "pause", [{"middleware": [HumanInTheLoopMiddleware({"pay": True})]}, {"interrupt_before": ["tools"]}]
)
@pytest.mark.parametrize(("answer", "payments"), [("Yes, please.", [5]), ("No.", []), ("Yes, but make it 4.", [])])
async def test_a_tool_call_that_waits_for_approval(pause, answer, payments):
    paid = []

    def pay(amount: int):
        """Pay."""
        paid.append(amount)

    replies = AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "1"}]), AIMessage("Bye.")
    graph = create_agent(Model(messages=iter(replies)), [pay], checkpointer=InMemorySaver(), **pause)
    question, end = await converse(graph, "Pay 5.", answer)
    assert question == {"question": 'Please confirm: may I call pay with {"amount": 5}?'}
    assert paid == payments
    *_, result, last = end["state"]["messages"]
    assert last.text == "Bye."
    assert (answer in result.text) == (not payments)


def test_only_a_yes_without_a_condition_approves():
    yes = (
        "y|Yes, please.|I confirm.|Please proceed!|That\u2019s right.|Sure, why not?|No problem, go ahead.|OK"
        "|Yes, I don't need it any more.|Yes. It is not working.|Yes, the first one.|Yes, cancel it.|Sounds good"
        "|Ja, bitte.|Sí|はい。|Thanks, yes|Please do so|Yes, please go ahead and refund order B7."
    ).split("|")
    no = (
        "|No.|Yesterday's one.|I don't confirm.|Please do not.|Please do B8.|Yes, but make it 4.|OK, I don't want that."
        "|Yes, that is my order. Don't refund it yet.|Yes please don't|Yes, check the address first.|Okay, wait."
        "|Correct. I do not want you to refund it.|Yes, only if it's free.|Ja, aber nicht heute.|Si quieres|Nein"
        "|Absolutely not|Of course not|Thanks.|Sure?|Ok, cancel that|Fine, I'll keep it|Correct the amount to 40"
        "|I confirm that I do not want it|Yeah, I don't think so|Yes, as long as there is no fee|Yes, make it 40"
    ).split("|")
    assert list(filter(is_plain_yes, yes + no)) == yes


@pytest.mark.anyio
async def test_interrupts_are_asked_one_at_a_time_and_take_json():
    answers, builder = {}, StateGraph(MessagesState)
    for name in ("a", "b", "c"):
        builder.add_node(name, lambda state, name=name: answers.update({name: interrupt({"ask": name})}))
        builder.add_edge(START, name)
    outcomes = await converse(builder.compile(InMemorySaver()), "Go.", "false", '{"n": 1}', "{42")
    assert [each.get("question") for each in outcomes] == [*(json.dumps({"ask": name}) for name in "abc"), None]
    assert answers == {"a": False, "b": {"n": 1}, "c": "{42"}
