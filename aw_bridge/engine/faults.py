"""What a fault plugin provides, and when a fault strikes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from aw_bridge.engine.errors import suggest
from aw_bridge.engine.schemas import Schema
from aw_bridge.engine.steps import Call, Step
from aw_bridge.engine.values import JSON, derive_seed, to_json
from aw_bridge.engine.world import Section, World


class Target(Section):
    """Which calls a fault or a check is about."""

    server: str | None = None
    tool: str = "*"
    """A name or a glob."""
    arguments: JSON = {}
    """Arguments that the call must have, with these values."""

    def matches(self, server: str, tool: str, arguments: JSON) -> bool:
        return (
            self.server in (None, server)
            and fnmatchcase(tool, self.tool)
            and all(key in arguments and arguments[key] == value for key, value in self.arguments.items())
        )

    def problem_in(self, world: World) -> str | None:
        """Why this can't apply to `world`, or None."""
        if self.server is not None and self.server not in world.servers:
            return f"there is no server {self.server!r}. {suggest(self.server, world.servers)}"
        tools = [t for name, server in world.servers.items() if self.server in (None, name) for t in server.tools]
        chosen = [tool for tool in tools if fnmatchcase(tool.name, self.tool)]
        if self.tool != "*" and not chosen:
            return f"no tool matches {self.tool!r}. {suggest(self.tool, {tool.name for tool in tools})}"
        declared = [tool.input_schema.get("properties") for tool in chosen]
        # A slip here would never match, and a check with `times: 0` would then always pass.
        for key, value in self.arguments.items() if declared and all(isinstance(d, dict) for d in declared) else ():
            schemas = [properties[key] for properties in declared if properties and key in properties]
            if not schemas:
                return f"{self.tool} has no argument {key!r}. {suggest(key, {k for d in declared for k in d or ()})}"
            problems = [_type_problem(schema, value) for schema in schemas]
            if all(problems):
                return f"no call can have this {key!r}: {problems[0]}."
        return None


def _type_problem(schema: Any, value: Any) -> str | None:
    try:
        return Schema({key: schema[key] for key in ("type", "enum") if key in schema}).problem(value)
    except (ValueError, TypeError):
        return None  # an unchecked tool's


class Fault(Target):
    """A kind of thing that goes wrong. A subclass gives `kind` a default and overrides `before` or `after`."""

    kind: str
    on_call: int | None = Field(default=None, ge=1)
    """Strike only on this matching call, counted from 1."""
    probability: float = Field(default=1, ge=0, le=1)

    def before(self, call: Call) -> str | None:
        """The error that the agent gets instead of the call happening, or None to let it happen."""
        return None

    def after(self, call: Call, result: JSON) -> JSON | None:
        """What the agent is shown instead of the true result, or None to show the truth."""
        return None


def striking(faults: Sequence[Fault], call: Call, steps: Sequence[Step], seed: int) -> list[Fault]:
    return [fault for fault in faults if _strikes(fault, call, steps, seed)]


def _strikes(fault: Fault, call: Call, steps: Sequence[Step], seed: int) -> bool:
    this = (call.server, call.tool.name, call.arguments)
    if not fault.matches(*this):
        return False
    earlier = [(s.server, s.tool, s.arguments) for s in steps if s.source not in ("invalid", "simulator_error")]
    if fault.on_call is not None and fault.on_call != 1 + sum(fault.matches(*other) for other in earlier):
        return False
    # The draw ignores unrelated calls and other faults, so runs with one seed stay paired when those differ.
    arguments = to_json(sorted(call.arguments.items()))
    draw = derive_seed(
        seed, fault.model_dump(exclude_defaults=True), fault.kind, this[:2], arguments, earlier.count(this)
    )
    return draw < fault.probability * 2**31
