"""The tools of mcp-server-sqlite, answered from the episode's SQL database in the real server's wording."""

import ast
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from aw_bridge.plugin import (
    JSON,
    Call,
    Known,
    Layout,
    Records,
    Server,
    SqlLimitError,
    SqlRefusedError,
    error_result,
    first_word,
    text_result,
)
from aw_bridge_plugins.domains.common.tools import by_name, match_tool, string, tool

_QUERY = {"query": string("One SQL statement.")}
TOOLS = by_name(
    tool("read_query", "Run a SELECT statement.", _QUERY, reads=True),
    tool("write_query", "Run an INSERT, UPDATE or DELETE statement.", _QUERY),
    tool("create_table", "Run a CREATE TABLE statement.", _QUERY),
    tool("list_tables", "List the database's tables.", {}, reads=True),
    tool("describe_table", "List a table's columns.", {"table_name": string()}, reads=True),
    tool("append_insight", "Add a finding to the memo.", {"insight": string()}),
)
_COMMITTED = ("INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER")
_IN_A_TRANSACTION = ("INSERT", "UPDATE", "DELETE", "REPLACE")
"""Python's sqlite3 begins a transaction before these. The server commits only the statements in `_COMMITTED`."""


def is_sqlite(server: Server) -> bool:
    """Whether a server is mcp-server-sqlite, going by its options or else by its name and its tools."""
    if (setting := server.options.get("sqlite")) is not None:
        return setting is True
    return server.info.get("name") == "sqlite" and server.tools_by_name.keys() >= TOOLS.keys()


def cloned_keys(command: Sequence[str], cwd: Path) -> JSON:
    """Return the world-file keys for a clone: the database's path, unless that is in a container or on another host."""
    if not command or Path(command[0]).stem in ("docker", "podman", "ssh"):
        return {}
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    path = words[words.index("--db-path") + 1] if "--db-path" in words[:-1] else "sqlite_mcp_server.db"
    return {"sql": str(cwd / os.path.expanduser(path))}  # noqa: PTH111


def answer(call: Call, known: Known) -> JSON | None:
    """Return the result of a call, or None if it is not a call of one of the real server's tools."""
    if call.arguments == {"uri": "memo://insights"}:
        return text_result(_memo(known.recall("insights", [])))
    if (native := match_tool(call, TOOLS)) is None:
        return None
    try:
        return text_result(_run_tool(native.tool.name, native.arguments, known))
    except (SqlRefusedError, SqlLimitError) as error:
        return error_result(f"Database error: {error}")
    # The real server reports its errors as ordinary results.
    except (sqlite3.Error, ValueError, OverflowError) as error:
        known.failed = True
        return text_result(f"{'Database error' if isinstance(error, sqlite3.Error) else 'Error'}: {error}")


def _run_tool(name: str, arguments: JSON, known: Known) -> str:
    start = arguments.get("query", "").strip().upper()
    match name:
        case "append_insight":
            known.remember("insights", [*known.recall("insights", []), arguments["insight"]])
            return "Insight added to memo"
        case "list_tables":
            return str(_run_query("SELECT name FROM sqlite_master WHERE type='table'", known.records))
        case "describe_table":
            return str(_run_query(f"PRAGMA table_info({arguments['table_name']})", known.records))
        case "read_query" if not start.startswith("SELECT"):
            raise ValueError("Only SELECT queries are allowed for read_query")
        case "write_query" if start.startswith("SELECT"):
            raise ValueError("SELECT queries are not allowed for write_query")
        case "create_table" if not start.startswith("CREATE TABLE"):
            raise ValueError("Only CREATE TABLE statements are allowed")
    rows = _run_query(arguments["query"], known.records)
    return "Table created successfully" if name == "create_table" else str(rows)


def _run_query(query: str, records: Records) -> list[JSON]:
    if in_transaction := first_word(query) in _IN_A_TRANSACTION:
        records.execute("BEGIN")
    rows, changed = records.execute(query)
    if not query.strip().upper().startswith(_COMMITTED):
        return rows
    if in_transaction:
        if rows:  # the server commits before it has fetched what RETURNING gave
            raise sqlite3.OperationalError("cannot commit transaction - SQL statements in progress")
        records.execute("COMMIT")
    return [{"affected_rows": changed}]


def _memo(insights: Sequence[str]) -> str:
    if not insights:
        return "No business insights have been discovered yet."
    lines = ["📊 Business Intelligence Memo 📊\n", "Key Insights Discovered:\n", *(f"- {text}" for text in insights)]
    if len(insights) > 1:
        lines += [
            "Summary:",
            f"Analysis has revealed {len(insights)} key business insights that suggest opportunities for strategic "
            "optimization and growth.",
        ]
    return "\n".join(lines)


def rows_in(text: str) -> list[JSON] | None:
    """Parse a result's rows, which the server writes as a Python literal. Return None for any other text."""
    try:
        rows = ast.literal_eval(text) if text.startswith("[") else None
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return None
    return rows if isinstance(rows, list) else None


def layout(text: str) -> Layout | None:
    """Split a result into its rows for faults, or return None if it has none."""
    if (rows := rows_in(text)) is None:
        return None
    return Layout(list(map(str, rows)), lambda items: f"[{', '.join(items)}]", lambda said: str({"note": said}))
