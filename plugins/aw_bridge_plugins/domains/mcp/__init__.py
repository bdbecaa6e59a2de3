"""The `mcp` domain: any tool, simulated from its description and its schemas."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import StrictBool

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Domain,
    Known,
    Layout,
    Needs,
    Scope,
    Server,
    Tool,
    hookimpl,
    result_text,
)
from aw_bridge_plugins.domains.common.domain import BuiltIn, FileOptions
from aw_bridge_plugins.domains.common.file_updates import UNCHANGED_NOTE
from aw_bridge_plugins.domains.common.small_models import file_primers
from aw_bridge_plugins.domains.common.tools import match_tool
from aw_bridge_plugins.domains.mcp import prompts, sqlite
from aw_bridge_plugins.domains.mcp.filesystem import file_updates
from aw_bridge_plugins.domains.mcp.filesystem.server import NO_MATCHES, Filesystem
from aw_bridge_plugins.domains.mcp.filesystem.tools import READERS, TOOLS, cloned_keys, is_filesystem


class McpOptions(FileOptions):
    """The options of a server in the `mcp` domain."""

    filesystem: StrictBool | None = None
    """Whether this is the official filesystem server. By default, this is guessed from its name and its tools."""
    sqlite: StrictBool | None = None
    """Whether this is mcp-server-sqlite, which uses `state.sql`.

    By default, this is guessed from its name and tools.
    """


class McpDomain(BuiltIn):
    """Simulates any MCP server. Code answers for the official filesystem and SQLite servers where it can."""

    name = "mcp"
    role = prompts.ROLE
    starter = Path(__file__).with_name("starter.yaml")
    options = McpOptions
    native = TOOLS
    troubles = {
        "error": "EAGAIN: resource temporarily unavailable, please try again",
        "timeout": "ETIMEDOUT: connection timed out",
        "disconnect": "ENOTCONN: transport endpoint is not connected",
    }

    def tools(self, server: Server) -> Sequence[Tool]:
        if server.options.get("sqlite"):
            return list(sqlite.TOOLS.values())
        return super().tools(server) if server.options.get("filesystem") else ()

    def recognise(self, server: Server, command: Sequence[str], cwd: Path) -> JSON | None:
        if sqlite.is_sqlite(server):
            return sqlite.cloned_keys(command, cwd)
        return cloned_keys(command, cwd) if is_filesystem(server) else None

    def uses_sql(self, server: Server) -> bool:
        return sqlite.is_sqlite(server)

    def query_call(self, server: Server, query: str) -> tuple[str, JSON] | None:
        return ("read_query", {"query": query}) if sqlite.is_sqlite(server) else None

    def query_rows(self, result: JSON) -> list[JSON]:
        if (rows := sqlite.rows_in(text := result_text(result))) is None:
            raise sqlite3.DatabaseError(text.removeprefix("Database error: "))
        return rows

    def answer(self, call: Call, known: Known) -> JSON | Answer | None:
        if known.state.sql and sqlite.is_sqlite(known.server):
            return sqlite.answer(call, known)
        return super().answer(call, known)

    def layout(self, call: Call, text: str, server: Server) -> Layout | None:
        return sqlite.layout(text) if sqlite.is_sqlite(server) else super().layout(call, text, server)

    def action_space(self, scope: Scope) -> str:
        tools = super().action_space(scope)
        return f"{tools}\n\n{UNCHANGED_NOTE}" if any(map(is_filesystem, scope.servers.values())) else tools

    def as_native(self, call: Call, server: Server) -> Call | None:
        return match_tool(call, TOOLS) if is_filesystem(server) else None

    def answer_native(self, call: Call, known: Known) -> JSON:
        return Filesystem(known).result(call)

    def needs_native(self, call: Call, known: Known) -> Needs:
        path = call.arguments.get("path") or call.arguments.get("paths", ["."])[0]
        if call.tool.name in READERS:
            return file_primers.for_read(path, known)
        needs = super().needs_native(call, known)
        return file_primers.for_search(needs, path, file_updates.last_known_result(call, known), known)

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        if call.tool.name == "list_directory":
            return Layout(text.split("\n") if text else [], saying="[FILE] {}".format)
        if call.tool.name == "search_files":
            paths = [] if text == NO_MATCHES else text.split("\n")
            return Layout(paths, lambda items: "\n".join(items) or NO_MATCHES)
        return None

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        return file_updates.read_result(call, self.read_as_mcp(call, observation, known), known)


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(McpDomain())
