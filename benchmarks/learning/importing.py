"""The time and the peak memory of `aw-bridge import`: python benchmarks/learning/importing.py [MEGABYTES...]

Each file is generated, imported into a new store by a process of its own, and deleted. An episode has eight calls, each
with a result of about 2 kB. The largest size needs about 5 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

CALLS, FILES = 8, 4


def call(episode: int, number: int) -> tuple[str, str, str]:
    """Return the id, the arguments and the result of one call."""
    order = f"W{episode}-{number}"
    items = [{"sku": f"{order}-{line}", "name": "Desk lamp with a dimmer", "price": 19.5 + line} for line in range(26)]
    return (
        f"call_{episode:016d}{number:08d}",
        json.dumps({"order_id": order}),
        json.dumps({"id": order, "items": items}),
    )


def conversation(episode: int) -> str:
    messages: list[dict[str, object]] = [{"role": "user", "content": f"What is in the orders of customer {episode}?"}]
    for number in range(CALLS):
        call_id, arguments, result = call(episode, number)
        function = {"name": "get_order", "arguments": arguments}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return json.dumps({"messages": [*messages, {"role": "assistant", "content": "Lamps."}]})


def span(episode: int, number: int) -> str:
    call_id, arguments, result = call(episode, number)
    attributes = {"operation.name": "execute_tool", "tool.name": "get_order", "tool.call.id": call_id}
    attributes |= {"tool.call.arguments": arguments, "tool.call.result": result}
    started = (1_800_000_000 + episode * CALLS + number) * 10**9
    return json.dumps(
        {
            "traceId": f"{episode:032x}",
            "spanId": f"{number:016x}",
            "name": "execute_tool get_order",
            "startTimeUnixNano": str(started),
            "endTimeUnixNano": str(started + 10**8),
            "attributes": [{"key": f"gen_ai.{key}", "value": {"stringValue": v}} for key, v in attributes.items()],
        }
    )


def scattered(episodes: int, numbers: range) -> Iterator[str]:
    """Yield every episode's first span, then every episode's second, and so on, so that no trace ends early."""
    return (span(episode, number) for number in numbers for episode in range(episodes))


def lines(folder: Path, size: int) -> int:
    episodes = size // len(conversation(10_000))
    with (folder / "messages.jsonl").open("w") as file:
        file.writelines(conversation(episode) + "\n" for episode in range(episodes))
    return episodes


def document(folder: Path, size: int) -> int:
    episodes = size // (CALLS * len(span(10_000, 0)))
    with (folder / "otlp.json").open("w") as file:
        file.write('{"resourceSpans": [{"scopeSpans": [{"spans": [')
        file.writelines(f",{text}" if at else text for at, text in enumerate(scattered(episodes, range(CALLS))))
        file.write("]}]}]}")
    return episodes


def several_files(folder: Path, size: int) -> int:
    episodes = size // (CALLS * len(span(10_000, 0)))
    for part in range(FILES):
        with (folder / f"spans-{part}.jsonl").open("w") as file:
            file.writelines(text + "\n" for text in scattered(episodes, range(part, CALLS, FILES)))
    return episodes


def measure(write: Callable[[Path, int], int], megabytes: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        episodes = write(folder := Path(name), megabytes * 10**6)
        files = sorted(folder.iterdir())
        command = [sys.executable, "-m", "aw_bridge", "import", *files, "--store", folder / "store.db", "--json"]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            _, _, usage = os.wait4(process.pid, 0)
            report = json.load(process.stdout)
        seconds = time.monotonic() - started
    assert (report["episodes"], report["steps"]) == (episodes, episodes * CALLS), report
    figures = f"{seconds:6.1f} s  {usage.ru_utime + usage.ru_stime:6.1f} s of CPU  {usage.ru_maxrss / 1024:4.0f} MB"
    return f"{write.__name__:<14} {megabytes:5} MB  {report['steps']:7} steps  {figures}"


if __name__ == "__main__":
    for layout in (lines, document, several_files):
        for each in map(int, sys.argv[1:] or (100, 1000)):
            print(measure(layout, each), flush=True)
