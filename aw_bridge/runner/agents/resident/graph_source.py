"""Finding the graph that `--graph` names: in a file, in a module, or through `langgraph.json`."""

import re
from pathlib import Path
from typing import NamedTuple

from dotenv import dotenv_values
from pydantic import BaseModel

from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.documents.validation import validated
from aw_bridge.util.errors import InputError, suggest

_CONFIG = "langgraph.json"
_TARGET = re.compile(r"(?P<place>.+):(?P<name>\w+(?:\.\w+)*)")


class GraphSource(NamedTuple):
    """Where a graph is defined, and what it needs in order to load."""

    place: str
    """The absolute path of a file, or the name of a module."""
    name: str
    folders: list[str]
    """The folders to import from."""
    variables: dict[str, str]


class _Entry(BaseModel):
    path: str


class _Config(BaseModel):
    graphs: dict[str, str | _Entry]
    dependencies: list[str] = []
    env: str | dict[str, str] = {}


def find_graph(text: str) -> GraphSource:
    """Resolve FILE.py:NAME, MODULE:NAME, a name in ./langgraph.json, or that file's path with or without :NAME."""
    place, _, name = text.rpartition(":")
    if text.endswith(".json") or place.endswith(".json"):
        return _from_config(Path(place), name) if place.endswith(".json") else _from_config(Path(text), None)
    if place or text.endswith(".py") or not Path(_CONFIG).is_file():
        return GraphSource(*_located(text, Path()), [], {})
    return _from_config(Path(_CONFIG), text)


def _from_config(path: Path, name: str | None) -> GraphSource:
    document = JsonDocument(path, read_text(path))
    config, folder = validated(_Config, document.data, (), document.error), path.absolute().parent
    name = next(iter(config.graphs)) if name is None and len(config.graphs) == 1 else name
    if name is None:
        raise InputError(f"{path} has the graphs {', '.join(config.graphs)}. Name one, as in {path}:NAME.")
    if name not in config.graphs:
        raise InputError(f"{path} has no graph {name!r}. {suggest(name, config.graphs)}")
    entry = config.graphs[name]
    local = [folder / each for each in config.dependencies if each.startswith(".")]
    folders = [str(each.resolve()) for root in (folder, *local) for each in (root, root / "src") if each.is_dir()]
    values = dotenv_values(folder / config.env) if isinstance(config.env, str) else config.env
    variables = {key: value for key, value in values.items() if value is not None}
    return GraphSource(*_located(entry if isinstance(entry, str) else entry.path, folder), folders, variables)


def _located(target: str, folder: Path) -> tuple[str, str]:
    if not (found := _TARGET.fullmatch(target)):
        raise InputError(f"--graph takes FILE.py:NAME, or a graph's name in {_CONFIG}, and {target!r} is neither.")
    place = found["place"]
    if re.search(r"\.[cm]?[jt]s$", place):
        raise InputError(f"--graph loads Python graphs, and {place} is not Python. Serve it, and use --url.")
    if not place.endswith(".py"):
        return place, found["name"]
    if not (file := folder / place).is_file():
        raise InputError(f"--graph: there is no file {place}.")
    return str(file.resolve()), found["name"]
