"""The process of `--graph`. It loads a LangGraph graph, and then runs it on each turn that the run sends.

It is started as a module of the hook, so it can't start without that. Each message is one line of JSON.
"""

from __future__ import annotations

import asyncio
import copy
import gc
import importlib
import inspect
import json
import sys
import traceback
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator

from .crashes import is_bug
from .graph_interrupts import question_of, resumed

_OBJECTS_PER_COLLECTION = 200_000


@contextmanager
def _loading() -> Iterator[None]:
    """Collect garbage rarely, and never again among the objects made so far.

    Nearly all that a framework makes on import lasts, and searching it again and again takes a quarter of the start.
    """
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    yield
    gc.freeze()
    if gc.get_threshold()[0] == _OBJECTS_PER_COLLECTION:  # or the agent has chosen its own
        gc.set_threshold(*usual)


def _import(place: str, folders: list[str]) -> Any:
    """Import a module by its name or its file. A file in a package is imported as a part of that."""
    sys.path[:0] = folders
    if not place.endswith(".py"):
        return importlib.import_module(place)
    file = Path(place)
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    parts = file.relative_to(root).with_suffix("").parts
    return importlib.import_module(".".join(part for part in parts if part != "__init__"))


async def _load(settings: dict[str, Any], stack: AsyncExitStack) -> Any:
    """Return the compiled graph. Its name may also stand for a builder, or for a function that makes either."""
    found = _import(settings["place"], settings["folders"])
    for name in settings["name"].split("."):
        if not hasattr(found, name):
            sys.exit(f"{settings['place']} defines no {settings['name']}.")
        found = getattr(found, name)
    if callable(found) and not hasattr(found, "ainvoke"):
        required = [each for each in inspect.signature(found).parameters.values() if each.default is each.empty]
        found = found({"configurable": {}}) if required else found()
    if inspect.isawaitable(found):
        found = await found
    if hasattr(found, "__aenter__"):
        found = await stack.enter_async_context(found)
    elif hasattr(found, "__enter__"):
        found = stack.enter_context(found)
    found = found.compile() if hasattr(found, "add_node") else found
    if not hasattr(found, "aget_state"):
        sys.exit(f"{settings['name']} is a {type(found).__name__}, and not a LangGraph graph.")
    return found


def _inputs(graph: Any) -> list[str]:
    """Return the names in a graph's input. A graph of the functional API declares none."""
    builder = getattr(graph, "builder", None)
    return list(builder.schemas[builder.input_schema]) if builder else []


def _for_one_episode(graph: Any) -> Any:
    """Return the graph with memory of its own, so that no episode sees another's, and no real thread is written."""
    store, memory = graph.store, importlib.import_module("langgraph.store.memory").InMemoryStore
    if isinstance(store, memory):
        store = copy.deepcopy(store, {id(each): each for each in (store.embeddings, store.index_config)})
    saver = importlib.import_module("langgraph.checkpoint.memory").InMemorySaver()
    return graph.copy({"checkpointer": saver, "store": memory() if store is None else store})


async def take_turn(graph: Any, turn: dict[str, Any]) -> dict[str, Any]:
    """Run the graph on a turn, or resume it. Return its question if it pauses, and otherwise its state."""
    config = {"configurable": {"thread_id": turn["thread"]}}
    before = await graph.aget_state(config)
    is_paused = before.next or before.interrupts
    state = await graph.ainvoke(await resumed(graph, before, turn["text"]) if is_paused else turn["input"], config)
    after = await graph.aget_state(config)
    if after.next or after.interrupts:
        return {"question": question_of(after)}
    return {"state": state if isinstance(state, dict) else {"output": state}}


def _as_json(value: Any) -> Any:
    if hasattr(value, "type") and hasattr(value, "content"):  # a message
        return {"type": value.type, "content": value.content}
    return value.model_dump() if hasattr(value, "model_dump") else getattr(value, "__dict__", None) or str(value)


async def _serve(settings: dict[str, Any]) -> None:
    async with AsyncExitStack() as stack:
        with _loading():
            loaded = await _load(settings, stack)
        reader, writer = await asyncio.open_unix_connection(settings["socket"], limit=1 << 30)
        message: dict[str, Any] = {"inputs": _inputs(loaded)}
        graph = thread = None
        while True:
            writer.write(json.dumps(message, default=_as_json, skipkeys=True).encode() + b"\n")
            if not (line := await reader.readline()):
                return
            if (turn := json.loads(line))["thread"] != thread:
                graph, thread = _for_one_episode(loaded), turn["thread"]
            try:
                message = await take_turn(graph, turn)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                message = {"error": cause, "traceback": traceback.format_exc(), "is_bug": is_bug(error)}


if __name__ == "__main__":
    asyncio.run(_serve(json.loads(sys.argv.pop())))
