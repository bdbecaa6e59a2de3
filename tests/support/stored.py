"""Runs and episodes put straight into the store, for tests that need many of them or an exact shape."""

import subprocess
import sys
from contextlib import closing, contextmanager

from aw_bridge.engine.log.model_calls import ModelCall, Output
from aw_bridge.engine.log.steps import Step, Strike, Verdict, text_result
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.runs import Run, run_lock
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.world import World
from tests.support.agents import REFUNDED
from tests.support.processes import started
from tests.support.real import STORE
from tests.support.worlds import shop

_HOLD = """\
import pathlib, sys
from aw_bridge.util.locks import Locks
print(Locks(pathlib.Path(sys.argv[1])).try_acquire(sys.argv[2]), flush=True)
sys.stdin.read()
"""


class Stored:
    def __init__(self, store):
        self.store = store

    def run(self, run, repeats=1, **more):
        self.store.runs.save(Run(run, "world.yaml", "", "", 1, repeats, **more))

    def episode(self, name, run=None, task="refund", reward=1, status="completed", *, steps=(), said=(), stderr=""):
        """`steps` come from `call`, and each of `said` is the number of steps before it, a role and a text."""
        world = World.model_validate(shop(tasks=[{"id": task, "prompt": "Refund B7.", "checks": REFUNDED}]))
        key = self.store.create(world, "world.yaml", episode_id=name, task=task, seed=1, run=run).key
        for number, step in enumerate(steps, 1):
            self.store.append(key, step.model_copy(update={"number": number}))
        for after_step, role, text in said:
            self.store.dialogue.add(key, Utterance(after_step=after_step, role=role, text=text))
        self.store.agents.keep_output(key, Output(stderr=stderr))
        if status == "completed":
            verdicts = [Verdict(kind="called", passed=True), Verdict(kind="answer", passed=reward == 1)]
            self.store.finish(key, status, reward, verdicts, "Done.", None)
        elif status != "running":
            self.store.finish(key, status, None if status == "simulator_error" else 0, [], None, "It ended badly.")
        return key


@contextmanager
def storing():
    with closing(Store(STORE)) as store:
        yield Stored(store)


def call(seen="Done.", true=None, fault=None, **arguments):
    """A step, whose results are texts or whole MCP results."""
    seen, true = (text_result(each) if isinstance(each, str) else each for each in (seen, true))
    strikes = [Strike(index=0, kind=fault)] if fault else []
    more = {"result": seen, "true_result": true, "strikes": strikes, "source": "program"}
    return Step(number=1, server="shop", tool="get_order", arguments=arguments, **more)


def asked(*messages, reply="Sure?"):
    """A call to the agent's own model, whose messages are the user's and the model's in turn."""
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(messages)]
    return ModelCall(after_step=0, api="chat", url="", request={"model": "m", "messages": turns}, text=reply)


@contextmanager
def going_on(run):
    """Yield a process that holds a run's lock, as the run's own does."""
    command = sys.executable, "-c", _HOLD, f"{STORE.resolve()}-locks", run_lock(run)
    with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "True\n", "the lock is taken"
        yield process
