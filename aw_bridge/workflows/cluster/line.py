"""One end of a conversation between two processes, each of which calls the other's functions.

Whoever owns both ends carries what `take` gives to the other's `give`, in order.
"""

import inspect
import itertools
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from ray import cloudpickle

from aw_bridge.engine.errors import BridgeError, first_cause
from aw_bridge_servers.gateway.upstream import BrokenError


class LineDeadError(Exception):
    """The other end is gone."""


@dataclass
class _Question:
    answered: anyio.Event = field(default_factory=anyio.Event)
    outcome: Any = None


class Line:
    def __init__(self) -> None:
        self._outbox: list[bytes] = []
        self._posted = anyio.Event()
        self._numbers = itertools.count()
        self._asked: dict[int, _Question] = {}
        self._answering: dict[int, anyio.CancelScope] = {}
        self._death: LineDeadError | None = None

    def offer(self, functions: Mapping[str, Callable[..., Any]], tasks: TaskGroup) -> None:
        self._functions, self._tasks = functions, tasks

    def tell(self, name: str, *arguments: Any) -> None:
        """Call a plain function there, before anything that is asked or told later."""
        self._post("tell", 0, (name, arguments))

    async def ask(self, name: str, *arguments: Any) -> Any:
        """Call an async function there. Cancelling this cancels that."""
        if self._death:
            raise self._death
        number, question = next(self._numbers), _Question()
        self._post("ask", number, (name, arguments))
        self._asked[number] = question
        try:
            await question.answered.wait()
        finally:
            del self._asked[number]
            if not question.answered.is_set():
                self._post("cancel", number, None)
        if isinstance(question.outcome, Exception):
            raise question.outcome
        return question.outcome

    async def take(self) -> list[bytes]:
        await self._posted.wait()
        taken, self._outbox, self._posted = self._outbox, [], anyio.Event()
        return taken

    def give(self, messages: list[bytes]) -> None:
        for kind, number, content in map(cloudpickle.loads, messages):
            if kind == "tell":
                self._functions[content[0]](*content[1])
            elif kind == "ask":
                self._answering[number] = anyio.CancelScope()
                self._tasks.start_soon(self._answer, number, *content)
            elif kind == "cancel" and number in self._answering:
                self._answering[number].cancel()
            elif kind == "answer" and number in self._asked:
                self._asked[number].outcome = content
                self._asked[number].answered.set()

    def cut(self, cause: str) -> None:
        """What the other end has asked for is still done, since a model's reply is worth keeping."""
        self._death = LineDeadError(cause)
        for question in self._asked.values():
            if not question.answered.is_set():
                question.outcome = self._death
                question.answered.set()

    def _post(self, kind: str, number: int, content: Any) -> None:
        if self._death is None:
            self._outbox.append(cloudpickle.dumps((kind, number, content)))  # type: ignore[no-untyped-call]
            self._posted.set()

    async def _answer(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        with self._answering[number]:
            try:
                outcome = self._functions[name](*arguments)
                self._post("answer", number, await outcome if inspect.isawaitable(outcome) else outcome)
            except Exception as error:
                cause = first_cause(error)
                is_ours = isinstance(cause, BridgeError | BrokenError)  # any other may not survive pickling
                self._post("answer", number, cause if is_ours else RuntimeError(traceback.format_exc()))
        del self._answering[number]
