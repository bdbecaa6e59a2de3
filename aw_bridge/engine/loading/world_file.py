"""Loading a world file: every error names the file, the line and the cause."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.loading.program_checks import check_program, check_syntax
from aw_bridge.engine.loading.records import check_records, with_written_tables, without_stale_reads
from aw_bridge.engine.loading.server_checks import problems_in
from aw_bridge.engine.loading.snapshot import Snapshot
from aw_bridge.engine.loading.world_parts import LISTS, NamedPath, WorldParts, plain, read_document, stamp
from aw_bridge.engine.loading.yaml_numbers import keep_as_typed
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.state.seeding import TreeCheck
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.task import Kinded, Task
from aw_bridge.engine.world.world import IGNORED_KEYS, WORLD_VERSION, World
from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.validation import Parsed, validated
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.values import JSON, as_mapping, shorten

logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")


def find_world(given: Path, plugins: Plugins) -> Path:
    """Return the file that a WORLD argument means: the path itself, or the starter world of the domain of that name."""
    if given.is_file() or given.suffix or len(given.parts) != 1:
        return given
    starters = {name: Path(domain.starter) for name, domain in plugins.domains.items() if domain.starter}
    if given.name in starters:
        return starters[given.name]
    if given.name in plugins.domains:
        raise InputError(f"The domain {given.name!r} has no starter world. Write a world with `domain: {given.name}`.")
    if given.exists():
        return given
    raise InputError(f"{given} is neither a world file nor a domain's starter world. {suggest(given.name, starters)}")


def load_world(path: Path, plugins: Plugins, tools: Mapping[str, list[JSON]] | None = None) -> World:
    """Load and check a world file.

    `tools` gives the tools of servers that are defined in code. The file need not mention those servers.
    """
    return _Loader(read_document(path), plugins).load(tools or {})


def load_with_named_paths(path: Path, plugins: Plugins) -> tuple[World, list[NamedPath]]:
    """Load a world for a command that edits its file, and also return the paths that the file names.

    Unlike `load_world`, this keeps the recorded reads that are no longer valid.
    """
    loader = _Loader(read_document(path), plugins)
    return loader.load_as_written({}), loader.parts.named


def world_from_data(data: JSON, plugins: Plugins, folder: Path, tools: Mapping[str, list[JSON]] | None = None) -> World:
    """Load and check a world that is given as Python values. Its paths are relative to `folder`."""
    return _Loader(_ValuesDocument(folder / "world", data), plugins).load(tools or {})


def with_faults(world: World, faults: Sequence[JSON], plugins: Plugins) -> World:
    """Return the world with more faults, which are checked like those in a file."""
    return (
        _Loader(_ValuesDocument(Path("given faults"), {"faults": faults}), plugins).add_faults_to(world)
        if faults
        else world
    )


def checked_task(world: World, data: JSON, plugins: Plugins) -> Task:
    """Validate a task as if it were one of this world's own. The task can't name any file."""
    return _Loader(_ValuesDocument(Path("given task"), data), plugins).load_task_for(world)


class WorldFile:
    """A world that is reloaded when its files change, for a server that keeps running while they are edited."""

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self._path = path
        self._plugins = plugins
        self._load()

    def current(self) -> World:
        """Return the world, after reloading it if any of its files has changed."""
        if any(stamp(path) != known for path, known in self._stamps.items()):
            self._load()
        return self._world

    def _load(self) -> None:
        own_stamp = stamp(self._path)
        loader = _Loader(read_document(self._path), self._plugins)
        self._world = loader.load({})
        self._stamps = {self._path: own_stamp, **loader.parts.stamps}


class _ValuesDocument(Document):
    """A document made of Python values, which has no file or line numbers."""

    def __init__(self, path: Path, data: JSON) -> None:
        self._given = data
        super().__init__(path, "")

    def _parse(self) -> Any:
        return self._given

    def line(self, location: Location) -> int:
        return 1

    def error_at_line(self, line: int, message: str) -> InputError:
        return InputError(f"In the {self.path}: {message}")


class _Loader:
    def __init__(self, document: Document, plugins: Plugins) -> None:
        self._document = document
        self._plugins = plugins
        self.parts = WorldParts(document)
        self._error = self.parts.error

    def load(self, tools: Mapping[str, list[JSON]]) -> World:
        return without_stale_reads(self.load_as_written(tools))

    def load_as_written(self, tools: Mapping[str, list[JSON]]) -> World:
        data = plain(self._document)
        self._check_outline(data)
        data = {key: value for key, value in data.items() if not re.match(IGNORED_KEYS, key)}
        for name, listed in tools.items():
            servers = data["servers"] = as_mapping(data.get("servers"))
            servers[name] = as_mapping(servers.get(name)) | {"tools": listed}
        self.parts.include(data)
        keep_as_typed(data, self.parts)
        world = self._resolve(self._validate(World, data, ()))
        for domain in world.templates:
            self._check_domain(domain, ("templates", domain))
        self._check_tree(trees := TreeCheck(world), State(), ("state",))
        world = self._with_programs_and_records(world)
        self._check_kinds(world, world.faults, "fault", ("faults",))
        for index in range(len(world.tasks)):
            self._check_task(world, index, trees)
        return self._with_fault_arguments(world)

    def add_faults_to(self, world: World) -> World:
        given = self._validate(Task, {"id": "any", **plain(self._document)}, ())
        self._check_kinds(world, given.faults, "fault", ("faults",))
        return self._with_fault_arguments(world.with_keys({"faults": world.faults + given.faults}))

    def load_task_for(self, world: World) -> Task:
        task = self._validate(Task, plain(self._document), ())
        self._check_task(world.with_keys({"tasks": [task]}), 0, TreeCheck(world))
        return task

    def _with_programs_and_records(self, world: World) -> World:
        programs = [(server.program, server) for server in world.servers.values() if server.program]
        for program, _ in programs:
            check_syntax(program)
        check_records(world := with_written_tables(world), self.parts)
        for program, server in programs:
            # Its top level may read a table that only the tasks have.
            first = world if not world.tasks else world.with_task(world.tasks[0])
            check_program(program, server, EpisodeState(first).records_draft)
        return world

    def _with_fault_arguments(self, world: World) -> World:
        """Return the world with the arguments that faults add to tools. Servers list the same tools for every task."""
        servers = dict(world.servers)
        for fault in map(self._plugins.fault, [*world.faults, *(spec for task in world.tasks for spec in task.faults)]):
            servers = {name: fault.equipped(name, server) for name, server in servers.items()}
        return world.with_keys({"servers": servers})

    def _resolve(self, world: World) -> World:
        """Return the world as an episode stores it, which depends on no plugin's defaults and on no real folder."""
        servers = {name: self._resolve_server(server, ("servers", name)) for name, server in world.servers.items()}
        # Checks first, so that a snapshot of a folder leaves their files out.
        checks = [
            [self._resolve_check(check, ("tasks", index, "checks", at)) for at, check in enumerate(task.checks)]
            for index, task in enumerate(world.tasks)
        ]
        state = self._resolve_state(world.state, ("state",))
        tasks = [
            task.model_copy(
                update={"state": self._resolve_state(task.state, ("tasks", index, "state")), "checks": checks[index]}
            )
            for index, task in enumerate(world.tasks)
        ]
        return world.with_keys({"servers": servers, "state": state, "tasks": tasks})

    def _resolve_check(self, spec: Kinded, location: Location) -> Kinded:
        self._check_name(spec.kind, self._plugins.checks, "check kind", (*location, "kind"))
        check = self._validate(self._plugins.checks[spec.kind], dict(spec), location)
        keys = check.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return Kinded(**keys | check.located(lambda name: self.parts.file(name, location).resolve()))

    def _check_outline(self, data: Any) -> None:
        if not isinstance(data, dict):
            raise self._error((), "a world is a mapping with at least the key 'servers'.")
        if "mcpServers" in data or "mcp_servers" in data:
            raise self._error((), "this is an MCP config, not a world. Make a world from it with `aw-bridge clone`.")
        version = data.get("version")
        if isinstance(version, int) and version > WORLD_VERSION:
            raise self._error(
                ("version",),
                f"this world has format version {version}, and this aw-bridge reads up to {WORLD_VERSION}. "
                "Upgrade aw-bridge.",
            )

    def _validate(self, model: type[Parsed], data: Any, location: Location) -> Parsed:
        return validated(model, data, location, self._error)

    def _check_name(self, name: str, known: dict[str, Any], what: str, location: Location) -> None:
        if name not in known:
            raise self._error(location, f"there is no {what} {name!r}. {suggest(name, known)}")

    def _resolve_server(self, server: Server, location: Location) -> Server:
        """Check a server, and return it with its domain's tools if it lists none of its own."""
        self._check_domain(server.domain, (*location, "domain"))
        domain = self._plugins.domains[server.domain]
        self._validate(domain.options, server.options, (*location, "options"))
        try:
            located = domain.located(server, lambda name: self.parts.file(name, (*location, "options")).resolve())
        except ValueError as error:
            raise self._error((*location, "options"), f"{error}.") from None
        server = server.with_keys({"options": server.options | located}) if located else server
        if "tools" not in server.model_fields_set and (tools := self._call_plugin(domain.tools, server, location)):
            server = server.with_keys({"tools": list(tools)})
        elif not server.model_fields_set & LISTS.keys():
            raise self._error(location, "the server needs `tools`: a list, or the path of a tools/list result.")
        for where, problem in problems_in(server):
            raise self._error((*location, *where), problem)
        if unusable := self._call_plugin(domain.problem_in, server, location):
            raise self._error(location, unusable)
        return server

    def _call_plugin(self, method: Callable[[Server], _Result], server: Server, location: Location) -> _Result:
        try:
            return method(server)
        except Exception as error:
            problem = f"the plugin of the domain {server.domain!r} failed in `{method.__name__}`"
            raise self._error(location, f"{problem}: {type(error).__name__}: {error}") from None

    def _check_domain(self, name: str, location: Location) -> None:
        if name not in self._plugins.domains:
            broken = "".join(f" The plugin {plugin!r} failed to load." for plugin in self._plugins.broken)
            raise self._error(location, f"there is no domain {name!r}. {suggest(name, self._plugins.domains)}{broken}")

    def _resolve_state(self, state: State, location: Location) -> State:
        """Return the state with its real folders copied in. Files that it lists itself take precedence."""
        copied = State()
        for at, folder in state.folders.items():
            real_folder = self.parts.path(folder.path, (*location, "folders", at))
            if not real_folder.is_dir():
                problem = f"there is no folder {real_folder}. Paths are relative to the world file."
                raise self._error((*location, "folders", at), problem)
            try:
                # The world holds the tasks' checks, which an agent must not be able to read.
                snapshot = Snapshot(real_folder, at, folder, hidden=[self._document.path, *self.parts.files])
            except (ValueError, OSError) as error:
                raise self._error((*location, "folders", at), f"{error}.") from None
            if snapshot.secrets:
                logger.warning("Left out as likely secrets: %s", shorten(", ".join(snapshot.secrets), 600))
            self.parts.stamps |= {path: stamp(path) for path in snapshot.sources}
            copied = copied.extended(snapshot.state)
        return copied.extended(state) if state.folders else state

    def _check_tree(self, trees: TreeCheck, added: State, location: Location) -> None:
        try:
            trees.check(added)
        except ValueError as error:
            raise self._error((*location, "files"), f"{error}.") from None

    def _check_task(self, world: World, index: int, trees: TreeCheck) -> None:
        task, location = world.tasks[index], ("tasks", index)
        if world.task(task.id) is not task:
            raise self._error((*location, "id"), f"another task already has the id {task.id!r}.")
        self._check_kinds(world, task.faults, "fault", (*location, "faults"))
        has_records = task.state.records or task.state.keys or task.state.partial or task.state.sql
        self._check_kinds(world.with_task(task) if has_records else world, task.checks, "check", (*location, "checks"))
        if task.state.files or task.state.binary or task.state.unknown:
            self._check_tree(trees, task.state, (*location, "state"))
        for name in task.screens:
            self._check_name(name, world.servers, "server", (*location, "screens", name))
            server = world.with_task(task).servers[name]
            if problem := self._plugins.domains[server.domain].problem_in(server):
                raise self._error((*location, "screens", name), problem)

    def _check_kinds(self, world: World, items: list[Kinded], what: str, location: Location) -> None:
        kinds: dict[str, Any] = self._plugins.faults if what == "fault" else self._plugins.checks
        for index, item in enumerate(items):
            where = (*location, index)
            self._check_name(item.kind, kinds, f"{what} kind", (*where, "kind"))
            if problem := self._validate(kinds[item.kind], item.model_dump(mode="json"), where).problem_in(world):
                raise self._error(where, problem)
