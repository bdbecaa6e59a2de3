"""All that a plugin may use. The built-in plugins use nothing else."""

from aw_bridge.engine.checks import Check, Evidence
from aw_bridge.engine.domain import Answer, Demonstration, Domain, Scope, UnusableReplyError
from aw_bridge.engine.exporters import Exporter
from aw_bridge.engine.faults import Fault, Target
from aw_bridge.engine.plugins import hookimpl
from aw_bridge.engine.steps import Call, Step, Summary, error_result, text_result
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import State, Tool, World

__all__ = [
    "JSON",
    "Answer",
    "Call",
    "Check",
    "Demonstration",
    "Domain",
    "Evidence",
    "Exporter",
    "Fault",
    "Scope",
    "State",
    "Step",
    "Summary",
    "Target",
    "Tool",
    "UnusableReplyError",
    "World",
    "error_result",
    "hookimpl",
    "text_result",
]
