"""`check_domain`: trying a domain plugin the way that the engine will use it, with no model and no store."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.outcome import Outcome, from_observation, from_state
from aw_bridge.engine.domain.validation import InvalidCallError, validate_call
from aw_bridge.engine.extension.plugins import checked_domain, installed_plugins
from aw_bridge.engine.loading.world_file import load_world, world_from_data
from aw_bridge.engine.log.step_draft import StepHeader
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.transcript import Transcript
from aw_bridge.small_models.compact_style import CompactStyle
from aw_bridge.util.errors import InputError
from aw_bridge.util.schemas import Schema
from aw_bridge.util.values import JSON, as_mapping, shorten, to_json

_TEXTS = ("example", "", "../../etc/passwd", "é\n```\n### Turn 9\n'\"$(x")
_REPLIES = ("", "Error: no", "{}", "[1]", '{"cut": "of', "Two\nlines")
_FENCED = re.compile(r"(`{3,})\w*\n(?:(?![ \t]*\1).*\n)*\1")


def check_domain(
    domain: Domain | str,
    world: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    calls: Iterable[tuple[str, Mapping[str, Any]]] = (),
) -> None:
    """Test a domain plugin the way that the engine will use it, with no model.

    It makes `calls`, and then calls of its own with odd arguments. For each call, it builds the prompts and hands the
    domain odd replies to read.

    Args:
        domain: A `Domain` instance, or the name of an installed domain.
        world: The path or the values of a world that uses the domain. The default is the domain's starter world.
        calls: Valid calls to make first, each a tool's name and its arguments.

    Raises:
        AssertionError: The domain has problems, which the message lists.

    Examples:
        >>> check_domain(Lamp(), {"servers": {"hall": {"domain": "lamp"}}})
    """
    __tracebackhide__ = True
    try:
        domain = checked_domain(installed_plugins().domain(domain) if isinstance(domain, str) else domain)
        problems = _problems(domain, _load(domain, world), [(tool, arguments) for tool, arguments in calls])
    except (TypeError, InputError) as error:
        problems = [str(error)]
    if problems:
        raise AssertionError("\n- ".join([f"The domain {getattr(domain, 'name', domain)!r} has problems:", *problems]))


def _load(domain: Domain, world: str | os.PathLike[str] | Mapping[str, Any] | None) -> World:
    plugins = copy.copy(installed_plugins())
    plugins.domains = plugins.domains | {domain.name: domain}
    if isinstance(world, Mapping):
        return world_from_data(dict(world), plugins, Path.cwd())
    if (path := world or domain.starter) is None:
        raise InputError("it has no `starter`. Give it one, or pass a world to check it in.")
    return load_world(Path(path), plugins)


def _problems(domain: Domain, world: World, given: list[tuple[str, Mapping[str, Any]]]) -> list[str]:
    servers = {name: server for name, server in world.servers.items() if server.domain == domain.name}
    if not servers:
        return [f"no server of the world has `domain: {domain.name}`."]
    owners = {tool.name: name for name, server in servers.items() for tool in server.tools}
    if unknown := [tool for tool, _ in given if tool not in owners]:
        return [f"there is no tool {unknown[0]!r}."]
    calls = [(owners[tool], tool, dict(arguments)) for tool, arguments in given]
    calls += [
        (name, tool.name, _sample(tool.input_schema, text, with_optional))
        for name, server in servers.items()
        for tool in server.tools
        for text in _TEXTS
        for with_optional in (False, True)
    ]
    # A schema seldom forbids other keys, so an agent can send those of a sibling tool, with any value.
    strays = {
        key: -5
        for server in servers.values()
        for tool in server.tools
        for key in tool.input_schema.get("properties", ())
    }
    for name, tool, arguments in calls[len(given) :: len(_TEXTS)]:
        own = servers[name].tools_by_name[tool].input_schema.get("properties", ())
        calls.append((name, tool, {key: value for key, value in strays.items() if key not in own} | arguments))
    first, second = _TestEpisode(domain, world), _TestEpisode(domain, world)
    for episode in (first, second):
        for number, call in enumerate(calls):
            episode.try_call(*call, must_be_valid=number < len(given))
    if first.results != second.results:
        first.problems["repeat"] = (
            "the same calls gave other results in a second episode. "
            "Keep what belongs to an episode in `known`, and use no clock and no random numbers."
        )
    return list(first.problems.values())


class _TestEpisode:
    """One test episode, which collects the domain's problems and results."""

    def __init__(self, domain: Domain, world: World) -> None:
        self.problems: dict[str, str] = {}
        """The first problem of each kind for each tool."""
        self.results: list[JSON] = []
        self._domain = domain
        self._world = world
        self._history = History(world, 0, lambda _: domain)
        self._state = self._history.state

    def try_call(self, server: str, tool: str, arguments: JSON, *, must_be_valid: bool) -> None:
        try:
            call = validate_call(self._domain, server, self._world.servers[server], tool, arguments)
            found = [*self._prompt_problems(call), *self._result_problems(call)]
        except InvalidCallError as error:
            found = [f"the call was refused: {error}"] if must_be_valid else []
        except Exception as error:
            found = [f"it raised {type(error).__name__}: {error}"]
        for problem in found:
            self.problems.setdefault(f"{tool} {problem[:30]}", f"{tool} {shorten(to_json(arguments), 200)}: {problem}")

    def _prompt_problems(self, call: Call) -> Iterator[str]:
        needs = self._domain.needs(call, self._state.draft(call.server))
        for style in (FullStyle(), CompactStyle()):
            transcript = Transcript(self._history, self._domain, style)
            prompt = style.prompt(transcript, call, needs, self._state.draft(call.server))
            prompt.messages("")
            if not style.compact and not _FENCED.fullmatch(prompt.action.partition("**Action:**\n")[2]):
                yield "`action` must be one fenced block that no argument can close. Use `fence`."
        if (schema := self._domain.reply_schema(call, self._state.draft(call.server))) is not None:
            Schema(schema)

    def _result_problems(self, call: Call) -> Iterator[str]:
        outcomes: list[Outcome] = []
        for reply in _REPLIES:
            with suppress(UnusableReplyError):
                outcomes.append(from_observation(self._domain, call, reply, self._state.draft(call.server)))
        if exact := from_state(self._domain, call, self._state.draft(call.server)):
            outcomes.append(exact)
        failure = self._domain.error("no", self._world.servers[call.server])
        if not _is_result(failure) or not failure["isError"]:
            yield "`error` must return a result such as `error_result(message)`."
        if not all(_is_result(outcome.result) for outcome in outcomes):
            yield "`answer` and `read` must return a result such as `text_result(text)`."
        self.results += [outcome.result for outcome in outcomes]
        if outcomes:
            header = StepHeader(len(self.results), call.server, call.tool.name, call.arguments)
            self._history.append(outcomes[-1].as_draft("state").as_step(header))


def _is_result(result: Any) -> bool:
    blocks = as_mapping(result).get("content")
    return isinstance(blocks, list) and isinstance(result.get("isError"), bool) and all("type" in b for b in blocks)


def _sample(schema: Any, text: str, with_optional: bool) -> Any:
    """Return a value that fits a simple schema. `with_optional` adds the optional properties."""
    schema = as_mapping(schema)
    if choices := schema.get("enum"):
        return choices[(_TEXTS.index(text) * 2 + with_optional) % len(choices)]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(choices[0], text, with_optional)
    match schema.get("type"):
        case "object":
            properties = as_mapping(schema.get("properties"))
            keys = properties if with_optional else schema.get("required", ())
            return {key: _sample(properties.get(key), text, with_optional) for key in keys}
        case "array":
            return [_sample(schema.get("items"), text, with_optional)]
        case "integer" | "number":
            return schema.get("minimum", _TEXTS.index(text) - 1)
        case "boolean":
            return with_optional
    return text
