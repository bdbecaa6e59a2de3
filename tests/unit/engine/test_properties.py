"""What holds for any input: our parsers read it or refuse it, and an episode is its log."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import json5
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

import aw_bridge
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world_model.predictor import read_reply
from aw_bridge.engine.world_model.prompt import as_sent
from aw_bridge.evaluation.bench import rubric
from aw_bridge.mcp_config.config import read_config
from aw_bridge.models import chat
from aw_bridge.models.settings import ModelSettings
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.values import digest
from aw_bridge.wiring.prompt_format import style_for
from aw_bridge_plugins.checks import judge
from tests.support.playing import project
from tests.support.worlds import ORDER, SHOP_TOOLS, tagged

TEXT = st.text("ab \n\"'\\{}[]:,/*$é\u2028", max_size=8)


def values(*keys):
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.sampled_from(keys)
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(keys), inner), max_leaves=8
    )


def pieced(*pieces):
    return st.lists(st.sampled_from(pieces) | TEXT, max_size=8).map("".join)


ANY = values("content", "text", "type")
MESSAGE = st.fixed_dictionaries({}, optional=dict.fromkeys(("content", "reasoning"), ANY))
USAGE = values("prompt_tokens", "completion_tokens", "prompt_tokens_details", "cached_tokens")


@given(ANY | st.fixed_dictionaries({"choices": st.lists(st.fixed_dictionaries({"message": MESSAGE})), "usage": USAGE}))
def test_any_response_is_a_reply_or_a_model_error(response):
    with suppress(aw_bridge.ModelError):
        reply = chat.read_reply(response, "the server")
        assert isinstance(reply.text, str | None)
        assert min(reply.prompt_tokens, reply.cached_tokens, reply.completion_tokens) >= 0


RESULTS = values("content", "structuredContent", "isError", "message", "error", "type", "text", *ORDER).map(json.dumps)
MARKS = pieced("<think>", "</think>\n", "<predicted_observation>", "</predicted_observation>", "```json\n", "\ud83d")


@given(
    MARKS,
    RESULTS | st.just(json.dumps(ORDER)),
    MARKS,
    st.sampled_from(["full", "compact"]),
    st.sampled_from(SHOP_TOOLS),
)
def test_any_reply_is_a_valid_result_or_unusable(before, middle, after, prompt, listed):
    tool, style = Tool(**listed), style_for("m", ModelSettings(prompt=prompt))
    for text in (before + middle + after, tagged(middle)):
        with suppress(UnusableReplyError):
            result, _ = reading.read(Call("shop", tool, {"id": "B7"}), read_reply(aw_bridge.Reply(text), style)[1])
            assert all(isinstance(block["text"], str) for block in result["content"])
            if tool.output_schema and not result["isError"]:
                assert tool.output_validator.problem(result["structuredContent"]) is None


@given(TEXT, st.integers(1, 5), st.sampled_from([None, 2]), pieced('"score": 5', '"k":', "```", "5"))
def test_a_verdict_is_read_whatever_its_reason_says(reason, score, indent, noise):
    reason += noise + '"key": 5'
    assert judge._read("key", json.dumps({"reason": reason, "key": score}, indent=indent)) == (score, reason)
    with suppress(UnusableReplyError):
        assert 1 <= judge._read("k", noise)[0] <= 5


@given(
    pieced("{", '{"scores": 1}', "<final_evaluation>"), st.lists(st.integers(1, 5), min_size=5, max_size=5), st.data()
)
def test_the_last_evaluation_counts_and_any_other_text_is_refused(before, scores, data):
    wanted = dict(zip(rubric.DIMENSIONS, scores, strict=True))
    flattery = {"scores": dict.fromkeys(wanted, 5)}
    remarks = data.draw(st.sampled_from([[], [json.dumps(flattery)], [flattery], ["<final_evaluation>"]]))
    text = f"{before}<final_evaluation>{json.dumps({'scores': wanted, 'weaknesses': remarks})}</final_evaluation>"
    assert rubric.read_evaluation(text).scores == wanted
    with suppress(UnusableReplyError):
        found = rubric.read_evaluation(before + json.dumps({"scores": data.draw(values(*wanted))}))
        assert all(1 <= score <= 5 for score in found.scores.values())


ENTRY = st.fixed_dictionaries(
    {"command": st.just("run"), "args": st.lists(TEXT), "env": st.dictionaries(st.just("A"), TEXT)}
)
SYNTAXES = {
    "mcp.json": lambda data: json.dumps(data, indent=1),
    "mcp.json5": lambda data: f"// note\n{json5.dumps(data, indent=1)}",
    "mcp.toml": tomlkit.dumps,
}


@given(
    st.dictionaries(st.text("ab.- é", min_size=1), ENTRY, min_size=1, max_size=2),
    st.sampled_from(["mcpServers", "servers", "mcp_servers"]),
    st.sampled_from(list(SYNTAXES)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(max_examples=50)
def test_a_config_reads_the_same_however_it_is_saved(servers, container, name, encoding, newline):
    Path(name).write_text(SYNTAXES[name]({container: servers}), encoding, newline=newline)
    launches = {entry.name: entry.launch() for entry in read_config(Path(name)).entries}
    assert {name: (found.command, found.env) for name, found in launches.items()} == {
        name: (["run", *entry["args"]], entry["env"]) for name, entry in servers.items()
    }


KEYS = "mcpServers servers mcp command args env url headers type transport disabled cwd inputs name".split()


@given(values(*KEYS), st.dictionaries(st.sampled_from(KEYS), values(*KEYS)), st.integers(0, 200), TEXT)
def test_any_config_is_read_or_refused_with_its_name(anything, entry, at, typo):
    text = json.dumps({"mcpServers": {"a": {"command": "run"} | entry}})
    for written in (json.dumps(anything), text, text[:at] + typo + text[at + 1 :]):
        Path("mcp.json").write_text(written, "utf-8")
        try:
            assert read_config(Path("mcp.json")).without([])
        except aw_bridge.InputError as error:
            assert "mcp.json" in str(error)  # noqa: PT017


WORLD = project({"a": "one\n"}, "swe", "mcp", model={"context_length": 9000, "max_tokens": 64})
WORLD["servers"]["shop"] = {"tools": SHOP_TOOLS}
WORLD["faults"] = [
    {"kind": "lost_reply", "probability": 0.3},
    {"kind": "error", "tool": "refund_order", "on_call": 2},
    {"kind": "rate_limit", "probability": 0.2},
]
CALLS = [
    ("shop", "refund_order", {"id": "B7"}),
    ("shop", "refund_order", {"id": 7}),
    ("shop", "get_order", {"id": "B7"}),
    ("swe", "write_file", {"file_path": "/app/a", "content": "two\n"}),
    ("swe", "run_shell_command", {"command": "make"}),
    ("swe", "run_shell_command", {"command": "mv a b"}),
    ("swe", "read_file", {"file_path": "/app/a"}),
    ("mcp", "list_directory", {"path": "/app"}),
    ("mcp", "read_text_file", {"path": "/app/b"}),
]


def by_its_prompt(request):
    """Any difference in what the model is told shows in its reply, which is long enough to force compactions."""
    return tagged(ORDER | {"status": digest(request.messages, request.seed) * 60})


@pytest.mark.anyio
@given(
    st.lists(st.sampled_from(CALLS), min_size=2, max_size=12),
    st.integers(0, 99),
    st.sampled_from(["full", "compact"]),
    st.integers(0, 12),
)
@settings(max_examples=25)
async def test_a_resumed_or_forked_episode_equals_the_original(calls, seed, prompt, cut):
    world, at = WORLD | {"model": WORLD["model"] | {"prompt": prompt}}, cut % (len(calls) + 1)

    async def played(episode, calls):
        for call in calls:
            await episode.call(*call)
        # A fork's replies are shared ones.
        return [
            s.without_costs().model_copy(update={"source": s.source.replace("cache", "model")}) for s in episode.steps()
        ]

    with tempfile.TemporaryDirectory() as folder:

        def opened(store):
            return aw_bridge.open_world(world, model=ScriptedModel(by_its_prompt), store=f"{folder}/{store}")

        async with opened("whole.db") as simulator:
            original = await played(await simulator.start(seed=seed), calls)
        async with opened("cut.db") as simulator:
            await played(await simulator.start(seed=seed, episode_id="cut"), calls[:at])
        async with opened("cut.db") as simulator:
            episode = await simulator.resume("cut")
            assert await played(episode, calls[at:]) == original
            assert await played(await episode.fork(at), calls[at:]) == original


@pytest.mark.anyio
@given(st.lists(st.sampled_from(CALLS), min_size=4, max_size=16), st.sampled_from(["full", "compact"]))
@settings(max_examples=25)
async def test_the_log_gives_back_each_prompt_as_it_was_sent(calls, prompt):
    """A third of the first attempts fail, and a retry's prompt is another."""
    model = ScriptedModel(lambda request: aw_bridge.Reply(None) if request.seed % 3 == 0 else by_its_prompt(request))
    world = WORLD | {"model": WORLD["model"] | {"prompt": prompt}}
    with tempfile.TemporaryDirectory() as folder:
        async with aw_bridge.open_world(world, model=model, store=f"{folder}/e.db") as simulator:
            episode, twin, sent = await simulator.start(seed=1), await simulator.start(seed=1), {}
            for call in calls:
                if (step := await episode.call(*call)).source == "model":
                    sent[step.number] = model.requests[-1].messages
                await twin.call(*call)
            for steps in (episode.steps(), twin.steps()):
                assert {number: as_sent(steps[:number]) for number in sent} == sent
