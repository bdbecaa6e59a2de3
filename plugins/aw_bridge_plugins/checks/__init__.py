"""The built-in check kinds."""

from collections.abc import Callable

from aw_bridge.plugin import Check, hookimpl
from aw_bridge_plugins.checks.answer import Answer
from aw_bridge_plugins.checks.called import Called
from aw_bridge_plugins.checks.judge import Judge
from aw_bridge_plugins.checks.python import Python
from aw_bridge_plugins.checks.said import Said
from aw_bridge_plugins.checks.state import StateCheck
from aw_bridge_plugins.checks.texts import FileCheck, Probe


@hookimpl
def register_checks(register: Callable[[type[Check]], None]) -> None:
    for kind in (Called, StateCheck, Answer, Said, FileCheck, Probe, Judge, Python):
        register(kind)
