"""History that outgrows the context."""

from itertools import pairwise

import pytest

import aw_bridge
from aw_bridge.models.model import ContextOverflowError, Reply
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import ORDER, shop, tagged, text_of

pytestmark = pytest.mark.anyio
CONTEXT = 4000


def server(*, says_limit=True, clamps=False):
    """Counts four characters a token, and refuses or clamps what does not fit."""

    def answer(request):
        tokens = len(text_of(request)) // 4
        if tokens + (1 if clamps else request.max_tokens) > CONTEXT:
            return ContextOverflowError("too long", CONTEXT if says_limit else None)
        if tokens + 100 > CONTEXT:
            return Reply("cut o", finish_reason="length", prompt_tokens=tokens)
        return Reply(tagged(ORDER), prompt_tokens=tokens)

    return answer


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (lambda: ScriptedModel(server(), context=CONTEXT), {}),
        (lambda: ScriptedModel(server()), {"context_length": CONTEXT}),
        (lambda: ScriptedModel(server()), {}),
        (lambda: ScriptedModel(server(says_limit=False)), {"max_tokens": 500}),
    ],
    ids=["reported", "configured", "learnt from an overflow", "never told"],
)
async def test_a_long_episode_is_compacted_in_rare_jumps(model, settings):
    model, world = model(), shop(model=settings)
    async with aw_bridge.open_world(world, model=model) as simulator:
        episode = await simulator.start(episode_id="long", seed=1)
        await episode.call("shop", "refund_order", {"id": "FIRST"})
        for number in range(150):
            await episode.call("shop", "get_order", {"id": f"N{number}"})
        steps = episode.steps()
        last = model.requests[-1]
        fork = await episode.fork(150, episode_id="fork", seed=2)
        assert fork.steps() == steps[:150]

    assert {step.source for step in steps} == {"model"}
    jumps = [step.number for step in steps if step.compaction]
    assert len(jumps) >= 2
    assert min(later - earlier for earlier, later in pairwise(jumps)) >= 15
    opening, _, summary = last.messages[0]["content"].partition("\n\n---\n\n# Earlier Turns\n")
    assert opening == model.requests[0].messages[0]["content"]
    assert '"N148"' in last.messages[-3]["content"]
    assert last.messages[-1]["content"].startswith("### Turn 151\n")
    assert '"N0"' not in text_of(last)
    # The one call that changed the world outlives the reads that came after it.
    assert 'refund_order {"id": "FIRST"}' in summary

    async with aw_bridge.open_world(world, model=model) as simulator:
        await (await simulator.resume("fork")).call("shop", "get_order", {"id": "N149"})
    assert model.requests[-1].messages == last.messages


async def test_between_compactions_the_prompt_only_grows_at_the_end():
    model = ScriptedModel(server(), context=CONTEXT)
    async with aw_bridge.open_world(shop(), model=model) as simulator:
        episode = await simulator.start()
        steps = [await episode.call("shop", "get_order", {"id": str(number)}) for number in range(100)]
    for step, (before, after) in zip(steps[1:], pairwise(model.requests), strict=True):
        kept = text_of(before).rpartition("\n\nReason first")[0]
        assert text_of(after).startswith(kept) is (step.compaction is None)


@pytest.mark.parametrize("context", [CONTEXT, None])
@pytest.mark.parametrize("clamps", [False, True])
async def test_a_call_that_does_not_fit_is_our_failure_and_later_calls_are_answered(context, clamps):
    model = ScriptedModel(server(clamps=clamps), context=context)
    async with aw_bridge.open_world(shop(), model=model) as simulator:
        episode = await simulator.start()
        await episode.call("mail", "send", {"text": "small"})
        sources = [
            (await episode.call("mail", "send", {"text": "x" * size})).source for size in range(4000, 20000, 250)
        ]
        assert set(sources) == {"model", "simulator_error"}
        assert (await episode.call("mail", "send")).source == "model"


async def test_fitting_goes_by_what_the_server_counts_and_not_by_characters():
    def dense(request):
        tokens = len(text_of(request)) // 4 + 9 * text_of(request).count("😀")
        return ContextOverflowError("too long") if tokens > CONTEXT else Reply("ok", prompt_tokens=tokens)

    async with aw_bridge.open_world(shop(), model=ScriptedModel(dense, context=CONTEXT)) as simulator:
        step = await (await simulator.start()).call("mail", "send", {"text": "😀" * 450})
    assert (step.source, "does not fit the model's context" in step.text) == ("simulator_error", True)


async def test_a_large_world_still_leaves_room_for_history():
    model = ScriptedModel(server(), context=CONTEXT)
    async with aw_bridge.open_world(shop(state={"notes": "fact " * 2100}), model=model) as simulator:
        episode = await simulator.start()
        steps = [await episode.call("mail", "send") for _ in range(4)]
    assert {(step.source, step.compaction) for step in steps} == {("model", None)}
    assert len(text_of(model.requests[-1])) / 4 > 0.75 * CONTEXT


async def test_a_limit_is_learnt_once():
    model = ScriptedModel(server())
    async with aw_bridge.open_world(shop(), model=model) as simulator:
        episode = await simulator.start()
        assert [(await episode.call("mail", "send")).source for _ in range(2)] == ["model"] * 2
    assert [request.max_tokens for request in model.requests] == [32768, 1000, 1000]


async def test_a_world_too_large_for_the_model_is_the_simulators_failure():
    world = shop(state={"notes": "fact " * 5000})
    async with aw_bridge.open_world(world, model=ScriptedModel(server(), context=CONTEXT)) as simulator:
        step = await (await simulator.start()).call("mail", "send")
    assert step.source == "simulator_error"
    assert "don't fit the model's context" in step.text
