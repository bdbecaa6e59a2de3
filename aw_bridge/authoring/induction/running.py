"""Running the functions that are known so far on a snapshot of the tables, while others are still being learnt."""

import json
import random
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn, cast

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Place, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import Changes, is_same
from aw_bridge.authoring.induction.rules.terms import ERRORS, NAMES
from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.programs import sandbox
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.world.program_outline import LEARNT, python_name
from aw_bridge.engine.world.server import Program
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import JSON

_MODULES = ("datetime", "json", "random", "re")


def with_imports(functions: Iterable[str], existing: str = "") -> str:
    """Join some functions, after the imports that they need and that `existing` lacks."""
    text = "\n\n".join(functions)
    needed = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.\w+[.(]", text)]
    imports = "".join(f"import {name}\n" for name in needed if not re.search(rf"(?m)^import {name}$", existing))
    return f"{imports}\n\n{text}" if imports else text


class _Draft:
    """Stands in for an episode's records."""

    moment = Moment(time=datetime(2026, 1, 1), seed=0)
    in_transaction = False

    def __init__(self, state: Snapshot) -> None:
        self._state, self.rows, self.lost = state, dict[Place, Any](), set[str]()

    def get(self, table: str, key: Any) -> Any:
        return self._state.get(table, key)

    def find(self, table: str, where: JSON | None = None) -> Any:
        return self._state.find(table, where)

    def put(self, table: str, key: Any, row: Any) -> None:
        self.rows[place := (table, as_key(key) or "")] = row
        self._state = self._state.with_rows({place: row})

    def delete(self, table: str, key: Any) -> None:
        self.put(table, key, None)

    def forget(self, table: str, key: Any = None) -> None:
        if key is None:
            self.lost.add(table)
        else:
            self.put(table, key, UNKNOWN)

    def sql(self, query: str, parameters: Any) -> Any:
        raise UnknownError("rules are not learnt on SQL")


def _fail(text: Any) -> NoReturn:
    raise sandbox.CallFailedError(text if isinstance(text, str) else json.dumps(text))


def _predict() -> NoReturn:
    raise UnknownError("the function hands the call on")


class Functions:
    """The functions that were induced so far, and those of the user's program.

    The user's run in the sandbox. Induced ones run in this process, which is many times faster. They are built from
    the grammar alone, and hold recorded text only as literals.
    """

    def __init__(self, sources: Mapping[str, str | None], existing: Program | None) -> None:
        self._existing = existing
        self._induced: dict[str, Callable[..., Any]] = {}
        self._names: dict[str, Any] = {
            "fail": _fail,
            "predict": _predict,
            LEARNT: lambda function: function,
            "random": random.Random(0),
        }
        for tool, source in sources.items():
            if source:
                names: dict[str, Any] = {"__builtins__": NAMES, **self._names}
                exec(source, names)
                self._induced[tool] = names[python_name(tool)]

    def has(self, tool: str) -> bool:
        return tool in self._induced

    def changes(self, call: RecordedCall, state: Snapshot) -> Changes | None:
        """Return what a write's function does, or None if there is none, or it does not give the recorded reply."""
        draft = _Draft(state)
        with suppress(sandbox.CallFailedError, sandbox.ProgramError, UnknownError, *ERRORS):
            if is_same(value := self._run(call, draft), call.reply.value) or value == call.text:
                return Changes(
                    {place: row for place, row in draft.rows.items() if place[0] in state.tables}, draft.lost
                )
        return None

    def reply(self, call: RecordedCall, state: Snapshot) -> str | None:
        """Return a read's reply, as text or as JSON on one line, or None if its function has no answer."""
        try:
            value = self._run(call, _Draft(state))
        except sandbox.CallFailedError as failure:
            return str(failure)
        except (sandbox.ProgramError, UnknownError, *ERRORS):
            return None
        return value if isinstance(value, str) else json.dumps(value)

    def _run(self, call: RecordedCall, draft: _Draft) -> Any:
        arguments, name = (
            {python_name(key): value for key, value in call.sent.items()},
            python_name(call.tool.name),
        )
        if function := self._induced.get(call.tool.name):
            function.__globals__["db"] = draft
            return function(**arguments)
        if self._existing is None or (own := self._existing.outline.functions.get(name)) is None:
            raise UnknownError("the tool has no function")
        taken = {key: value for key, value in arguments.items() if key in own.parameters or own.takes_any}
        return sandbox.run(self._existing, name, dict.fromkeys(own.required) | taken, lambda: cast(Records, draft))
