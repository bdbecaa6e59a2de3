"""What OpenAI, Anthropic, Ollama, llama.cpp and LM Studio do their own way. All are mocked here."""

import json

import pytest

import aw_bridge
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.models import chat
from aw_bridge.models.model import ContextOverflowError, Reply
from aw_bridge.models.openai_compatible import Endpoint, OpenAICompatible, Response
from aw_bridge.runner.budget import Allowance, Budget, read_prices
from aw_bridge.testing import ScriptedModel
from tests.support.model_server import MODEL, Raw, completion
from tests.support.worlds import shop, tagged, text_of

pytestmark = pytest.mark.anyio


async def steps(count, model=None, url=None, padding=0, **settings):
    async with aw_bridge.open_world(shop(model=settings), model=model, base_url=url) as simulator:
        episode = await simulator.start()
        return [await episode.call("mail", "send", {"text": f"{n} {'word ' * padding}"}) for n in range(count)]


def refusal(message, status=400, **more):
    return Raw(status, {"error": {"message": message, **more}})


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("This model's maximum context length is 8192 tokens. However, you requested 9000", 8192),
        ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000", 272_000),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 190000 + 32768 > 200000", 200_000),
        ("Trying to keep the first 5000 tokens. The model is loaded with context length of only 4096 tokens", 4096),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1_048_576),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        ("The context window is 131,072 tokens", 131_072),
        ("Your input exceeds the context window of this model.", None),
    ],
)
def test_an_overflow_tells_the_limit(message, limit):
    for body in (json.dumps({"error": message}), json.dumps({"error": message}).replace(">", "\\u003e")):
        error = chat.failure(400, body, None, "here")
        assert (type(error), error.limit) == (ContextOverflowError, limit)


async def test_an_overflow_with_no_limit_caps_no_later_reply():
    def answer(request):
        return ContextOverflowError("too long") if len(text_of(request)) > 9000 else tagged("Sent.")

    model = ScriptedModel(answer)
    done = await steps(8, model, padding=300)
    assert any(step.compaction for step in done)
    assert {r.max_tokens for r in model.requests if len(text_of(r)) <= 9000} == {32_768}


@pytest.mark.parametrize(("most", "room"), [(10_000, 8192), (1500, 512)])
async def test_a_reply_gets_the_room_that_fits_where_no_limit_is_told(most, room):
    model = ScriptedModel(lambda r: ContextOverflowError("too long") if r.max_tokens > most else tagged("Sent."))
    assert [step.text for step in await steps(2, model)] == ["Sent."] * 2
    assert model.requests[-1].max_tokens == room


def like_ollama(context, chars_per_token):
    """It drops the oldest turns until the rest fits, and counts only what it kept."""

    def answer(request):
        system, *turns = (len(message["content"]) / chars_per_token + 4 for message in request.messages)
        kept = next(at for at in range(len(turns)) if system + sum(turns[at:]) <= context or at == len(turns) - 1)
        return Reply(tagged("cut" if kept else "whole"), prompt_tokens=int(system + sum(turns[kept:])))

    return answer


@pytest.mark.parametrize("settings", [{}, {"context_length": 32_768}])
@pytest.mark.parametrize(("context", "chars_per_token", "padding"), [(4096, 4, 60), (4096, 2.5, 20), (2048, 3.5, 150)])
async def test_a_server_that_silently_drops_history_gets_a_compacted_one(context, chars_per_token, padding, settings):
    done = await steps(70, ScriptedModel(like_ollama(context, chars_per_token)), padding=padding, **settings)
    assert {step.text for step in done} == {"whole"}
    assert {step.compaction.context_length for step in done if step.compaction} == {context}


@pytest.mark.parametrize("context", [3000, 5000, 6000, 10_000])
async def test_so_does_one_with_an_unusual_context(context):
    done = await steps(90, ScriptedModel(like_ollama(context, 4)), padding=100)
    assert {step.text for step in done} == {"whole"}
    assert all(0.9 * context < step.compaction.context_length <= context for step in done if step.compaction)


async def test_a_long_turn_that_is_dropped_teaches_no_short_context():
    async with aw_bridge.open_world(shop(), model=ScriptedModel(like_ollama(4096, 4))) as simulator:
        episode = await simulator.start()
        done = [await episode.call("mail", "send", {"text": "word " * count}) for count in (2000, 1000)]
    assert ([step.text for step in done], done[1].compaction.context_length) == (["whole"] * 2, 4096)


async def test_a_count_that_means_nothing_is_no_sign():
    model = ScriptedModel(lambda request: Reply(tagged("Sent."), prompt_tokens=10))
    await steps(20, model, padding=300)
    assert [request.max_tokens for request in model.requests] == [32_768] * 20


async def test_a_server_that_reads_everything_is_seldom_checked():
    model = ScriptedModel(like_ollama(10**6, 4))
    assert not any(step.compaction for step in await steps(100, model, padding=100))
    assert len(model.requests) <= 106


