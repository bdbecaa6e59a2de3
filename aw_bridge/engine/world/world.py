"""A whole world file, which brings together the servers, the initial state, the faults and the tasks."""

from functools import cached_property
from typing import Literal, Self

from pydantic import ConfigDict, Field

from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.state import State, join_texts
from aw_bridge.engine.world.task import Kinded, Task
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, digest

WORLD_VERSION = 1
IGNORED_KEYS = r"^(x-|\$schema$)"
"""Matches the top-level keys of a world file that are only there for YAML anchors and for editors."""
MODEL_KEYS = ("model", "judge", "user_model")
"""The top-level keys of a world file that choose models."""


def _also_allow_task_files(schema: JSON) -> None:
    schema["anyOf"] = [
        {"type": schema.pop("type"), "items": {"anyOf": [schema.pop("items"), {"type": "string"}]}},
        {"type": "string"},
    ]


class World(Section):
    """A simulated environment: its servers, its initial state, its faults and its tasks."""

    model_config = ConfigDict(json_schema_extra={"patternProperties": {IGNORED_KEYS: {}}})

    version: Literal[1] = 1
    """The version of the world file format."""
    model: ModelSettings = ModelSettings()
    """The world model. Flags and the environment override it."""
    judge: ModelSettings = ModelSettings()
    """The model that scores `judge` checks. It must be named if the world has such a check."""
    user_model: ModelSettings = ModelSettings()
    """The model that plays a task's user. It must be named if a user has a `goal`."""
    servers: dict[str, Server] = Field(min_length=1)
    """The servers, by the names under which the agent knows them."""
    left_out: dict[str, list[str]] = {}
    """The fingerprints of servers that `clone --keep` left out, by the name that `run --keep` then takes."""
    state: State = State()
    """What is true at the start."""
    instructions: str = ""
    """Instructions that tell the world model how to behave."""
    exact: bool = True
    """Set it to false to send every call to the model, even where the known state determines the answer."""
    templates: dict[str, str] = {}
    """By domain, the path of a file that replaces the domain's own system prompt."""
    faults: list[Kinded] = []
    """What may go wrong, each with its `kind`."""
    tasks: list[Task] = Field(default=[], json_schema_extra=_also_allow_task_files)
    """The tasks. The path of a file of tasks may be given in place of the list, or of an item in it."""
    made_by: str | None = None
    """For a generated world, the model that designed it, or else `aw-bridge`."""
    learnt_from: list[str] | None = None
    """The real episodes that examples and state were taken from. `fidelity` never scores them."""

    @cached_property
    def stored(self) -> str:
        """The world as the JSON that is stored with an episode.

        Model settings are left out, since they say who answers and not what is true.
        """
        return self.model_dump_json(exclude=set(MODEL_KEYS), exclude_none=True)

    @cached_property
    def hash(self) -> str:
        return digest(self.stored)

    def task(self, task_id: str) -> Task:
        if task_id not in self._tasks_by_id:
            raise InputError(f"The world has no task {task_id!r}. {suggest(task_id, self._tasks_by_id)}")
        return self._tasks_by_id[task_id]

    @cached_property
    def _tasks_by_id(self) -> dict[str, Task]:
        return {task.id: task for task in reversed(self.tasks)}

    def server(self, name: str) -> Server:
        if name not in self.servers:
            raise InputError(f"The world has no server {name!r}. {suggest(name, self.servers)}")
        return self.servers[name]

    def listed_tools(self) -> dict[str, list[JSON]]:
        """Return each server's tools, as `tools/list` gives them."""
        return {name: [tool.as_listed() for tool in server.tools] for name, server in self.servers.items()}

    def owner(self, tool: str, server: str | None = None) -> str:
        """Return the name of the one server that has this tool, looking only at `server` if that is given.

        Raises InputError if there is none, or more than one.
        """
        servers = self.servers if server is None else {server: self.server(server)}
        owners = [name for name, candidate in servers.items() if tool in candidate.tools_by_name]
        if len(owners) > 1:
            raise InputError(f"Several servers have the tool {tool!r}. Name one with `server`: {', '.join(owners)}.")
        if not owners:
            names = {name for candidate in servers.values() for name in candidate.tools_by_name}
            raise InputError(f"There is no tool {tool!r}. {suggest(tool, names)}")
        return owners[0]

    def for_task(self, task_id: str | None) -> Self:
        """Apply the task with this id as `with_task` does. With no id, return the world itself."""
        return self.with_task(self.task(task_id)) if task_id else self

    def with_task(self, task: Task) -> Self:
        """Return the world with a task's state, screens, instructions and faults added."""
        changed: JSON = {
            "servers": {name: _server_for_task(name, server, task) for name, server in self.servers.items()},
            "state": self.state.extended(task.state),
            "instructions": join_texts(self.instructions, task.instructions),
            "faults": self.faults + task.faults,
        }
        return self.with_keys(changed)

    def with_keys(self, keys: JSON) -> Self:
        """Return an unvalidated copy with these keys replaced. `model_copy` would keep the cached hash."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | keys)


def _server_for_task(name: str, server: Server, task: Task) -> Server:
    if server.reads and task.has_own_start:
        task_reads = [read.model_copy(update={"task": None}) for read in server.reads if read.task == task.id]
        server = server.with_keys({"reads": task_reads})
    return server.model_copy(update={"screen": task.screens[name]}) if name in task.screens else server
