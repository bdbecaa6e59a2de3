"""Tools, resources and prompts, as an MCP server lists them."""

import difflib
from functools import cached_property

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from aw_bridge.util.nullable import nullable_at
from aw_bridge.util.schemas import Schema, without_unused_definitions
from aw_bridge.util.section import Section
from aw_bridge.util.tool_names import only_reads
from aw_bridge.util.values import JSON, to_json


class Listed(Section):
    """An item that a real server listed. Unknown fields are kept, unless one looks like a typo for a known field."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    name: str = Field(min_length=1)
    title: str | None = None
    description: str | None = None
    icons: list[JSON] | None = None

    @classmethod
    def _accepts_extra(cls, key: str, known: list[str]) -> bool:
        return key != "parameters" and not difflib.get_close_matches(key, known, cutoff=0.85)

    def as_listed(self) -> JSON:
        """Return the item as it appears in an MCP list result."""
        return self.model_dump(exclude_none=True)


class Annotations(BaseModel):
    """A tool's MCP annotations, which are hints about its behaviour."""

    model_config = ConfigDict(
        extra="allow", strict=True, frozen=True, alias_generator=to_camel, serialize_by_alias=True
    )

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Tool(Listed):
    """A tool, as `tools/list` describes it."""

    input_schema: JSON = Field(default={"type": "object"}, alias="inputSchema")
    output_schema: JSON | None = Field(default=None, alias="outputSchema")
    annotations: Annotations | None = None

    @cached_property
    def input_validator(self) -> Schema:
        return Schema(self.input_schema)

    @cached_property
    def output_validator(self) -> Schema:
        # The TypeScript client checks formats such as date-time, so a result has to meet them.
        return Schema(self.output_schema or {}, formats=True)

    @cached_property
    def shown_schemas(self) -> tuple[JSON, JSON | None]:
        """The input and the output schema, as the world model is shown them."""
        output = self.output_schema and without_unused_definitions(self.output_schema)
        return without_unused_definitions(self.input_schema), output

    @cached_property
    def described_chars(self) -> int:
        """Roughly how many characters it takes to describe the tool in a prompt."""
        return len(to_json([self.name, self.description, self.shown_schemas]))

    @property
    def is_read_only(self) -> bool:
        """Whether the tool is annotated with `readOnlyHint: true`."""
        return bool(self.annotations and self.annotations.read_only_hint)

    @cached_property
    def seems_to_read(self) -> bool:
        """Whether the tool only reads, by its `readOnlyHint`. Many servers give no hints, and then its name decides."""
        if self.annotations and self.annotations.read_only_hint is not None:
            return self.is_read_only
        return only_reads(self.name, self.description or "")

    def schema_problems(self) -> dict[str, str]:
        """Return why `inputSchema` or `outputSchema` can't be compiled, under the key of each broken schema."""
        problems = {}
        for key, validator in (("inputSchema", "input_validator"), ("outputSchema", "output_validator")):
            try:
                getattr(self, validator)
            except ValueError as error:
                problems[key] = str(error)
        return problems

    @cached_property
    def without_broken_schemas(self) -> "Tool":
        """A copy of the tool in which each schema that can't be compiled accepts any object."""
        return Tool.model_validate(self.as_listed() | {key: {"type": "object"} for key in self.schema_problems()})

    def with_nulls(self, arguments: tuple[str, ...], results: tuple[str, ...]) -> "Tool":
        """Return a copy of the tool whose schemas accept null at these places in its arguments and its result."""
        if (arguments, results) not in self._nullable_copies:
            output = self.output_schema and nullable_at(self.output_schema, results)
            schemas = {"inputSchema": nullable_at(self.input_schema, arguments), "outputSchema": output}
            self._nullable_copies[arguments, results] = Tool.model_validate(self.as_listed() | schemas)
        return self._nullable_copies[arguments, results]

    @cached_property
    def _nullable_copies(self) -> dict[object, "Tool"]:
        return {}


class Resource(Listed):
    """A resource, as `resources/list` describes it."""

    uri: str
    mime_type: str | None = Field(default=None, alias="mimeType")


class ResourceTemplate(Listed):
    """A resource template, as `resources/templates/list` describes it."""

    uri_template: str = Field(alias="uriTemplate")
    mime_type: str | None = Field(default=None, alias="mimeType")


class PromptArgument(Listed):
    """An argument of a prompt."""

    required: bool | None = None


class Prompt(Listed):
    """A prompt, as `prompts/list` describes it."""

    arguments: list[PromptArgument] | None = None
