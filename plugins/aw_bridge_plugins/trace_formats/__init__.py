"""The built-in formats for `export` and `import`."""

from collections.abc import Callable

from aw_bridge.plugin import Exporter, Importer, hookimpl
from aw_bridge_plugins.trace_formats.atif import Atif
from aw_bridge_plugins.trace_formats.awb import AgentWorldBench
from aw_bridge_plugins.trace_formats.chat import Chat
from aw_bridge_plugins.trace_formats.chat_variants import LlamaFactory, Swift
from aw_bridge_plugins.trace_formats.importers.atif import AtifTrajectories
from aw_bridge_plugins.trace_formats.importers.claude_code import ClaudeCode
from aw_bridge_plugins.trace_formats.importers.langfuse import Langfuse
from aw_bridge_plugins.trace_formats.importers.langsmith import LangSmith
from aw_bridge_plugins.trace_formats.importers.message_logs import MessageLogs
from aw_bridge_plugins.trace_formats.importers.otel import OpenTelemetry
from aw_bridge_plugins.trace_formats.tokens import Tokens


@hookimpl
def register_exporters(register: Callable[[Exporter], None]) -> None:
    for exporter in (Chat(), Swift(), LlamaFactory(), Tokens(), Atif(), AgentWorldBench()):
        register(exporter)


@hookimpl
def register_importers(register: Callable[[Importer], None]) -> None:
    for importer in (MessageLogs(), Langfuse(), OpenTelemetry(), LangSmith(), ClaudeCode(), AtifTrajectories()):
        register(importer)
