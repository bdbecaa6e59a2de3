"""The pluggy hooks. They only register things; per-call work is plain code on what they registered."""

import logging
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

import pluggy

from aw_bridge.engine.checks import Check
from aw_bridge.engine.domain import Domain
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.exporters import Exporter
from aw_bridge.engine.faults import Fault
from aw_bridge.engine.world import Kinded

GROUP = "aw_bridge"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)
logger = logging.getLogger(__name__)
_Thing = TypeVar("_Thing")


class _Hooks:
    @_hookspec
    def register_domains(self, register: Callable[[Domain], None]) -> None:
        """Call `register` with an instance of each domain."""

    @_hookspec
    def register_faults(self, register: Callable[[type[Fault]], None]) -> None:
        """Call `register` with the class of each fault kind."""

    @_hookspec
    def register_checks(self, register: Callable[[type[Check]], None]) -> None:
        """Call `register` with the class of each check kind."""

    @_hookspec
    def register_exporters(self, register: Callable[[Exporter], None]) -> None:
        """Call `register` with an instance of each exporter."""


class Plugins:
    """Everything that plugins registered, by name."""

    def __init__(self) -> None:
        self.domains: dict[str, Domain] = {}
        self.faults: dict[str, type[Fault]] = {}
        self.checks: dict[str, type[Check]] = {}
        self.exporters: dict[str, Exporter] = {}

    def add(self, plugin: object) -> None:
        # A manager for each plugin, so that a failure can be laid at the right door.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(_Hooks)
        manager.register(plugin)
        manager.check_pending()
        manager.hook.register_domains(register=lambda domain: _add(self.domains, domain.name, domain))
        manager.hook.register_faults(register=lambda kind: _add(self.faults, kind.model_fields["kind"].default, kind))
        manager.hook.register_checks(register=lambda kind: _add(self.checks, kind.model_fields["kind"].default, kind))
        manager.hook.register_exporters(register=lambda exporter: _add(self.exporters, exporter.name, exporter))

    def domain(self, name: str) -> Domain:
        return _get(self.domains, name, "domain")

    def fault(self, spec: Kinded) -> Fault:
        return _get(self.faults, spec.kind, "fault kind").model_validate(spec.model_dump())

    def check(self, spec: Kinded) -> Check:
        return _get(self.checks, spec.kind, "check kind").model_validate(spec.model_dump())


def _add(table: dict[str, _Thing], name: str, thing: _Thing) -> None:
    if table.setdefault(name, thing) is not thing:
        raise ValueError(f"the name {name!r} is already taken")


def _get(table: dict[str, _Thing], name: str, what: str) -> _Thing:
    if name not in table:
        raise InputError(f"The episode's world needs the {what} {name!r}. Install the plugin that provides it.")
    return table[name]


@cache
def installed_plugins() -> Plugins:
    plugins = Plugins()
    # Built-ins first, so that a clash of names is the newcomer's error.
    for entry in sorted(
        entry_points(group=GROUP), key=lambda e: (not e.value.startswith("aw_bridge_plugins."), e.name)
    ):
        try:
            plugins.add(entry.load())
        except Exception as error:
            logger.warning("The plugin %r (%s) failed to load: %s", entry.name, entry.value, error)
    return plugins
