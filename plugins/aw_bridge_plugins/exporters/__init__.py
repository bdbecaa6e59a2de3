"""The built-in export formats."""

from collections.abc import Callable

from aw_bridge.plugin import Exporter, hookimpl
from aw_bridge_plugins.exporters.atif import Atif
from aw_bridge_plugins.exporters.awb import AgentWorldBench
from aw_bridge_plugins.exporters.chat import Chat
from aw_bridge_plugins.exporters.dialects import LlamaFactory, Swift
from aw_bridge_plugins.exporters.tokens import Tokens


@hookimpl
def register_exporters(register: Callable[[Exporter], None]) -> None:
    for exporter in (Chat(), Swift(), LlamaFactory(), Tokens(), Atif(), AgentWorldBench()):
        register(exporter)
