"""The default embedded model, asked by one and by eight at once."""

import time
from collections import deque
from statistics import median

import anyio
import shop
from processes import AW_BRIDGE, listening

import aw_bridge
from aw_bridge_servers.embedded.discovery import DEFAULT_MODEL, PREFIX
from aw_bridge_servers.embedded.generator import Generator, Job
from aw_bridge_servers.embedded.protocol import ChatRequest

ROUNDS, AT_ONCE, CALLS = 3, 8, 2


def _timed(generator: Generator, texts: list[str], max_tokens: int) -> tuple[int, float]:
    """Hot, so that it repeats nothing: text that was seen before comes several times as fast."""
    sampling = {"max_tokens": max_tokens, "temperature": 3}
    jobs = [
        Job(ChatRequest(model="", messages=[{"role": "user", "content": text}], seed=seed, **sampling))
        for seed, text in enumerate(texts)
    ]
    started = time.perf_counter()
    generator.work_off(deque(jobs))
    return sum(len(job.result.result().output) for job in jobs), time.perf_counter() - started


def _new_text() -> None:
    generator = Generator.of(DEFAULT_MODEL)
    _timed(generator, ["Warm up."], 4)
    rows = []
    for number in range(ROUNDS):
        text = f"{number}. " + "The order was delivered on time. " * 140 + "Now tell a long story about it."
        texts = [f"{text} Begin with courier {each}." for each in range(AT_ONCE + 1)]
        firsts = [_timed(generator, [each], 1)[1] for each in (text, f"{text} Be brief.")]
        rates = [
            tokens / seconds for tokens, seconds in (_timed(generator, some, 48) for some in (texts[:1], texts[1:]))
        ]
        rows.append((*firsts, *rates))
    cold, warm, one, several = map(median, zip(*rows, strict=True))
    print(f"  first token after 1,000: {cold:.2f} s, or {warm:.2f} s on a cached prefix")
    print(f"new text: {one:.1f} tokens a second alone, {several:.1f} for {AT_ONCE}: {several / one:.2f} times")


async def _tokens_a_second(url: str, numbers: range, at_once: int) -> float:
    async def play(number: int) -> None:
        async with places:
            episode = await world.start("shop", seed=number)
            steps.extend([await episode.call("shop", *call) for call in shop.calls(number, CALLS)])

    places, steps = anyio.Semaphore(at_once), []
    async with aw_bridge.open_world(shop.world(), model=DEFAULT_MODEL, base_url=url, store="episodes.db") as world:
        started = time.perf_counter()
        async with anyio.create_task_group() as tasks:
            for number in numbers:
                tasks.start_soon(play, number)
        return sum(step.usage.completion_tokens for step in steps if step.usage) / (time.perf_counter() - started)


def batching() -> None:
    _new_text()
    with listening(*AW_BRIDGE, "model", "serve", "--model", PREFIX + DEFAULT_MODEL, "--port", 0) as server:
        anyio.run(_tokens_a_second, server.url, range(1), 1)
        one, several = (
            anyio.run(_tokens_a_second, server.url, range(first, first + AT_ONCE), at_once)
            for first, at_once in ((10, 1), (20, AT_ONCE))
        )
    print(f"episodes: {one:.1f} tokens a second alone, {several:.1f} for {AT_ONCE}: {several / one:.2f} times; goal: 2")
