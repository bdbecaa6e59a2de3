"""The sections of a world file: its servers, its initial state, its faults and its tasks."""

import base64
import re
from functools import cached_property
from itertools import filterfalse
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from aw_bridge.engine.sql.database import Database
from aw_bridge.engine.sql.seed import image_of_script
from aw_bridge.engine.world.argument_errors import checked_template
from aw_bridge.engine.world.clock import time_at
from aw_bridge.engine.world.mcp_schema import Prompt, Resource, ResourceTemplate, Tool
from aw_bridge.engine.world.program_outline import Outline, outline_of, python_name, without_learnt_decorators
from aw_bridge.engine.world.table import Table
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.paths import resolve
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, as_mapping, digest, sorted_json, to_json

WORLD_VERSION = 1
IGNORED_KEYS = r"^(x-|\$schema$)"
"""Matches the top-level keys of a world file that are only there for YAML anchors and for editors."""
_TEXT = {"type": "string"}


class Example(Section):
    """A call and its answer, which shows the world model a tool's format. It is not part of the episode's history."""

    tool: str
    """The tool that was called."""
    arguments: JSON = {}
    """The arguments that it was called with."""
    observation: Any
    """The result, as text or as a value to be shown as JSON. A list of MCP content blocks is used as those blocks."""
    split: bool | None = None
    """Whether the server sends each item of this list as a text block of its own."""
    error: bool = False
    """Whether the call failed."""
    structured: Any = None
    """The result's structured content. Omit it if the tool has an outputSchema and it equals the observation."""
    given: list[str] | None = None
    """For a real server's answer, the known facts that were relevant to the call. `clone --from-episodes` writes it."""

    @property
    def text(self) -> str:
        """The observation as text."""
        return self.observation if isinstance(self.observation, str) else to_json(self.observation)


_Template = Annotated[str, AfterValidator(checked_template)]


class Refusals(Section):
    """The real server's messages for calls that it refuses. Fields such as {tool} and {argument} are filled in."""

    missing: _Template | None = None
    """The message for a required argument that was left out."""
    wrong_type: _Template | None = None
    """The message for an argument of the wrong type."""
    not_allowed: _Template | None = None
    """The message for a value that is not in the argument's `enum`."""
    unknown_tool: _Template | None = None
    """The message for a tool that the server does not have."""


class Program(Section):
    """Python code that answers a server's tools. A world file gives its path, and an episode keeps its text."""

    source: str
    """The program's source code."""
    file: str = "program"
    """The file name that error messages show."""

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.source)

    @cached_property
    def runnable(self) -> str:
        """The source as the sandbox runs it."""
        return without_learnt_decorators(self.source)

    def changes_of(self, tool: str) -> set[str] | None:
        """Return the tables that a tool's function may change, or None if reading its code can't tell."""
        return self.outline.changes.get(python_name(tool))

    def answers(self, tool: str) -> bool:
        """Whether the program has a function for this tool."""
        return python_name(tool) in self.outline.functions


class RecordedRead(Section):
    """What a real server answered to a read, before anything had been written."""

    tool: str
    """The tool that was called."""
    arguments: JSON = {}
    """The arguments that it was called with."""
    result: JSON
    """The whole MCP result."""
    task: str | None = None
    """The task that the read applies to. By default, it applies to tasks that add no state and no instructions."""
    state: str | None = None
    """A digest of the state that the read was learnt with. Once the state is edited, the read is no longer used."""


class Sql(Section):
    """A SQLite database. A world file gives the path of a script or a database file, and an episode keeps a copy."""

    script: str = ""
    """SQL that fills an empty database."""
    image: str = ""
    """The bytes of a database file in base64, as an alternative to `script`."""
    file: str = "sql"
    """The file name that error messages show."""

    @cached_property
    def foreign_keys(self) -> bool:
        """Whether the script turns foreign keys on. SQLite keeps that setting in the connection, not the database."""
        found = re.findall(r"""(?im)(?:^|;)[ \t]*PRAGMA\s+foreign_keys\s*[=(]\s*['"]?(\w+)""", self.script)
        return bool(found) and found[-1].lower() in ("on", "1", "true", "yes")

    @cached_property
    def _databases(self) -> dict[object, Database]:
        return {}

    def database(self, notes: str) -> Database:
        """Build the initial database. `notes` give the date that the script sees. Raises InputError if it fails."""
        if (start := time_at(0, notes)) not in self._databases:
            image = base64.b64decode(self.image) or image_of_script(self.script, self.file, start)
            self._databases[start] = Database(image)
        return self._databases[start]


def _omitted_if_empty(default: Any, **more: Any) -> Any:
    """Declare a field that is not stored while it is empty, so that a world that doesn't use it keeps its hash."""
    return Field(default=default, exclude_if=lambda value: not value, **more)


def _also_allow_text(schema: JSON) -> None:
    choices = schema.get("anyOf") or [{key: schema.pop(key) for key in ("type", "items") if key in schema}]
    schema["anyOf"] = [_TEXT, *choices]


