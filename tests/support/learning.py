"""Learning a world from a toy server's episodes, and comparing it with that server."""

import json
from pathlib import Path

import anyio

import aw_bridge
from aw_bridge.authoring.from_recordings.learn import learn, prepare
from aw_bridge.recording.importing.api import import_traces
from aw_bridge.testing import ScriptedModel

HANDED_ON = "handed on"


def step(tool, arguments, text, is_error=False):
    text = text if isinstance(text, str) else json.dumps(text)
    return {"tool": tool, "arguments": arguments, "text": text, "is_error": is_error}


def as_trace(number, steps):
    messages = [{"role": "user", "content": f"Errand {number}"}]
    for at, each in enumerate(steps):
        use = {"type": "tool_use", "id": f"call_{at}", "name": each["tool"], "input": each["arguments"]}
        result = {
            "type": "tool_result",
            "tool_use_id": use["id"],
            "content": each["text"],
            "is_error": each["is_error"],
        }
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return {"id": f"errand-{number}", "messages": messages}


class Twin:
    """A world that was learnt from all of some episodes."""

    def __init__(self, folder: Path, episodes, records=None):
        self.world, store, traces = folder / "world.yaml", folder / "real.db", folder / "traces.jsonl"
        traces.write_text("".join(json.dumps(as_trace(*each)) + "\n" for each in enumerate(episodes)))
        (dump := folder / "db.json").write_text(json.dumps(records))
        import_traces([traces], store)
        ids = [f"errand-{number}" for number in range(len(episodes))]
        prepare(store, ids, self.world)
        self.learnt = learn(self.world, store, ids, [dump] if records else [])

    @property
    def program(self):
        path = self.world.with_name("world.tools.py")
        return path.read_text() if path.exists() else ""

    def answers(self, *episodes):
        return answers_of(self.world, *episodes)

    def texts(self, *calls):
        return [each if each == HANDED_ON else each[0] for each in self.answers(calls)[0]]

    def share_exact(self, episodes):
        """Return the share of the steps that are exact, and assert that each of those is the real one."""
        answers = self.answers(*([(each["tool"], each["arguments"]) for each in steps] for steps in episodes))
        pairs = [pair for both in zip(answers, episodes, strict=True) for pair in zip(*both, strict=True)]
        exact = [(ours, real) for ours, real in pairs if ours != HANDED_ON]
        assert [ours for ours, _ in exact] == [(real["text"], real["is_error"]) for _, real in exact]
        return len(exact) / len(pairs)


def answers_of(path, *episodes):
    """Return for each call of each episode its text and error flag, or HANDED_ON unless the step is exact."""

    async def run():
        found, model = [], ScriptedModel(lambda request: "<predicted_observation>{}</predicted_observation>")
        async with aw_bridge.open_world(path, model=model, store=path.with_name("sim.db")) as world:
            for calls in episodes:
                episode = await world.start()
                steps = [await episode.call("tools", tool, arguments) for tool, arguments in calls]
                found.append([(each.text, each.is_error) if _is_exact(each) else HANDED_ON for each in steps])
        return found

    return anyio.run(run)


def _is_exact(step):
    return step.exactness == "exact" and step.source != "simulator_error"
