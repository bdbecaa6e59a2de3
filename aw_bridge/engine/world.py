"""What a world is: which servers exist, what is true at the start, what may go wrong and which tasks to solve."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from aw_bridge.engine.errors import InputError, suggest
from aw_bridge.engine.listed import Prompt, Resource, ResourceTemplate, Tool
from aw_bridge.engine.model_settings import ModelSettings
from aw_bridge.engine.refusals import checked_template
from aw_bridge.engine.section import Section
from aw_bridge.engine.state.paths import resolve
from aw_bridge.engine.values import JSON, digest, to_json

WORLD_VERSION = 1
_TEXT = {"type": "string"}


class Example(Section):
    """A call and its answer, which shows the world model a tool's format. It is not part of the episode's history."""

    tool: str
    """The tool that was called."""
    arguments: JSON = {}
    """What it was called with."""
    observation: Any
    """Text, or a value to be shown as JSON."""
    error: bool = False
    """Whether the call failed."""
    structured: Any = None
    """The result's structured content, where that is not just the observation as JSON."""
    given: list[str] | None = None
    """For a real server's answer: what was known that bore on the call. `clone --from-episodes` writes it."""

    @property
    def text(self) -> str:
        return self.observation if isinstance(self.observation, str) else to_json(self.observation)


_Template = Annotated[str, AfterValidator(checked_template)]


class Refusals(Section):
    """How the real server words a call that it refuses. Fields such as {tool} and {argument} are filled in."""

    missing: _Template | None = None
    """For a required argument that was left out."""
    wrong_type: _Template | None = None
    """For an argument of another type than its schema's."""
    not_allowed: _Template | None = None
    """For a value that is not in the argument's `enum`."""
    unknown_tool: _Template | None = None
    """For a tool that the server does not have."""


def _or_file(schema: JSON) -> None:
    listed = {key: schema.pop(key) for key in ("type", "items")}
    schema["anyOf"] = [listed, {"type": "string"}, {"type": "object"}]


_OR_FILE = Field(json_schema_extra=_or_file)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"a path in the simulated tree starts with a slash, such as /app, and {path!r} does not")
    return resolve("/", path)


AbsolutePath = Annotated[str, AfterValidator(_absolute)]


class Server(Section):
    domain: str = "mcp"
    """The plugin that simulates this server."""
    tools: Annotated[list[Tool], _OR_FILE] = []
    """A list of tools, a tools/list result, or the path of a file that holds either. By default, the domain's."""
    resources: Annotated[list[Resource], _OR_FILE] = []
    """Like `tools`, for resources/list."""
    resource_templates: Annotated[list[ResourceTemplate], _OR_FILE] = []
    """Like `tools`, for resources/templates/list."""
    prompts: Annotated[list[Prompt], _OR_FILE] = []
    """Like `tools`, for prompts/list."""
    instructions: str | None = None
    """What the server tells its clients about itself."""
    info: JSON = {}
    """The server's own name, title and version, as it reports them."""
    roots: list[AbsolutePath] = []
    """The folders of the simulated tree that the server works in. Relative paths start at the first."""
    empty: bool = False
    """Whether the roots start with nothing in them, if `state` lists nothing there. Otherwise the model fills them."""
    screen: str | None = None
    """What a browser, a phone, a desktop or a terminal shows at the start."""
    options: JSON = {}
    """Settings of the server's domain."""
    examples: list[Example] = []
    """Calls that show the model a tool's real format."""
    refusals: Refusals | None = None
    """The real server's wording for bad arguments."""
    lenient: bool | None = None
    """Whether it takes an argument's JSON as text, such as "2" for 2, as servers on the Python SDK do."""
    unchecked: list[str] = []
    """Tools whose schemas are not valid JSON Schema. They are listed as they are, and not validated against."""
    fingerprints: list[str] = []
    """How `run` knows the real server when an agent opens it. `clone` writes them, and they hold no secret."""

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    def with_keys(self, keys: JSON) -> "Server":
        """A checked copy. `model_copy` would keep the cached tools."""
        return Server.model_validate({name: getattr(self, name) for name in self.model_fields_set} | keys)