@pytest.mark.parametrize(
    ("listed", "length"),
    [
        ([{"id": "other.gguf", "meta": {"n_ctx": 16_384, "n_ctx_train": 65_536}}], 16_384),
        ([{"id": "a"}, {"id": "m:latest", "context_window": 8192}], 8192),
        ([{"id": "a"}, {"id": "m:latest"}], 4096),
        ([{"id": "a", "max_model_len": 1000}, {"id": "b"}], None),
    ],
)
async def test_the_context_is_read_where_each_server_has_it(monkeypatch, listed, length):
    pages = {"models": {"data": listed}, "../api/generate": {}}
    pages["../api/ps"] = {"models": [{"name": "a", "context_length": 1}, {"name": "m:latest", "context_length": 4096}]}

    async def send(self, path, body=None):
        return Response(200, json.dumps(pages.pop(path)), None)

    monkeypatch.setattr(OpenAICompatible, "send", send)
    model = OpenAICompatible("m", Endpoint("http://127.0.0.1:1/v1"))
    assert [await model.context_length(), await model.context_length()] == [length, length]


@pytest.mark.parametrize(("listed", "name"), [(["tiny-1B"], "tiny-1B"), (["a", "b"], "Qwen/Qwen-AgentWorld-35B-A3B")])
async def test_a_servers_only_model_is_taken_when_none_is_named(model_server, listed, name):
    model_server.models = Raw(200, {"data": [{"id": each} for each in listed]})
    [step] = await steps(1, url=model_server.url)
    assert (model_server.requests[0]["model"], step.usage.compact, step.guessed) == (name, name == "tiny-1B", False)


@pytest.mark.parametrize(
    ("message", "changed"),
    [
        (
            "Unsupported parameter: 'max_tokens' is not supported here. Use 'max_completion_tokens' instead.",
            {"max_tokens": None, "max_completion_tokens": 16_384},
        ),
        ("max_tokens is too large: 16384. This model supports at most 4096 completion tokens", {"max_tokens": 4096}),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", {"max_tokens": 8192}),
        ("`temperature` and `top_p` cannot both be specified for this model.", {"temperature": 0.6, "top_p": None}),
    ],
)
async def test_a_refused_field_is_changed_as_little_as_will_do(model_server, message, changed):
    model_server.script = [refusal(message)]
    await steps(2, MODEL, model_server.url)
    assert [{key: request.get(key) for key in changed} for request in model_server.requests[1:]] == [changed] * 2


async def test_claude_is_told_which_prefix_to_cache(model_server):
    await steps(3, "claude-sonnet-4-5", model_server.url)
    marked = ["cache_control" in json.dumps(message) for message in model_server.requests[-1]["messages"]]
    assert marked == [True, False, False, False, True, False]
    model_server.script = [refusal("cache_control is not permitted")]
    await steps(1, "claude-haiku-4-5", model_server.url)
    assert "cache_control" not in json.dumps(model_server.requests[-1])


@pytest.mark.parametrize("name", [MODEL, f"litellm:openai/{MODEL}"])
async def test_an_empty_account_is_asked_once(model_server, monkeypatch, name):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "KEY-1234")
    model_server.script = [refusal("You exceeded your current quota.", 429, code="insufficient_quota")] * 5
    [step] = await steps(1, name, model_server.url)
    assert ("out of credit" in step.text, len(model_server.requests)) == (True, 1)


async def test_a_small_model_is_asked_not_to_think_and_gets_room_if_it_does(model_server):
    model_server.script = [completion(None, "length", reasoning="Well,"), "Sent.", "Sent."]
    assert [step.text for step in await steps(2, "tiny-3B", model_server.url, prompt="compact")] == ["Sent."] * 2
    assert [request["max_tokens"] for request in model_server.requests] == [512, 4608, 4608]
    assert model_server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}
    await steps(1, "tiny-3B", model_server.url, prompt="compact", max_tokens=2000)
    assert "chat_template_kwargs" not in model_server.requests[-1]


@pytest.mark.parametrize(
    ("model", "prices", "cost"),
    [("m", ["m=2,10"], 2.1), ("m", ["m=2,10,0.2"], 0.66), ("litellm:anthropic/claude-sonnet-4-5", [], 1.065)],
)
def test_a_budget_counts_cached_tokens_at_their_price(model, prices, cost):
    usage = {"input_tokens": 100_000, "cache_read_input_tokens": 800_000, "cache_creation_input_tokens": 100_000}
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 10_000}
    call = ModelCall(after_step=0, api="messages", url="", request={}, response={"usage": usage}, **counts)
    reply = Reply("", cached_tokens=800_000, cache_write_tokens=100_000, **counts)
    for spend in (lambda b: b.note_call(model, call), lambda b: b.note_reply(model, None, reply)):
        for limit, is_over in ((cost * 1.001, False), (cost * 0.999, True)):
            stops = []
            spend(Budget(Allowance(None, limit, read_prices(prices)), stops.append))
            assert bool(stops) == is_over


def test_a_budget_counts_geminis_cached_tokens_at_their_price():
    response, counts = {"usageMetadata": {"cachedContentTokenCount": 800_000}}, {"prompt_tokens": 1_000_000}
    call, stops = ModelCall(after_step=0, api="gemini", url="", request={}, response=response, **counts), []
    for limit in (0.55, 0.57):
        Budget(Allowance(None, limit, read_prices(["m=2,10,0.2"])), stops.append).note_call("m", call)
    assert len(stops) == 1
