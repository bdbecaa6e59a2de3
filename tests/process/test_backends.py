"""Model servers that misbehave, reached directly and through litellm."""

import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.models.settings import ModelSettings
from aw_bridge.wiring.options import Options
from tests.support.model_server import MODEL, ModelServer, Raw, completion
from tests.support.processes import closed_port
from tests.support.worlds import ORDER, shop, tagged

pytestmark = pytest.mark.anyio
both = pytest.mark.parametrize("name", [MODEL, f"litellm:hosted_vllm/{MODEL}"])


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Backoff is noted, not waited for."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr("aw_bridge.models.retry.sleep", note)
    return noted


async def call(url, name=MODEL, tool="refund_order", **settings):
    async with aw_bridge.open_world(shop(model=settings), model=name, base_url=url) as world:
        return await (await world.start()).call("shop", tool, {"id": "B7"})


@both
async def test_the_request_and_the_key(model_server, monkeypatch, name):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "KEY-1234")
    model_server.script = ["junk", completion(tagged(ORDER), reasoning_content="I think.")]
    step = await call(model_server.url, name, "get_order")
    first, retry = model_server.requests
    assert (step.result["structuredContent"], step.usage.reasoning) == (ORDER, "I think.")
    assert {"model": MODEL, "temperature": 0.6, "top_p": 0.95, "top_k": 20}.items() <= first.items()
    assert first["seed"] != retry["seed"]
    assert ("response_format" in first, retry["response_format"]["type"]) == (False, "json_schema")
    assert model_server.keys == ["Bearer KEY-1234"] * 2

    model_server.script = [Raw(401, {"error": {"message": "KEY-1234 is wrong"}})]
    assert "[key] is wrong" in (await call(model_server.url, name)).text
    assert not any(b"KEY-1234" in path.read_bytes() for path in Path(".aw-bridge").glob("*.db"))


@both
async def test_passing_trouble_is_retried_with_backoff(model_server, pauses, name):
    model_server.script = [Raw(500), Raw(0), Raw(503), Raw(429, "slow down", {"retry-after": "17"})]
    assert (await call(model_server.url, name)).text == "seen B7"
    assert [0.25 <= pauses[0] <= 0.5, 0.5 <= pauses[1] <= 1, 1 <= pauses[2] <= 2, pauses[3]] == [True, True, True, 17]
    assert len({request["seed"] for request in model_server.requests}) == 1


async def test_retry_after_as_a_date_and_past_the_deadline(model_server, pauses):
    model_server.script = [Raw(429, "", {"retry-after": formatdate(time.time() + 600, usegmt=True)})]
    assert (await call(model_server.url)).source == "model"
    assert 300 < pauses[0] <= 600
    model_server.script = [Raw(429, "", {"retry-after": "86400"})]
    assert "would pass the deadline" in (await call(model_server.url)).text


@pytest.mark.parametrize(
    ("response", "tries", "cause"),
    [
        (Raw(500, "oops"), 5, "answered 500: oops (tried 5 times)"),
        (Raw(200, "<html>\ud83d".encode(errors="replace").decode()), 5, "did not answer with a chat completion"),
        (Raw(200, {"choices": []}), 5, "did not answer with a chat completion"),
        (Raw(200, {"choices": [{"message": {"content": 5}}]}), 5, "did not answer with a chat completion"),
        (Raw(404, {"message": "no such model \ud83d"}), 1, "aw-bridge model check"),
        (Raw(403), 1, "AW_BRIDGE_API_KEY"),
        (Raw(400, {"detail": "bad"}), 1, "answered 400: bad"),
        (completion(None, reasoning="endless"), 3, "no observation"),
        (completion(tagged("x"), "length"), 3, "cut off"),
    ],
)
async def test_lasting_trouble_is_a_simulator_error(model_server, response, tries, cause):
    model_server.script = [response] * 9
    step = await call(model_server.url)
    assert (step.source, len(model_server.requests)) == ("simulator_error", tries)
    assert cause in step.text


@both
async def test_a_server_that_is_down_or_stalls(model_server, name):
    with closed_port() as port:
        assert (await call(f"http://127.0.0.1:{port}/v1", name, retries=1)).source == "simulator_error"
    model_server.script = [model_server.stall]
    with anyio.fail_after(100):
        assert (await call(model_server.url, name, timeout=0.2)).source == "simulator_error"


@both
async def test_a_field_is_dropped_for_good_only_if_that_helps(model_server, name):
    def refusal(message):
        return Raw(400, {"error": {"message": message}})

    about_the_schema = refusal("the property 'temperature' is not supported")
    model_server.script = [
        refusal("max_tokens is too large"),
        "junk",
        about_the_schema,
        about_the_schema,
        tagged(ORDER),
    ]
    assert (await call(model_server.url, name, "get_order")).source == "model"
    assert ["max_tokens" in request for request in model_server.requests] == [True, False, False, False, False]
    assert "temperature" in model_server.requests[-1]


async def test_litellm_works_again_after_a_world_has_closed(model_server, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "any")
    assert [(await call(model_server.url, f"litellm:openai/{MODEL}")).source for _ in range(2)] == ["model"] * 2


@both
async def test_the_context_length_is_learnt_from_an_overflow(model_server, name):
    model_server.models = Raw(404)
    message = "This model's maximum context length is 8192 tokens. However, max_tokens is 32768."
    model_server.script = [Raw(400, {"error": {"message": message}})]
    assert (await call(model_server.url, name)).source == "model"
    assert [request["max_tokens"] for request in model_server.requests] == [32768, 2048]


@both
async def test_a_refused_schema_is_loosened(model_server, name):
    model_server.script = ["junk", Raw(400, {"error": {"message": "unsupported schema"}}), tagged(ORDER)]
    assert (await call(model_server.url, name, "get_order")).source == "model"
    assert model_server.requests[2]["response_format"]["json_schema"]["schema"] == {"type": "object"}


async def test_a_shared_reply_needs_no_server():
    async def first_source(url):
        async with aw_bridge.open_world(shop(), model=MODEL, base_url=url) as world:
            return (await (await world.start(seed=1)).call("mail", "send")).source

    with closing(ModelServer()) as server:
        assert await first_source(server.url) == "model"
    assert await first_source(server.url) == "cache"


def test_flag_beats_environment_beats_world(monkeypatch):
    def chosen(**flags):
        settings = Options.in_force(**flags).model_settings(ModelSettings(name="w", base_url="http://world.invalid"))
        return settings.name, settings.base_url

    assert chosen() == ("w", "http://world.invalid/v1")
    assert chosen(model="litellm:openai/x") == ("litellm:openai/x", None)
    monkeypatch.setenv("AW_BRIDGE_MODEL", "e")
    monkeypatch.setenv("AW_BRIDGE_BASE_URL", "http://env.invalid/api/v1/chat/completions")
    assert chosen() == ("e", "http://env.invalid/api/v1")
    assert chosen(model="f", base_url="http://flag.invalid/v1/") == ("f", "http://flag.invalid/v1")
    assert chosen(model="local:x") == ("local:x", None)
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "${AW_BRIDGE_API_KEY}")
    assert Options.in_force().api_key() is None