class Folder(Section):
    """A real folder, of which the world takes a snapshot each time that it is loaded."""

    path: str
    """Relative to the world file."""
    exclude: list[str] = []
    """More to leave out, written as in .gitignore."""
    max_files: int = Field(default=5_000, ge=1)
    """More files are an error."""
    max_bytes: int = Field(default=20_000_000, ge=1)
    """More text is an error."""
    max_file_bytes: int = Field(default=1_000_000, ge=1)
    """A larger file is listed, and its content is left to the model."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


def _or_path(schema: JSON) -> None:
    schema["additionalProperties"] = {"anyOf": [schema["additionalProperties"], {"type": "string"}]}


class State(Section):
    notes: str = ""
    """Facts and rules, in plain words."""
    files: dict[str, Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]] = {}
    """File contents by path. A path that ends with a slash is a folder."""
    folders: dict[AbsolutePath, Folder] = Field(default={}, json_schema_extra=_or_path)
    """By a path in the simulated tree, the real folder whose files it starts with."""
    binary: dict[str, Annotated[int, Field(ge=0)]] = {}
    """The sizes of files that are not text, by path."""
    unknown: list[str] = []
    """Files, or folders with a slash at the end, whose content is left to the model."""
    records: JSON = {}
    """Any data, by the name of its collection."""

    def extended(self, other: "State") -> "State":
        hidden = {*other.unknown, *other.binary}
        return State(
            notes=_paragraphs(self.notes, other.notes),
            files={path: text for path, text in self.files.items() if path not in hidden} | other.files,
            binary={path: size for path, size in self.binary.items() if path not in hidden} | other.binary,
            unknown=[*(path for path in self.unknown if path not in other.files), *other.unknown],
            records=self.records | other.records,
        )


class Kinded(BaseModel):
    """A fault or a check. The plugin that provides its kind knows the other keys."""

    model_config = ConfigDict(extra="allow", frozen=True)

    kind: str
    """Which fault or check it is."""


class SolvingCall(Section):
    server: str
    """The server that has the tool."""
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """What to call it with."""


class Solution(Section):
    calls: list[SolvingCall]
    """In their order."""
    answer: str = ""
    """The final answer that went with them."""


class Task(Section):
    id: str = Field(min_length=1)
    """What `--task` takes."""
    prompt: str | None = None
    """What the agent is asked. It is optional, for agents that bring their own."""
    state: State = State()
    """Added to the world's state. A file or a collection of the same name replaces the world's."""
    screens: dict[str, str] = {}
    """By server, the screen that this task starts on."""
    instructions: str = ""
    """Added to the world's."""
    faults: list[Kinded] = []
    """Added to the world's."""
    checks: list[Kinded] = []
    """What the episode is scored by, each with its `kind`."""
    split: Literal["train", "test"] | None = None
    """What `--split` chooses by. `train agent` holds the test tasks out."""
    made_by: str | None = None
    """For a generated task: the model that wrote it or its wording, or else `aw-bridge`."""
    solution: Solution | None = None
    """Calls that passed its checks when it was generated. No agent or model is shown them."""


def _or_task_files(schema: JSON) -> None:
    schema["anyOf"] = [{"type": schema.pop("type"), "items": {"anyOf": [schema.pop("items"), _TEXT]}}, _TEXT]


class World(Section):
    version: Literal[1] = 1
    """Of this format."""
    model: ModelSettings = ModelSettings()
    """The world model. Flags and the environment override it."""
    judge: ModelSettings = ModelSettings()
    """The model that scores `judge` checks. By default, the world model."""
    servers: dict[str, Server] = Field(min_length=1)
    """By the name that the agent knows each by."""
    left_out: dict[str, list[str]] = {}
    """The fingerprints of servers that `clone --keep` left out, by the name that `run --keep` then takes."""
    state: State = State()
    """What is true at the start."""
    instructions: str = ""
    """The simulation instruction: how the world model should behave."""
    exact: bool = True
    """False sends every call to the model, also where known state settles the answer."""
    templates: dict[str, str] = {}
    """By domain, the path of a file that replaces the domain's own system prompt."""
    faults: list[Kinded] = []
    """What may go wrong, each with its `kind`."""
    tasks: list[Task] = Field(default=[], json_schema_extra=_or_task_files)
    """The path of a file of tasks may stand for the list, or for an item of it."""
    made_by: str | None = None
    """For a generated world: the model that designed it, or else `aw-bridge`."""
    learnt_from: list[str] | None = None
    """The real episodes that examples and state were taken from. `fidelity` never scores them."""

    @cached_property
    def stored(self) -> str:
        """The form that an episode keeps. Models are left out: they say who answers, not what is true."""
        return self.model_dump_json(exclude={"model", "judge"}, exclude_none=True)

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
        return {name: [tool.as_listed() for tool in server.tools] for name, server in self.servers.items()}

    def owner(self, tool: str, server: str | None = None) -> str:
        """The one server that has this tool, of all or of the one that is named."""
        servers = self.servers if server is None else {server: self.server(server)}
        owners = [name for name, candidate in servers.items() if tool in candidate.tools_by_name]
        if len(owners) > 1:
            raise InputError(f"Several servers have the tool {tool!r}. Name one with `server`: {', '.join(owners)}.")
        if not owners:
            names = {name for candidate in servers.values() for name in candidate.tools_by_name}
            raise InputError(f"There is no tool {tool!r}. {suggest(tool, names)}")
        return owners[0]

    def for_task(self, task_id: str | None) -> Self:
        return self.with_task(self.task(task_id)) if task_id else self

    def with_task(self, task: Task) -> Self:
        """The world as the task sees it."""
        changed: JSON = {
            "servers": {
                name: server.model_copy(update={"screen": task.screens[name]}) if name in task.screens else server
                for name, server in self.servers.items()
            },
            "state": self.state.extended(task.state),
            "instructions": _paragraphs(self.instructions, task.instructions),
            "faults": self.faults + task.faults,
        }
        return self.with_keys(changed)

    def with_keys(self, keys: JSON) -> Self:
        """An unchecked copy. `model_copy` would keep the cached hash."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | keys)


def _paragraphs(*texts: str) -> str:
    return "\n".join(text.rstrip("\n") for text in texts if text)
