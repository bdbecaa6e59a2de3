"""The first stage of a step, which checks that the real server would accept the call."""

import json
from typing import Any

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE, error_result
from aw_bridge.engine.world.argument_errors import Refusal, refusal_for_arguments
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Annotations, Resource, ResourceTemplate, Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.util.limits import MAX_ARGUMENT_CHARS
from aw_bridge.util.values import JSON, clean, clean_text, shorten, to_json


class InvalidCallError(Exception):
    """The agent's own input is at fault. The message is what the agent is told."""

    def __init__(self, message: str, refusal: Refusal | None = None) -> None:
        super().__init__(message)
        self.refusal = refusal

    def result(self, domain: Domain, server: Server) -> JSON:
        """Return the error result for the agent, in the real server's wording if the world has it."""
        if self.refusal and server.refusals and (template := getattr(server.refusals, self.refusal.kind)):
            return error_result(clean_text(self.refusal.worded(template)))
        result: JSON = clean(domain.error(str(self), server))
        return result


def validate_call(domain: Domain, server_name: str, server: Server, name: str, arguments: Any) -> Call:
    """Check a call to the tool `name` as its server would. Raises InvalidCallError."""
    arguments = _clean_arguments(arguments)
    tool = server.checked(server.tools_by_name.get(name) or _resource_or_prompt_tool(server, name, arguments))
    arguments = domain.accept(tool, arguments)
    if server.lenient:
        arguments = leniently(tool, arguments)
    if problem := tool.input_validator.problem(arguments):
        flaw = tool.input_validator.flaw(arguments)
        refusal = refusal_for_arguments(name, tool.input_schema, arguments, *flaw) if flaw else None
        raise InvalidCallError(f"Input validation error: {problem}", refusal)
    return Call(server_name, tool, arguments)


def leniently(tool: Tool, arguments: JSON) -> JSON:
    """Parse as JSON each text argument that the schema rejects. Keep the changes only if they make the call valid."""
    changed = dict(arguments)
    while (flaw := tool.input_validator.flaw(changed)) is not None:
        name = flaw[1][0] if len(flaw[1]) == 1 else None
        if not isinstance(name, str) or not isinstance(changed[name], str):
            return arguments
        try:
            changed[name] = clean(json.loads(changed[name]))
        except (ValueError, RecursionError):
            return arguments
    return changed


def recordable(arguments: Any) -> Any:
    """Return refused arguments in a form that the log can hold."""
    try:
        return _clean_arguments(arguments)
    except InvalidCallError:
        return {}


def find_resource(server: Server, uri: str) -> Resource | ResourceTemplate | None:
    """Return the resource with this URI, or else the template that matches it best, or None."""
    for resource in server.resources:
        if resource.uri == uri:
            return resource
    # Servers differ in how strictly they match a template, so all that is asked here is its fixed start.
    matching = [t for t in server.resource_templates if uri.startswith(t.uri_template.partition("{")[0])]
    return max(matching, key=lambda template: template.uri_template.find("{"), default=None)


def _clean_arguments(arguments: Any) -> JSON:
    if not isinstance(arguments, dict):
        given = (
            f", and this is no JSON object: {shorten(clean_text(arguments), 500)}" if isinstance(arguments, str) else ""
        )
        raise InvalidCallError(f"Input validation error: the arguments must be an object{given}")
    try:
        plain: JSON = clean(arguments)
        size = len(to_json(plain))
    except ValueError as error:
        raise InvalidCallError(f"Input validation error: {error}") from None
    if size > MAX_ARGUMENT_CHARS:
        raise InvalidCallError(
            f"Input validation error: the arguments are too large ({size:,} characters; "
            f"the limit is {MAX_ARGUMENT_CHARS:,})"
        )
    return plain


def _resource_or_prompt_tool(server: Server, name: str, arguments: JSON) -> Tool:
    """Build a tool that represents reading one resource or getting one prompt. Raises InvalidCallError."""
    if name == READ_RESOURCE and (server.resources or server.resource_templates):
        uri = str(arguments.get("uri"))
        if (resource := find_resource(server, uri)) is None:
            raise InvalidCallError(f"Resource not found: {shorten(uri, 300)}")
        description = f"Returns the text of the resource {resource.name!r}. {resource.description or ''}"
    elif name == GET_PROMPT and server.prompts:
        wanted = str(arguments.get("name"))
        if (prompt := next((prompt for prompt in server.prompts if prompt.name == wanted), None)) is None:
            raise InvalidCallError(f"Unknown prompt: {shorten(wanted, 100)}")
        given = arguments.get("arguments")
        for argument in prompt.arguments or ():
            if argument.required and not (isinstance(given, dict) and argument.name in given):
                raise InvalidCallError(f"Missing required argument: {argument.name}")
        description = f"Returns the filled-in text of the prompt template {wanted!r}. {prompt.description or ''}"
    else:
        short_name = shorten(name, 100)
        raise InvalidCallError(f"Unknown tool: {short_name}", Refusal("unknown_tool", {"tool": short_name}))
    annotations = Annotations.model_validate({"readOnlyHint": True})
    return Tool(name=name, description=description.strip(), annotations=annotations)
