"""Speed of the embedded model: python benchmarks/embedded.py [HUB_NAME]. Run it on an otherwise idle machine."""

import statistics
import sys
import threading
import time

from aw_bridge_servers.embedded.generator import Generator
from aw_bridge_servers.embedded.home import DEFAULT_MODEL
from aw_bridge_servers.embedded.protocol import ChatRequest, Completion

RUNS = 5


def timed(generator: Generator, text: str, max_tokens: int, **sampling: float) -> tuple[Completion, float]:
    request = ChatRequest(
        model="", messages=[{"role": "user", "content": text}], max_tokens=max_tokens, **{"temperature": 0} | sampling
    )
    started = time.perf_counter()
    return generator.generate(request, threading.Event()), time.perf_counter() - started


def main(model: str) -> None:
    generator = Generator.of(model)
    timed(generator, "Warm up.", 4)
    rows = []
    for run in range(RUNS):
        text = f"{run}. " + "The order was delivered on time. " * 140 + "Now tell a long story about it."
        cold, cold_seconds = timed(generator, text, 1)
        _, warm_seconds = timed(generator, text + " Begin with the courier.", 1)
        # Hot, so that it repeats nothing: text that was seen before comes several times as fast.
        output, output_seconds = timed(generator, text + " Begin with the courier.", 48, temperature=3, seed=run)
        rows.append((len(cold.prompt), cold_seconds, warm_seconds, len(output.output) / output_seconds))
    tokens, cold_seconds, warm_seconds, speed = (statistics.median(column) for column in zip(*rows, strict=True))
    print(f"{model}, median of {RUNS}, prompt of {tokens:.0f} tokens")
    print(
        f"first token: {cold_seconds:.2f} s new, {warm_seconds:.2f} s on a cached prefix; output: {speed:.1f} tokens/s"
    )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else DEFAULT_MODEL)
