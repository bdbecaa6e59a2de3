"""How true a world is that was learnt from recordings, on calls that it has never seen.

    python benchmarks/learning/measure.py FOLDER NAME [--records] [--split test]

FOLDER has `NAME.tools.json`, `NAME.train.jsonl`, `NAME.test.jsonl` and, for --records, `NAME.db.json` or
`NAME.db.json.gz`. A line has `steps`, each with `tool`, `arguments`, `text` and `is_error`.

The training split goes through `aw-bridge import` and `aw-bridge clone --from-episodes`. The test split then runs free
on the learnt world, with a script in the model's place. A step is exact if the simulator marks it so, and wrong if it
is marked so and its text or its outcome differs from the recording by a byte. Other flags, such as --all-episodes, go
to `clone`.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import anyio

import aw_bridge
from aw_bridge.engine.domain.agentworld import OBSERVATION
from aw_bridge.testing import ScriptedModel


def episodes_in(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def as_trace(episode: dict, tools: list[dict] | None) -> dict:
    """Write an episode as a log of Anthropic messages, which is the plainest format that has an error mark."""
    messages = [{"role": "user", "content": f"Episode {episode['id']}"}]
    for number, step in enumerate(episode["steps"]):
        use = {"type": "tool_use", "id": f"call_{number}", "name": step["tool"], "input": step["arguments"]}
        result = {
            "type": "tool_result",
            "tool_use_id": use["id"],
            "content": step["text"],
            "is_error": step["is_error"],
        }
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    listed = [
        {"name": t["name"], "description": t.get("description") or "", "input_schema": t["inputSchema"]}
        for t in tools or ()
    ]
    return {"messages": messages} | ({"tools": listed} if listed else {})


def learn(
    folder: Path, name: str, work: Path, *, records: bool, schemas: bool = True, more: list[str] | None = None
) -> tuple[str, float]:
    """Import the training split and learn from it. Return what `clone` printed, and the seconds that it took."""
    tools = json.loads((folder / f"{name}.tools.json").read_text()) if schemas else None
    tools = tools["tools"] if isinstance(tools, dict) else tools
    traces = (json.dumps(as_trace(episode, tools)) for episode in episodes_in(folder / f"{name}.train.jsonl"))
    (work / "traces.jsonl").write_text("\n".join(traces) + "\n")
    if records:
        plain = folder / f"{name}.db.json"
        (work / "db.json").write_bytes(
            plain.read_bytes() if plain.exists() else gzip.decompress(Path(f"{plain}.gz").read_bytes())
        )
    command = [sys.executable, "-m", "aw_bridge"]
    subprocess.run(
        [*command, "import", "traces.jsonl", "--store", "real.db"], cwd=work, check=True, stdout=subprocess.PIPE
    )
    cloning = [*command, "clone", "-o", "world.yaml", "--from-episodes", "--store", "real.db", *(more or ())]
    started = time.perf_counter()
    done = subprocess.run(
        [*cloning, *(["--records", "db.json"] if records else [])],
        cwd=work,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    return done.stdout, time.perf_counter() - started


class StandIn:
    """Takes the model's place. What it says never counts as exact, and the simulator doubts it as it would a model.

    For a call it gives the recorded result. For a row that nobody has seen it repeats another row.
    """

    real: dict
    calls = 0

    def __call__(self, request: aw_bridge.Request) -> str:
        self.calls += 1
        system, last = request.messages[0]["content"], request.messages[-1]["content"]
        if last.endswith("failed or succeeded?"):
            return "failed" if self.real["is_error"] else "succeeded"
        if "The action get_row" in system:
            samples = system.split(f"{OBSERVATION}\n")[1:]
            row = json.JSONDecoder().raw_decode(samples[-1])[0] if samples else {}
            return f"<predicted_observation>\n{json.dumps(row)}\n</predicted_observation>"
        text = "{}" if "The action get_changes" in system else self.real["text"]
        mark = "Error: " if text != "{}" and self.real["is_error"] and not text.startswith("Error") else ""
        return f"<predicted_observation>\n{mark}{text}\n</predicted_observation>"


async def score(world: Path, episodes: list[dict]) -> dict[str, Counter]:
    tools: dict[str, Counter] = defaultdict(Counter)
    model = StandIn()
    async with aw_bridge.open_world(
        world, model=ScriptedModel(model), store=world.with_name("simulated.db")
    ) as simulator:
        for seed, recorded in enumerate(episodes):
            episode, is_broken = await simulator.start(seed=seed), False
            for real in recorded["steps"]:
                model.real = real
                step = await episode.call("tools", real["tool"], real["arguments"])
                # A call that the model fails to answer changes nothing, so the steps after it don't count as exact.
                is_broken |= step.source == "simulator_error"
                is_exact = step.exactness == "exact" and not is_broken
                is_right = (step.text, step.is_error) == (real["text"], real["is_error"])
                tools[real["tool"]]["predicted" if not is_exact else "exact" if is_right else "wrong"] += 1
    steps = sum(len(recorded["steps"]) for recorded in episodes)
    print(f"{model.calls} model calls for {steps} steps, or {model.calls / steps:.3f} a step")
    return tools


def say(name: str, tools: dict[str, Counter], *, by_tool: bool) -> None:
    for tool, counts in sorted(tools.items()) if by_tool else ():
        print(f"  {tool:36} {counts['exact']:4} exact {counts['predicted']:4} predicted {counts['wrong']:4} wrong")
    total = sum(tools.values(), Counter())
    marked = total["exact"] + total["wrong"]
    print(
        f"{name}: {total['exact']} of {total.total()} steps exact ({total['exact'] / total.total():.1%}), and "
        f"{total['wrong']} of {marked} wrong ({total['wrong'] / max(marked, 1):.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    parser.add_argument("--records", action="store_true", help="Give `clone` the database.")
    parser.add_argument("--no-schemas", action="store_true", help="Leave the tools' definitions out of the traces.")
    parser.add_argument("--split", choices=("test", "none"), default="test", help="`none` only learns, for tuning.")
    parser.add_argument("--keep", type=Path, help="A new folder in which to keep the world.")
    parser.add_argument("--by-tool", action="store_true")
    given, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        (work := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        printed, seconds = learn(
            given.folder, given.name, work, records=given.records, schemas=not given.no_schemas, more=more
        )
        if given.split == "none":
            print(f"{printed}Learning took {seconds:.1f} s")
            return
        tools = anyio.run(score, work / "world.yaml", episodes_in(given.folder / f"{given.name}.test.jsonl"))
        say(
            f"{given.name}, {'with' if given.records else 'without'} its database, learnt in {seconds:.0f} s",
            tools,
            by_tool=given.by_tool,
        )


if __name__ == "__main__":
    main()
