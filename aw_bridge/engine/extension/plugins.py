"""The pluggy hooks and the plugin registry. Hooks only register things, and none runs during a call."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

import pluggy

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.extension.checks import Check
from aw_bridge.engine.extension.exporters import Exporter
from aw_bridge.engine.extension.importers import Importer
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.world.task import Kinded
from aw_bridge.util.errors import InputError
from aw_bridge.util.section import Section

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

    @_hookspec
    def register_importers(self, register: Callable[[Importer], None]) -> None:
        """Call `register` with an instance of each importer."""


class Plugins:
    """Everything that plugins registered, by name."""

    def __init__(self) -> None:
        self.domains: dict[str, Domain] = {}
        self.faults: dict[str, type[Fault]] = {}
        self.checks: dict[str, type[Check]] = {}
        self.exporters: dict[str, Exporter] = {}
        self.importers: dict[str, Importer] = {}
        self.broken: list[str] = []
        """The names of the plugins that failed to load."""

    def add(self, plugin: object) -> None:
        """Register everything that a plugin provides, or raise and register none of it."""
        # Each plugin gets its own manager, so that a failure can be traced to it.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(_Hooks)
        manager.register(plugin)
        manager.check_pending()
        new = Plugins()
        manager.hook.register_domains(register=lambda domain: _add(new.domains, checked_domain(domain).name, domain))
        manager.hook.register_faults(register=lambda kind: _add(new.faults, kind.model_fields["kind"].default, kind))
        manager.hook.register_checks(register=lambda kind: _add(new.checks, kind.model_fields["kind"].default, kind))
        manager.hook.register_exporters(register=lambda exporter: _add(new.exporters, exporter.name, exporter))
        manager.hook.register_importers(register=lambda importer: _add(new.importers, importer.name, importer))
        if not (new.domains or new.faults or new.checks or new.exporters or new.importers):
            raise TypeError("it registers nothing. Does each of its hooks have @hookimpl?")
        # Merge everything before assigning, so that a clash of names leaves the registry unchanged.
        self.domains, self.faults, self.checks, self.exporters, self.importers = (
            _merged(self.domains, new.domains),
            _merged(self.faults, new.faults),
            _merged(self.checks, new.checks),
            _merged(self.exporters, new.exporters),
            _merged(self.importers, new.importers),
        )

    def domain(self, name: str) -> Domain:
        return _get(self.domains, name, "domain")

    def fault(self, spec: Kinded) -> Fault:
        return _get(self.faults, spec.kind, "fault kind").model_validate(spec.model_dump())

    def check(self, spec: Kinded) -> Check:
        return _get(self.checks, spec.kind, "check kind").model_validate(spec.model_dump())


def _add(table: dict[str, _Thing], name: str, thing: _Thing) -> None:
    if table.setdefault(name, thing) is not thing:
        raise ValueError(f"the name {name!r} is already taken")


def _merged(table: dict[str, _Thing], new: dict[str, _Thing]) -> dict[str, _Thing]:
    merged = dict(table)
    for name, thing in new.items():
        _add(merged, name, thing)
    return merged


def checked_domain(domain: object) -> Domain:
    """Return `domain`, or raise TypeError if it is not a complete `Domain` instance."""
    if not isinstance(domain, Domain):
        raise TypeError(f"register_domains takes an instance of a Domain, not {domain!r}")
    for attribute in ("name", "role"):
        if not isinstance(getattr(domain, attribute, None), str):
            raise TypeError(f"{type(domain).__name__} has no `{attribute}`")
    if not (isinstance(domain.options, type) and issubclass(domain.options, Section)):
        raise TypeError(f"{type(domain).__name__}.options must be a subclass of Options")
    return domain


def _get(table: dict[str, _Thing], name: str, what: str) -> _Thing:
    if name not in table:
        raise InputError(f"The episode's world needs the {what} {name!r}. Install the plugin that provides it.")
    return table[name]


@cache
def installed_plugins() -> Plugins:
    """Load every installed plugin, once. A plugin that fails to load is skipped with a warning."""
    plugins = Plugins()
    # Built-ins load first, so that a clash of names is reported against the other plugin.
    entries = sorted(entry_points(group=GROUP), key=lambda e: (not e.value.startswith("aw_bridge_plugins."), e.name))
    for entry in entries:
        try:
            with redirect_stdout(sys.stderr):  # stdout may be a world file, JSON or MCP
                plugins.add(entry.load())
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            plugins.broken.append(entry.name)
            logger.warning("The plugin %r (%s) failed to load: %s", entry.name, entry.value, cause)
    return plugins
