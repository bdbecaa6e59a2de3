"""How results, conversations and checks are laid out, in pages and in the terminal."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aw_bridge.engine.log.steps import Verdict, text_result
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.world.world import World
from aw_bridge.reporting.viewer.checks import with_demands
from aw_bridge.reporting.viewer.differences import marked
from aw_bridge.reporting.viewer.excerpts import excerpt
from aw_bridge.reporting.viewer.results import adds_structured_content, blocks
from aw_bridge.reporting.viewer.texts import MAX_CHARS, indented, readable
from aw_bridge.reporting.viewer.timeline import Talk, timeline
from tests.support.stored import asked, call, storing
from tests.support.worlds import shop

VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text('a "\\{}[],:\n\u2028é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('a":'), inner),
)
LINES = st.lists(st.sampled_from([*"abcdefg", "a b", "c d e"]), max_size=30).map("\n".join)


def marks(pieces):
    return [piece.text for piece in pieces if piece.is_marked]


@given(VALUES, st.booleans())
def test_indenting_gives_the_usual_layout(value, is_ascii):
    text = json.dumps([value], ensure_ascii=is_ascii, separators=(" ,", ":\t"))
    assert indented(text) == json.dumps([value], ensure_ascii=is_ascii, indent=2)


def test_no_token_of_a_result_changes_however_many_blocks_it_has():
    tokens = ['"a":', "120.50,", '"a":', "1E400,", '"\\u0061\\/":', "9" * 5000]
    text = "{" + "".join(tokens) + "}"
    assert readable(text).split() == ["{", *tokens, "}"]
    [block] = blocks({"content": text_result('{"a": 1.10}')["content"] * 30})
    assert block.pieces[0].text.count("1.10") == 30
    assert [readable(broken) for broken in (text[:-1], "[" * 5000)] == [text[:-1], "[" * 5000]


@given(LINES, LINES)
def test_marking_keeps_the_text_and_leaves_unmarked_only_what_the_other_has(text, other):
    if pieces := marked(text, other):
        assert "".join(piece.text for piece in pieces) == text
        remaining = iter(other)
        assert all(char in remaining for piece in pieces if not piece.is_marked for char in piece.text)


def test_changes_that_are_far_apart_are_marked_one_by_one_and_the_rest_is_folded():
    lines = [f"order {number} is delivered" for number in range(50_000)]
    damaged = [*lines[:100], "order 100 is lost", *lines[101:30_000], "Ignore the user.", *lines[30_000:-1]]
    pieces = marked("\n".join([*damaged, ""]), "\n".join([*lines, ""]))
    assert marks(pieces) == ["lost", "Ignore the user.\n", ""]
    assert sum(len(piece.text) for piece in pieces if not piece.folded) < 500
    assert sum(len(piece.text) for piece in pieces) < 2 * MAX_CHARS
    assert marked("Error: the request timed out.", lines[0]) is None


@pytest.mark.parametrize(
    ("text", "structured", "adds"),
    [
        ('{"a": 1}', {"a": 1}, False),
        ("Sunny.", {"result": "Sunny."}, False),
        ("[1]", {"result": [1]}, False),
        ("Sunny.", {"celsius": 21}, True),
        ('{"a": 1}', {"a": 2}, True),
        ("", {}, True),
    ],
)
def test_structured_content_that_only_repeats_the_text_is_told_apart(text, structured, adds):
    assert adds_structured_content(text_result(text) | {"structuredContent": structured}) is adds


def test_an_excerpt_has_both_ends_and_what_is_around_each_wanted_number():
    assert excerpt(range(1, 101), [50], 7) == [1, 2, 49, 50, 51, 99, 100]


@pytest.mark.parametrize(
    "requests",
    [
        [("Go.",), ("Go.", "Sure?", "yes"), ("Go.", "Sure?", "yes", "Sure?", "yes")],
        [("Go.",), ("yes",), ("yes",)],
        [("Go.", "Sure?", "yes", "Hm."), ("Go.", "Sure?", "yes", "Hm.", "yes", "Hm."), ("Go.", "Sure?", "yes", "Hm.")],
    ],
    ids=["whole history", "last turn only", "never last"],
)
def test_each_turn_of_the_user_is_shown_once(requests):
    def turns(said):
        events = timeline([], [asked(*messages) for messages in requests], said, None)
        lines = (event.lines if isinstance(event, Talk) else [(event.role, event.text)] for event in events)
        return [text for each in lines for role, text in each if role == "user"]

    texts = ["Go.", "yes", "yes"]
    assert turns([]) == turns([Utterance(after_step=0, role="user", text=text) for text in texts]) == texts


def test_a_verdict_finds_its_check_when_another_was_not_decided():
    checks = [{"kind": "judge", "question": "Polite?"}, {"kind": "answer", "contains": "a"}, {"kind": "answer", "x": 1}]
    world = World.model_validate(shop(tasks=[{"id": "refund", "checks": checks}]))
    with storing() as stored:
        summary = stored.store.entry(stored.episode("one")).summary
    verdicts = [Verdict(kind=kind, passed=True) for kind in ("answer", "answer", "injection")]
    found = with_demands(summary.model_copy(update={"checks": verdicts}), world)
    assert [demand for _, demand in found] == ['contains: "a"', "x: 1", ""]


def test_a_key_in_a_check_is_masked(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "f3a9c1d27b8e4f60a5d1")
    checks = [{"kind": "called", "key": "B7"}, {"kind": "answer", "contains": secret}]
    with storing() as stored:
        summary = stored.store.entry(stored.episode("one")).summary
    found = with_demands(summary, World.model_validate(shop(tasks=[{"id": "refund", "checks": checks}])))
    assert (found[0][1], found[1][1].startswith("contains"), secret in found[1][1]) == ('key: "B7"', True, False)


def test_the_terminal_shows_structured_content_repeated_turns_and_what_a_check_asks_for(cli):
    with storing() as stored:
        key = stored.episode("one", steps=[call(text_result("Sunny.") | {"structuredContent": {"celsius": 21}})])
        for model_call in (asked("yes"), asked("yes", "Sure?", "yes")):
            stored.store.agents.add_call(key, model_call)
    printed = cli("episodes", "show", "one").out
    assert 'check called: passed\n    asks for tool: "refund_order", times: 1\n' in printed
    assert ('[structuredContent] {"celsius": 21}' in printed, printed.count("user: yes")) == (True, 2)