def _also_allow_file_or_result(schema: JSON) -> None:
    listed = {key: schema.pop(key) for key in ("type", "items")}
    schema["anyOf"] = [listed, {"type": "string"}, {"type": "object"}]


_OR_FILE = Field(json_schema_extra=_also_allow_file_or_result)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"a path in the simulated tree starts with a slash, such as /app, and {path!r} does not")
    return resolve("/", path)


AbsolutePath = Annotated[str, AfterValidator(_absolute)]


class Server(Section):
    """One simulated MCP server."""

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
    """The server's own name, title, version, description, website and icons, as it reports them."""
    capabilities: list[Literal["logging", "completions"]] = _omitted_if_empty([])
    """What the real server offers besides its lists. The twin accepts a log level, and suggests no completions."""
    roots: list[AbsolutePath] = []
    """The folders of the simulated tree that the server works in. Relative paths start at the first."""
    empty: bool = False
    """Whether the roots start empty if `state` lists nothing in them. Otherwise the model invents their contents."""
    screen: str | None = None
    """What a browser, a phone, a desktop or a terminal shows at the start."""
    options: JSON = {}
    """Settings of the server's domain."""
    program: Program | None = Field(default=None, json_schema_extra=_also_allow_text)
    """The path of a Python file, whose functions answer the tools that they are named after."""
    changes: dict[str, list[str]] = _omitted_if_empty({})
    """By tool, the tables that a call may change when the model answers it. In others, only the rows that it names."""
    reads: list[RecordedRead] = _omitted_if_empty([], json_schema_extra=_also_allow_text)
    """Recorded reads, or the path of a file of them. An identical call gets the recorded result.

    `clone --from-episodes` writes them.
    """
    examples: list[Example] = []
    """Calls that show the model a tool's real format."""
    refusals: Refusals | None = None
    """The real server's wording for bad arguments."""
    lenient: bool | None = None
    """Whether the server accepts an argument's JSON as text, such as "2" for 2, as servers on the Python SDK do."""
    null_arguments: dict[str, list[str]] = _omitted_if_empty({})
    """By tool, the arguments that may be null although the schema says otherwise, such as `limit` or `tags.*.name`."""
    null_results: dict[str, list[str]] = _omitted_if_empty({})
    """Like `null_arguments`, for the fields of a tool's structured content."""
    unchecked: list[str] = []
    """Tools whose schemas are not valid JSON Schema. They are listed as they are, and not validated against."""
    fingerprints: list[str] = []
    """Digests by which `run` recognises the real server. `clone` writes them, and they hold no secret."""

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    def checked(self, tool: Tool) -> Tool:
        """Return a tool with the schemas that the real server enforces, which may be looser than those it lists."""
        if tool.name in self.unchecked:
            tool = tool.without_broken_schemas
        arguments, results = self.null_arguments.get(tool.name, ()), self.null_results.get(tool.name, ())
        return tool.with_nulls(tuple(arguments), tuple(results)) if arguments or results else tool

    @cached_property
    def tools_as_text(self) -> str:
        """The tools' names, descriptions and argument names as one text, to search for what the server deals with."""
        words = [[t.name, t.description or "", *as_mapping(t.input_schema.get("properties"))] for t in self.tools]
        return to_json(words)

    def recorded(self, tool: str, arguments: JSON) -> JSON | None:
        """Return the real server's recorded result for exactly this read in the initial state, or None."""
        return self._reads.get((tool, sorted_json(arguments))) if self.reads else None

    @cached_property
    def _reads(self) -> dict[tuple[str, str], JSON]:
        return {(read.tool, sorted_json(read.arguments)): read.result for read in self.reads if read.task is None}

    def with_keys(self, keys: JSON) -> "Server":
        """Return a validated copy with these keys replaced. `model_copy` would keep the cached tools."""
        return Server.model_validate({name: getattr(self, name) for name in self.model_fields_set} | keys)


