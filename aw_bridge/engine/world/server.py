"""The section of a world file that describes one server: its tools, its examples and its program."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from aw_bridge.engine.world.argument_errors import checked_template
from aw_bridge.engine.world.fields import AbsolutePath, also_allow_text, omitted_if_empty
from aw_bridge.engine.world.mcp_schema import Prompt, Resource, ResourceTemplate, Tool
from aw_bridge.engine.world.program_outline import Outline, outline_of, python_name, without_learnt_decorators
from aw_bridge.util.errors import InputError
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, as_mapping, sorted_json, to_json

FUNCTIONS = "tools"
"""The name of the server that holds an agent's function tools."""


class AgentEndedError(InputError):
    """A real function tool can't be called, since it lives in the process of an agent that has ended."""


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


def _also_allow_file_or_result(schema: JSON) -> None:
    listed = {key: schema.pop(key) for key in ("type", "items")}
    schema["anyOf"] = [listed, {"type": "string"}, {"type": "object"}]


_OR_FILE = Field(json_schema_extra=_also_allow_file_or_result)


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
    capabilities: list[Literal["logging", "completions"]] = omitted_if_empty([])
    """What the real server offers besides its lists. The twin accepts a log level, and suggests no completions."""
    roots: list[AbsolutePath] = []
    """The folders of the simulated tree that the server works in. Relative paths start at the first."""
    empty: bool = False
    """Whether the roots start empty if `state` lists nothing in them. Otherwise the model invents their contents."""
    screen: str | None = None
    """What a browser, a phone, a desktop or a terminal shows at the start."""
    options: JSON = {}
    """Settings of the server's domain."""
    program: Program | None = Field(default=None, json_schema_extra=also_allow_text)
    """The path of a Python file, whose functions answer the tools that they are named after."""
    changes: dict[str, list[str]] = omitted_if_empty({})
    """By tool, the tables that a call may change when the model answers it. In others, only the rows that it names."""
    reads: list[RecordedRead] = omitted_if_empty([], json_schema_extra=also_allow_text)
    """Recorded reads, or the path of a file of them. An identical call gets the recorded result.

    `clone --from-episodes` writes them.
    """
    examples: list[Example] = []
    """Calls that show the model a tool's real format."""
    refusals: Refusals | None = None
    """The real server's wording for bad arguments."""
    lenient: bool | None = None
    """Whether the server accepts an argument's JSON as text, such as "2" for 2, as servers on the Python SDK do."""
    null_arguments: dict[str, list[str]] = omitted_if_empty({})
    """By tool, the arguments that may be null although the schema says otherwise, such as `limit` or `tags.*.name`."""
    null_results: dict[str, list[str]] = omitted_if_empty({})
    """Like `null_arguments`, for the fields of a tool's structured content."""
    unchecked: list[str] = []
    """Tools whose schemas are not valid JSON Schema. They are listed as they are, and not validated against."""
    ignore_steering: list[str] = omitted_if_empty([])
    """Function tools to simulate although the agent then loses their `Command`, `interrupt` or handoff."""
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
