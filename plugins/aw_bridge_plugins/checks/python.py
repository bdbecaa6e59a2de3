"""The check that runs the user's own function."""

import ast
import asyncio
import hashlib
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import anyio
from pydantic import Field, field_validator

from aw_bridge.plugin import JSON, Check, Evidence, Grade, InputError, World

_import_lock = threading.RLock()


class Python(Check):
    """Calls a Python function of the user's. Its file is run only to score an episode, never to load a world."""

    kind: str = "python"
    function: str
    """The function to call, as `FILE.py:NAME` (relative to the world file) or `MODULE:NAME`."""
    arguments: JSON = {}
    """Keyword arguments for the function. Its first argument is always the evidence."""
    timeout: float = Field(default=900, gt=0)
    """How many seconds the function may take."""
    may_ask_model = True
    runs_code = True

    @field_validator("function")
    @classmethod
    def _has_both_parts(cls, function: str) -> str:
        source, _, name = function.rpartition(":")
        if not (name.isidentifier() and (source.endswith(".py") or all(map(str.isidentifier, source.split("."))))):
            raise ValueError("write it as FILE.py:NAME or MODULE:NAME, such as checks.py:paid_once")
        return function

    @property
    def _source_and_name(self) -> tuple[str, str]:
        source, _, name = self.function.rpartition(":")
        return source, name

    def located(self, find_file: Callable[[str], Path]) -> JSON:
        source, name = self._source_and_name
        return {"function": f"{find_file(source)}:{name}"} if source.endswith(".py") else {}

    def problem_in(self, world: World) -> str | None:
        source, name = self._source_and_name
        if not source.endswith(".py"):
            package = source.partition(".")[0]
            is_there = package in sys.modules or importlib.util.find_spec(package)
            return None if is_there else f"there is no module {package!r}. For a file, write {source}.py:{name}."
        try:
            tree = _parse_file(source)
        except (SyntaxError, ValueError, OSError) as error:
            return f"{source} can't be read as Python: {error}."
        if (definition := _find_definition(tree, name)) and not definition.args.kwarg and not definition.decorator_list:
            taken = {argument.arg for argument in (*definition.args.args[1:], *definition.args.kwonlyargs)}
            if unknown := sorted(self.arguments.keys() - taken):
                return f"{name} has no argument {unknown[0]!r}."
        bound = {getattr(node, key, None) for node in ast.walk(tree) for key in ("name", "asname", "id")}
        return None if bound & {name, "*"} else f"{source} has no function {name!r}."

    async def grade(self, evidence: Evidence) -> Grade:
        try:
            with anyio.move_on_after(self.timeout) as scope:
                value = await _run_in_thread(partial(self._call, evidence))
                value = await value if inspect.isawaitable(value) else value
        except AssertionError as error:
            return Grade(False, 0, str(error) or f"failed: {traceback.extract_tb(error.__traceback__)[-1].line}")
        except (Exception, SystemExit) as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == self._source_and_name[0]]
            where = f" at line {frames[-1].lineno}" if frames else ""
            raise InputError(f"{self.function} raised {type(error).__name__}{where}: {error}") from error
        if scope.cancelled_caught:
            raise InputError(f"{self.function} gave no answer in {self.timeout:g} s")
        return self._as_grade(True if value is None and self._only_asserts() else value)

    def _only_asserts(self) -> bool:
        """Whether the function has assertions and returns no value.

        Such a function passes by reaching its end. Any other function that returns None may have forgotten a `return`.
        """
        source, name = self._source_and_name
        definition = _find_definition(_parse_file(source), name) if source.endswith(".py") else None
        nodes = list(ast.walk(definition)) if definition else []
        returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
        return not returns and any(isinstance(node, ast.Assert) for node in nodes)

    def _call(self, evidence: Evidence) -> Any:
        source, name = self._source_and_name
        module = _import_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
        return getattr(module, name)(evidence, **self.arguments)

    def _as_grade(self, value: Any) -> Grade:
        if isinstance(value, str) and value:
            return Grade(False, 0, value)
        if isinstance(value, int | float) and 0 <= value <= 1:
            return Grade(value == 1, float(value), "" if value == 1 else f"{self._source_and_name[1]} returned {value}")
        raise InputError(
            f"{self.function} returned {value!r:.100}, and not True, False, a number from 0 to 1, or why it failed"
        )


def _parse_file(path: str) -> ast.Module:
    return ast.parse(Path(path).read_bytes(), path)


def _find_definition(tree: ast.Module, name: str) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return next((function for function in reversed(functions) if function.name == name), None)


async def _run_in_thread(function: Callable[[], Any]) -> Any:
    """Call a function in a new thread, so that a slow one holds up no other episode.

    The thread is a daemon. Unlike a pool's thread, it does not keep the process from exiting.
    """
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _import_file(path: Path) -> ModuleType:
    """Import a file, once for each version of its content. Like a script, it can import its neighbours."""
    source = path.read_bytes()
    name = f"_aw_bridge_check_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    with _import_lock:
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            try:
                exec(compile(source, path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