class Folder(Section):
    """A real folder, of which the world takes a snapshot each time that it is loaded."""

    path: str
    """The folder's path, relative to the world file."""
    exclude: list[str] = []
    """More files to leave out, as .gitignore patterns."""
    max_files: int = Field(default=5_000, ge=1)
    """The most files that the snapshot may have. Exceeding it is an error."""
    max_bytes: int = Field(default=20_000_000, ge=1)
    """The most bytes of text that the snapshot may have. Exceeding it is an error."""
    max_file_bytes: int = Field(default=1_000_000, ge=1)
    """A file that is larger than this is listed, but its content is left to the model."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


def _also_allow_path_values(schema: JSON) -> None:
    schema["additionalProperties"] = {"anyOf": [schema["additionalProperties"], {"type": "string"}]}


class State(Section):
    """What is true at the start of an episode."""

    notes: str = ""
    """Facts and rules, in plain words."""
    files: dict[str, Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]] = {}
    """File contents by path. A path that ends with a slash is a folder."""
    folders: dict[AbsolutePath, Folder] = Field(default={}, json_schema_extra=_also_allow_path_values)
    """The real folders to copy files from, by their path in the simulated tree."""
    binary: dict[str, Annotated[int, Field(ge=0)]] = {}
    """The sizes of files that are not text, by path."""
    unknown: list[str] = []
    """Files, or folders with a slash at the end, whose content is left to the model."""
    records: JSON = Field(default={}, json_schema_extra=_also_allow_text)
    """Tables and any other data, by name. A file's path may be given in place of all of them, or of one table."""
    keys: dict[str, str] = _omitted_if_empty({})
    """By table, the field that identifies a row of a list. It is `id` for the tables that are not named here."""
    partial: list[str] = _omitted_if_empty([])
    """The tables of which only some rows are known. The model invents the others as they are needed."""
    sql: Sql | None = Field(default=None, json_schema_extra=_also_allow_text)
    """The path of a SQL script or a SQLite file. Each episode works on its own copy."""

    @cached_property
    def _indexed(self) -> dict[tuple[str, int, str | None], Table]:
        """A cache of tables, shared with the states that extend this one so that a table is indexed only once."""
        return {}

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {name: self.table(name) for name in self.records}

    def table(self, name: str) -> Table:
        collection, key = self.records[name], self.keys.get(name)
        if (cache_key := (name, id(collection), key)) not in self._indexed:
            self._indexed[cache_key] = Table(name, collection, key)
        return self._indexed[cache_key]

    @property
    def database(self) -> Database | None:
        return self.sql.database(self.notes) if self.sql else None

    @cached_property
    def digest(self) -> str:
        """A short hash of the state, which tells whether a recorded read was learnt with it."""
        return digest(self.model_dump_json(exclude_defaults=True, exclude={"sql": {"file"}}))[:16]

    def extended(self, other: "State") -> "State":
        """Return this state with `other` added. Where both have a file or a table, the one in `other` wins."""
        files, binary = dict(self.files), dict(self.binary)
        for path in (*other.unknown, *other.binary):
            files.pop(path, None)
            binary.pop(path, None)
        # Both are valid already. Checking a large state again for each task would make loading quadratic.
        merged = State.model_construct(
            notes=_join_texts(self.notes, other.notes),
            files=files | other.files,
            binary=binary | other.binary,
            unknown=[*filterfalse(other.files.__contains__, self.unknown), *other.unknown],
            records=self.records | other.records,
            keys=self.keys | other.keys,
            partial=list(dict.fromkeys([*self.partial, *other.partial])),
            sql=other.sql or self.sql,
        )
        vars(merged)["_indexed"] = self._indexed
        return merged


class Kinded(BaseModel):
    """A fault or a check. The plugin that provides its kind defines its other keys."""

    model_config = ConfigDict(extra="allow", frozen=True)

    kind: str
    """Which fault or check it is."""


class SolvingCall(Section):
    """One call of a task's solution."""

    server: str
    """The server that has the tool."""
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """The arguments to call it with."""


class Solution(Section):
    """A sequence of calls that solves a task."""

    calls: list[SolvingCall]
    """The calls, in order."""
    answer: str = ""
    """The final answer that went with them."""


class Task(Section):
    """A prompt for the agent, with the checks that score it."""

    id: str = Field(min_length=1)
    """The task's name, as given to `--task`."""
    prompt: str | None = None
    """What the agent is asked. It is optional, for agents that bring their own."""
    state: State = State()
    """State to add to the world's. A file or a collection of the same name replaces the world's."""
    screens: dict[str, str] = {}
    """By server, the screen that this task starts on."""
    instructions: str = ""
    """Instructions to add to the world's."""
    faults: list[Kinded] = []
    """Faults to add to the world's."""
    checks: list[Kinded] = []
    """The checks that score the episode, each with its `kind`."""
    split: Literal["train", "test"] | None = None
    """The split that the task is in, which `--split` selects by. `train agent` holds the test tasks out."""
    made_by: str | None = None
    """For a generated task, the model that wrote or worded it, or else `aw-bridge`."""
    solution: Solution | None = None
    """Calls that passed the task's checks when it was generated. No agent or model is shown them."""

    @property
    def has_own_start(self) -> bool:
        """Whether the task adds state or instructions, so that its episodes may start differently from the world's."""
        return bool(self.instructions or any(value for _, value in self.state))


def _also_allow_task_files(schema: JSON) -> None:
    schema["anyOf"] = [{"type": schema.pop("type"), "items": {"anyOf": [schema.pop("items"), _TEXT]}}, _TEXT]


class World(Section):
    """A simulated environment: its servers, its initial state, its faults and its tasks."""

    model_config = ConfigDict(json_schema_extra={"patternProperties": {IGNORED_KEYS: {}}})

    version: Literal[1] = 1
    """The version of the world file format."""
    model: ModelSettings = ModelSettings()
    """The world model. Flags and the environment override it."""
    judge: ModelSettings = ModelSettings()
    """The model that scores `judge` checks. It must be named if the world has such a check."""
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
            "instructions": _join_texts(self.instructions, task.instructions),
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


def _join_texts(*texts: str) -> str:
    return "\n".join(text.rstrip("\n") for text in texts if text)
