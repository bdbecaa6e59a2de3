"""The differences between the config formats of MCP clients, and how to detect which one a file uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aw_bridge.mcp_config import yaml_clients
from aw_bridge.mcp_config.syntax import TomlDocument
from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.values import JSON

HOUR = 3600
"""The timeout that a twin gets, in seconds. It is the longest that every client accepts."""


@dataclass(frozen=True)
class Dialect:
    """The conventions of one client's config format."""

    env_key: str = "env"
    reference: str | None = "${%s}"
    """The template for referring to an environment variable, or None if the client lists names in `env_vars`."""
    timeouts: dict[str, int] = field(default_factory=dict)
    """The timeouts that the client applies even if the entry omits them, with the values that a twin gets."""
    bare_url_is_sse: bool = False
    to_common: Callable[[JSON], JSON] = lambda entry: entry
    """Translates an entry into the keys that most clients use."""
    to_own: Callable[[JSON, JSON], JSON] = lambda entry, original: entry
    """Translates an entry back into the client's own keys. The second argument is the entry that it replaces."""


PLAIN = Dialect()
CLINE = Dialect(reference="${env:%s}", timeouts={"timeout": HOUR})
CODEX = Dialect(reference=None, timeouts={"startup_timeout_sec": HOUR, "tool_timeout_sec": HOUR})
CONTINUE = Dialect(reference="${{ secrets.%s }}", to_common=yaml_clients.from_continue)
FAST_AGENT = Dialect(to_common=yaml_clients.from_fast_agent, to_own=yaml_clients.to_fast_agent)
GOOSE = Dialect(
    reference=None, timeouts={"timeout": HOUR}, to_common=yaml_clients.from_goose, to_own=yaml_clients.to_goose
)
GEMINI = Dialect(timeouts={"timeout": HOUR * 1000}, bare_url_is_sse=True)
OPENCODE = Dialect(env_key="environment", reference="{env:%s}", timeouts={"timeout": HOUR * 1000})
VSCODE = Dialect(reference="${env:%s}")


def detect_dialect(document: Document, container: Location, entries: Sequence[JSON]) -> Dialect:
    """Work out which client a list of servers was written for.

    Only firm signs count. Some clients crash on a key that they don't know, so the fallback, PLAIN, adds no keys.
    """
    path = document.path.absolute()
    keys = {key for entry in entries for key in entry}
    settings = document.data.get("mcp")
    if isinstance(document, TomlDocument) and container[-1:] == ("mcp_servers",):
        return CODEX
    if container[-1:] == ("extensions",):
        return GOOSE
    if isinstance(document, YamlDocument) and container in (("mcp", "servers"), ("mcp", "targets")):
        return FAST_AGENT
    if isinstance(document, YamlDocument) and isinstance(document.data.get("mcpServers"), list):
        return CONTINUE
    if (
        path.parent.name in (".gemini", ".qwen")
        or "gemini" in path.name.lower()
        or keys & {"httpUrl", "trust", "includeTools", "excludeTools"}
        or (container != ("mcp",) and isinstance(settings, dict) and settings.keys() & {"allowed", "excluded"})
    ):
        return GEMINI
    if container == ("mcp",) and any(entry.get("type") in ("local", "remote") for entry in entries):
        return OPENCODE
    if path.parent.name == ".roo" or path.name.startswith("cline") or keys & {"transportType", "alwaysAllow"}:
        return CLINE
    if path.parent.name in (".vscode", ".cursor") or "inputs" in document.data or "${env:" in document.text:
        return VSCODE
    return PLAIN
