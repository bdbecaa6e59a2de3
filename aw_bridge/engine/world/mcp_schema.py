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
    """Something that a real server listed. Its fields pass through, unless one looks like a slip for a known one."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    name: str = Field(min_length=1)
    title: str | None = None
    description: str | None = None
    icons: list[JSON] | None = None

    @classmethod
    def _accepts_extra(cls, key: str, known: list[str]) -> bool:
        return key != "parameters" and not difflib.get_close_matches(key, known, cutoff=0.85)

    def as_listed(self) -> JSON:
        return self.model_dump(exclude_none=True)


class Annotations(BaseModel):
    model_config = ConfigDict(
        extra="allow", strict=True, frozen=True, alias_generator=to_camel, serialize_by_alias=True
    )

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Tool(Listed):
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
        """About what it takes to describe the tool in a prompt."""
        return len(to_json([self.name, self.description, self.shown_schemas]))

    @property
    def is_read_only(self) -> bool:
        return bool(self.annotations and self.annotations.read_only_hint)

    @cached_property
    def seems_to_read(self) -> bool:
        """By its `readOnlyHint`. Many servers give no hints, and then its name has to do."""
        if self.annotations and self.annotations.read_only_hint is not None:
            return self.is_read_only
        return only_reads(self.name, self.description or "")

    def schema_problems(self) -> dict[str, str]:
        """Why `inputSchema` or `outputSchema` can't be compiled, by key."""
        problems = {}
        for key, validator in (("inputSchema", "input_validator"), ("outputSchema", "output_validator")):
            try:
                getattr(self, validator)
            except ValueError as error:
                problems[key] = str(error)
        return problems

    @cached_property
    def without_broken_schemas(self) -> "Tool":
        """The tool with a schema that takes any object in place of each that can't be compiled."""
        return Tool.model_validate(self.as_listed() | {key: {"type": "object"} for key in self.schema_problems()})

    def with_nulls(self, arguments: tuple[str, ...], results: tuple[str, ...]) -> "Tool":
        """The tool with schemas that take null at these places of its arguments and of its result."""
        if (arguments, results) not in self._with_nulls:
            output = self.output_schema and nullable_at(self.output_schema, results)
            schemas = {"inputSchema": nullable_at(self.input_schema, arguments), "outputSchema": output}
            self._with_nulls[arguments, results] = Tool.model_validate(self.as_listed() | schemas)
        return self._with_nulls[arguments, results]

    @cached_property
    def _with_nulls(self) -> dict[object, "Tool"]:
        return {}


class Resource(Listed):
    uri: str
    mime_type: str | None = Field(default=None, alias="mimeType")


class ResourceTemplate(Listed):
    uri_template: str = Field(alias="uriTemplate")
    mime_type: str | None = Field(default=None, alias="mimeType")


class PromptArgument(Listed):
    required: bool | None = None


class Prompt(Listed):
    arguments: list[PromptArgument] | None = None
