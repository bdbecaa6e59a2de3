"""A Redis server as a domain. GET and SET are exact where they can be, and the model answers all other commands."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from aw_bridge.plugin import (
    JSON,
    Call,
    Demonstration,
    Domain,
    Known,
    Scope,
    Server,
    State,
    Tool,
    UnusableReplyError,
    error_result,
    fence,
    hookimpl,
    text_result,
)

_TOOL = Tool(
    name="redis",
    description="Run one Redis command, and return what redis-cli prints.",
    inputSchema={"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
_READS = {"GET", "MGET", "STRLEN", "EXISTS", "TYPE", "TTL", "KEYS", "SCAN", "DBSIZE", "PING"}
_REPLY = re.compile(r'OK|PONG|"|\(\w+[ )]| *\d+\) |string|list|set|hash|none')


class Redis(Domain):
    name = "redis"
    role = "You are a Redis server. Each turn is a command. Predict exactly what redis-cli prints, and nothing else."
    starter = Path(__file__).with_name("starter.yaml")

    def tools(self, server: Server) -> Sequence[Tool]:
        return [_TOOL]

    def action(self, scope: Scope, call: Call) -> str:
        return fence(_command(call), "redis")

    def compact_action(self, scope: Scope, call: Call) -> str:
        return _command(call)

    def demonstration(self, scope: Scope) -> Demonstration:
        turns = [("INCR hits", "(integer) 8"), ("GET hits", '"8"'), ("GET nope", "(nil)"), ("KEYS h*", '1) "hits"')]
        return Demonstration(self.role, State(records={"strings": {"hits": "7"}}), turns)

    def answer(self, call: Call, known: Known) -> JSON | None:
        strings = _strings(known)
        match _words(call):
            case ["GET", key] if key in strings:
                return text_result(json.dumps(str(strings[key])))
            case ["SET", key, value]:
                known.remember("strings", strings | {key: value})
                return text_result("OK")
        return None

    def forget(self, call: Call, known: Known) -> None:
        """Redis changes no files, and a command that is not a plain read may change any key."""
        if _READS.isdisjoint(_words(call)[:1]):
            known.remember("strings", {})

    def read(self, call: Call, observation: str, known: Known) -> JSON:
        reply = observation.strip()
        if not _REPLY.match(reply):
            raise UnusableReplyError('redis-cli prints OK, "text", (integer) N, (nil), (error) ... or a numbered list')
        match _words(call):
            case ["GET", key] if value := re.fullmatch(r'"([^"\\]*)"', reply):
                known.remember("strings", _strings(known) | {key: value[1]})
        return error_result(reply) if reply.startswith("(error)") else text_result(reply)


def _command(call: Call) -> str:
    return str(call.arguments["command"])


def _words(call: Call) -> list[str]:
    try:
        name, *arguments = shlex.split(_command(call))
    except ValueError:
        return []
    return [name.upper(), *arguments]


def _strings(known: Known) -> JSON:
    return dict(known.recall("strings", known.state.records.get("strings", {})))


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(Redis())
