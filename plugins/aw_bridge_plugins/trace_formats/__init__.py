"""The built-in export formats."""

from collections.abc import Callable

from aw_bridge.plugin import Exporter, hookimpl
from aw_bridge_plugins.trace_formats.atif import Atif
from aw_bridge_plugins.trace_formats.awb import AgentWorldBench
from aw_bridge_plugins.trace_formats.chat import Chat
from aw_bridge_plugins.trace_formats.chat_variants import LlamaFactory, Swift
from aw_bridge_plugins.trace_formats.tokens import Tokens


@hookimpl
def register_exporters(register: Callable[[Exporter], None]) -> None:
    for exporter in (Chat(), Swift(), LlamaFactory(), Tokens(), Atif(), AgentWorldBench()):
        register(exporter)
