"""One simulated server as an MCP SDK server, whatever the transport."""

import logging
import re
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from aw_bridge.engine.domain.validation import find_resource
from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE, Step, error_result, result_text
from aw_bridge.engine.world.server import Server as WorldServer
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.values import JSON, clean_text, members

logger = logging.getLogger(__name__)
Context = ServerRequestContext[Any, Any]

PROGRESS_SECONDS = 1.0
_RESOURCE_NOT_FOUND = -32002
_TEXT_TYPE = re.compile(r"^text/|json|xml|yaml|javascript")


class CallHandler(Protocol):
    """Where a server's calls go: the engine's router, or a run."""

    world: World

    def world_of(self, name: str) -> World: ...

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step: ...


class Caller(NamedTuple):
    """The episode and the client that a request comes from."""

    episode: str
    connection: Hashable = None
    """Tells this client's request ids from another's, where the SDK can't cancel requests by itself."""


class SimulatedServer:
    """Serves one of a world's servers over MCP. `sdk` is the SDK's server, for a transport to run."""

    def __init__(self, handler: CallHandler, name: str, caller: Callable[[Context], Caller]) -> None:
        self._handler = handler
        self._name = name
        self._caller = caller
        self._running: dict[tuple[Caller, object], anyio.CancelScope] = {}
        spec = handler.world.server(name)
        has_resources = bool(spec.resources or spec.resource_templates)
        self.sdk: Server[Any] = Server(
            str(spec.info.get("name") or name),
            version=str(spec.info.get("version") or ""),
            title=spec.info.get("title"),
            description=spec.info.get("description"),
            website_url=spec.info.get("websiteUrl"),
            icons=_icons(spec.info.get("icons")),
            instructions=spec.instructions,
            get_tool_input_schema=lambda tool: None,  # or the SDK lists all tools on each call
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources if has_resources else None,
            on_list_resource_templates=self._list_resource_templates if has_resources else None,
            on_read_resource=self._read_resource if has_resources else None,
            on_list_prompts=self._list_prompts if spec.prompts else None,
            on_get_prompt=self._get_prompt if spec.prompts else None,
            on_completion=_complete if "completions" in spec.capabilities else None,
        )
        if "logging" in spec.capabilities:  # as an argument it warns, since the latest revision has dropped logging
            self.sdk.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _set_level)

    def cancel(self, caller: Caller, request_id: object) -> None:
        """Cancel a caller's request, if it is still running."""
        if scope := self._running.get((caller, request_id)):
            scope.cancel()

    def _spec(self, context: Context) -> WorldServer:
        try:
            return self._handler.world_of(self._caller(context).episode).server(self._name)
        except BridgeError:
            # A failed listing crashes an agent. Its first call gets the same problem as a tool error.
            return self._handler.world.server(self._name)

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        tools = [tool.as_listed() for tool in self._spec(context).tools]
        for tool in tools:
            tool["inputSchema"] = {"type": "object"} | tool["inputSchema"]
            # Earlier revisions know only objects as structured content. The text still carries the result.
            if not _is_modern(context) and tool.get("outputSchema", {}).get("type") != "object":
                tool.pop("outputSchema", None)
        return types.ListToolsResult.model_validate({"tools": tools})

    async def _list_resources(self, context: Context, params: object) -> types.ListResourcesResult:
        listed = [resource.as_listed() for resource in self._spec(context).resources]
        return types.ListResourcesResult.model_validate({"resources": listed})

    async def _list_resource_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        listed = [template.as_listed() for template in self._spec(context).resource_templates]
        return types.ListResourceTemplatesResult.model_validate({"resourceTemplates": listed})

    async def _list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        listed = [prompt.as_listed() for prompt in self._spec(context).prompts]
        return types.ListPromptsResult.model_validate({"prompts": listed})

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        result, _ = await self._call(context, params.name, params.arguments)
        if not _is_modern(context) and not isinstance(result.get("structuredContent", {}), dict):
            del result["structuredContent"]
        return types.CallToolResult.model_validate(result)

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        not_found = types.INVALID_PARAMS if _is_modern(context) else _RESOURCE_NOT_FOUND
        text = await self._read(context, READ_RESOURCE, {"uri": params.uri}, not_found)
        resource = find_resource(self._spec(context), params.uri)
        listed = resource.mime_type if resource else None
        mime_type = listed if listed and _TEXT_TYPE.search(listed) else "text/plain"
        content = types.TextResourceContents(uri=params.uri, mime_type=mime_type, text=text)
        return types.ReadResourceResult(contents=[content])

    async def _get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        arguments = {"name": params.name, "arguments": params.arguments or {}}
        text = await self._read(context, GET_PROMPT, arguments, types.INVALID_PARAMS)
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))])

    async def _read(self, context: Context, method: str, arguments: JSON, code: int) -> str:
        """Read a resource or a prompt. Unlike tools, these can fail only as JSON-RPC errors."""
        result, is_our_failure = await self._call(context, method, arguments)
        if result["isError"]:
            raise MCPError(code=types.INTERNAL_ERROR if is_our_failure else code, message=result_text(result))
        return result_text(result)

    async def _call(self, context: Context, tool: str, arguments: Mapping[str, Any] | None) -> tuple[JSON, bool]:
        """Make a call, and return its result and whether that is a failure of aw-bridge itself.

        Agents crash on JSON-RPC errors, so one is raised only if the step itself has an error code.
        """
        caller, code = self._caller(context), None
        outcome = error_result("The request was cancelled."), True
        with anyio.CancelScope() as self._running[caller, context.request_id]:
            try:
                calling = self._handler.call(caller.episode, self._name, tool, arguments)
                wants_progress = context.meta and context.meta.get("progress_token") is not None
                step = await (_with_progress(context, calling) if wants_progress else calling)
                outcome, code = (step.result, step.source == "simulator_error"), step.error_code
            except InputError as error:
                outcome = error_result(f"aw-bridge: {clean_text(str(error))}"), True
            except BridgeError as error:
                logger.error("%s", error)
                outcome = error_result(simulator_error_text(error)), True
            finally:
                self._running.pop((caller, context.request_id), None)
        if code is not None:
            raise MCPError(code=code, message=result_text(outcome[0]))
        return outcome


async def _set_level(context: Context, params: object) -> types.EmptyResult:
    return types.EmptyResult()


async def _complete(context: Context, params: object) -> types.CompleteResult:
    """Answer a completion request with no suggestions, since any would be made up."""
    return types.CompleteResult(completion=types.Completion(values=[], total=0, has_more=False))


def _icons(listed: Any) -> list[types.Icon] | None:
    try:
        return [types.Icon.model_validate(icon) for _, icon in members(listed)] or None
    except ValidationError:
        return None


def _is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


async def _with_progress(context: Context, calling: Awaitable[Step]) -> Step:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_report_progress, context)
        try:
            return await calling
        except BridgeError as error:
            failure = error  # raised here, it would be wrapped in a group
        finally:
            tasks.cancel_scope.cancel()
    raise failure


async def _report_progress(context: Context) -> None:
    """Report progress until cancelled. Clients that ask for progress extend their timeout on each notification."""
    waited = 0.0
    while True:
        await anyio.sleep(PROGRESS_SECONDS)
        waited += PROGRESS_SECONDS
        await context.session.report_progress(waited, message="Working")
