"""Patches for the agent's child processes and threads, which must not escape the hook."""

from __future__ import annotations

import importlib
import os
import re
from typing import Any, Callable, Mapping

from .imports import around
from .link import LAUNCH, Link, current, of_process, of_task, with_hook

_MCP_OPENING = re.compile(
    rb'\s*\{.*("protocolVersion"\s*:\s*"\d{4}-|"method"\s*:\s*"(server/discover|tools/(list|call))")'
)
_MAX_AGENT_THREADS = 1024
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


def patch_subprocess(module: Any) -> None:
    """Pass the hook on to child processes, and report those that may reach a real server."""

    @around(module.Popen, "__init__")
    def start(original: Callable[..., Any], process: Any, args: Any, *arguments: Any, **keywords: Any) -> None:
        env = os.environ if keywords.get("env") is None else keywords["env"]
        if (link := current()) is None or LAUNCH in env or len(arguments) > 9:
            original(process, args, *arguments, **keywords)
            return
        words = [os.fsdecode(word) for word in ([args] if isinstance(args, (str, bytes, os.PathLike)) else args)]
        launch = {
            "transport": "stdio",
            "command": words,
            "cwd": os.path.abspath(os.fsdecode(keywords.get("cwd") or ".")),
        }
        if any(word.startswith("--mcp-config") for word in words):
            link.ask("delegate", launch=launch)
        _ask_if_given_url(link, ["sh", "-c", *words] if keywords.get("shell") else words, env)
        if added := with_hook(env, link.settings):
            keywords["env"] = {**env, **added}
        original(process, args if isinstance(args, (str, bytes, os.PathLike)) else words, *arguments, **keywords)
        if process.stdin:
            _watch_first_write(link, process.stdin, launch)

    @around(module.Popen, "communicate")
    def communicate(original: Callable[..., Any], process: Any, *arguments: Any, **named: Any) -> Any:
        """Inspect the input here too, since `communicate` may write straight to the pipe's descriptor."""
        data = arguments[0] if arguments else named.get("input")
        if data and (look := getattr(process.stdin, "look_at_first_write", None)):
            look(data)
        return original(process, *arguments, **named)


def patch_os(module: Any) -> None:
    """Report a command of `os.system` that is given a URL."""

    @around(module, "system")
    def system(original: Callable[..., Any], command: Any) -> Any:
        if link := current():
            _ask_if_given_url(link, ["sh", "-c", os.fsdecode(command)], os.environ)
        return original(command)


def _ask_if_given_url(link: Link, words: list[str], env: Mapping[Any, Any]) -> None:
    """Ask the run about a command that is given a URL. A native program such as curl would reach the real server."""
    expanded = [_VARIABLE.sub(lambda match: str(env.get(match[1], match[0])), word) for word in words]
    if any("://" in word for word in expanded):
        link.ask("child", command=expanded)


def _watch_first_write(link: Link, pipe: Any, launch: dict[str, Any]) -> None:
    """Report a child whose first input is an MCP message, which reveals an MCP client that the hook does not know."""

    def look(data: Any) -> None:
        del pipe.write, pipe.look_at_first_write
        first = data[:4096].encode(errors="replace") if isinstance(data, str) else bytes(memoryview(data)[:4096])
        if b'"jsonrpc"' in first and _MCP_OPENING.match(first):
            link.ask("escape", how="it starts a server with a client of its own", launch=launch)

    def write(data: Any) -> Any:
        if hasattr(pipe, "look_at_first_write"):
            look(data)
        return pipe.write(data)

    pipe.write, pipe.look_at_first_write = write, look


def patch_asyncio(module: Any) -> None:
    """Inspect asyncio's first write to a child, which goes straight to the pipe's descriptor."""

    @around(module._UnixWritePipeTransport, "write")
    def write(original: Callable[..., Any], transport: Any, data: Any) -> Any:
        if look := getattr(transport._pipe, "look_at_first_write", None):
            look(data)
        return original(transport, data)


def _with_current_link(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it runs with the current task's link, in whichever thread it is called."""
    link = of_task.get()

    def carried(*arguments: Any, **keywords: Any) -> Any:
        token = of_task.set(link)
        try:
            return function(*arguments, **keywords)
        finally:
            of_task.reset(token)

    return carried


def patch_threading(module: Any) -> None:
    """Pass the link on to new threads, for an agent in the run's own process, whose link is a context variable."""

    def start(original: Callable[..., Any], thread: Any) -> Any:
        if of_task.get():
            thread.run = _with_current_link(thread.run)
        return original(thread)

    if not of_process:
        around(module.Thread, "start")(start)


def patch_event_loop(module: Any) -> None:
    """Give the agents in the run's own process threads of their own.

    Their sync tools wait there for the simulator, which needs the loop's few default threads to look up host names.
    """
    if of_process:
        return
    pool = importlib.import_module("concurrent.futures").ThreadPoolExecutor(_MAX_AGENT_THREADS)

    @around(module.BaseEventLoop, "run_in_executor")
    def run_in_executor(original: Callable[..., Any], loop: Any, executor: Any, *arguments: Any) -> Any:
        return original(loop, pool if executor is None and of_task.get() else executor, *arguments)


def patch_thread_pool(module: Any) -> None:
    """Pass the link on with each submitted function, since a pool's threads serve all episodes and other code too."""

    def submit(original: Callable[..., Any], pool: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return original(pool, _with_current_link(function), *arguments, **keywords)

    if not of_process:
        around(module.ThreadPoolExecutor, "submit")(submit)
