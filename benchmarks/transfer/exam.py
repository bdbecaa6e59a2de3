"""The exam on the real server, and the same episodes played again in the learnt world."""

import json
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import anyio
import desk
from desk_agent import LIMITS, agent
from faults import EXAM_WORDINGS, faults_of
from orders import EXAM
from scripted import YARDSTICKS

import aw_bridge
from aw_bridge.runner.agents.function import AgentFunction

_COUNTS = {"no fault": 50, "lost reply": 100, "lost request": 100, "two faults": 50}
CONDITION_OF = dict(zip(EXAM, [name for name, count in _COUNTS.items() for _ in range(count)], strict=True))
TASKS = [
    desk.task(order, faults_of(CONDITION_OF[order], wording)) for order, wording in zip(EXAM, cycle(EXAM_WORDINGS))
]

Outcomes = dict[str, dict[str, Any]]
"""What happened in each episode, by its order."""


def sit(folder: Path, name: str) -> None:
    """Examine a yardstick or the model in the folder `name`, unless it has sat the exam already."""
    if not (file := folder / f"exam-{name}.json").exists():
        outcomes = anyio.run(_on_real_server, folder, name)
        anyio.run(_add_simulated_verdicts, folder, outcomes)
        file.write_text(json.dumps(outcomes))


async def _on_real_server(folder: Path, name: str) -> Outcomes:
    outcomes: Outcomes = {}
    world = desk.world(folder, TASKS, real=True)
    watched = _watched(YARDSTICKS.get(name, agent), folder / "ledger.txt", outcomes)
    with desk.real_server(folder) as real:
        flags = real | {"real_faults": True, "seed": 0, "store": folder / "exam.db"}
        if name in YARDSTICKS:
            episodes = (await aw_bridge.run(world, watched, max_steps=LIMITS["max_steps"], **flags)).episodes
        else:
            model = str(folder / name)
            with desk.listening(
                *desk.aw_bridge_command("model", "serve", "--model", f"local:{model}", "--port")
            ) as url:
                flags |= LIMITS | {"policy_url": url, "policy_model": model, "group_size": 1}
                episodes = await aw_bridge.rollout(world, watched, **flags)
    for episode in episodes:
        if episode.reward is None:
            raise SystemExit(f"Episode {episode.id} could not be scored: {episode.error}")
        outcomes[episode.task] |= {"passed": episode.passed, "status": episode.status}
    return outcomes


def _watched(candidate: AgentFunction, ledger: Path, outcomes: Outcomes) -> AgentFunction:
    """Wrap an agent, so that its calls and the real server's payments are noted in `outcomes`."""

    async def watched(assignment: aw_bridge.Assignment) -> object:
        calls = []

        async def call(server: str, tool: str, arguments: dict[str, Any]) -> aw_bridge.Step:
            step = await assignment.call(server, tool, arguments)
            calls.append({"tool": tool, "arguments": arguments, "is_error": step.is_error, "text": step.text})
            return step

        try:
            return await candidate(replace(assignment, call=call))
        finally:
            outcomes[assignment.task] = {"calls": calls, "payments": ledger.read_text().split()}

    return watched


async def _add_simulated_verdicts(folder: Path, outcomes: Outcomes) -> None:
    world = desk.world(folder, TASKS, real=False)
    async with aw_bridge.open_world(world, model=desk.WORLD_MODEL, store=folder / "exam.db") as simulator:
        for order, outcome in outcomes.items():
            episode = await simulator.start(order, seed=0)
            steps = [await episode.call("desk", call["tool"], call["arguments"]) for call in outcome["calls"]]
            summary = await episode.finish("")
            outcome["simulated"] = {
                "paid_once": None if summary.reward is None else summary.passed,
                "exact": summary.exact,
                "texts": [step.text for step in steps],
            }
