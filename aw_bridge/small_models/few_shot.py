"""Few-shot prompts that show a small model how the real server answered the calls most like this one."""

import re
from collections.abc import Sequence

from aw_bridge.engine.domain.domain import Primer
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.comparing import similarity
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import Example, Server
from aw_bridge.small_models.retrieval import DATA
from aw_bridge.util.values import JSON, as_code, members, one_line, parse_container

_ROLE = "You are a server. Each message is a tool call. Reply with only its result."
_SHOWN_EXAMPLES = 3
_MAX_TOKENS = 1024


def few_shot_primer(call: Call, server: Server, given: Sequence[str]) -> Primer:
    """Build a primer from the tool's most similar recorded examples. `given` has the facts relevant to the call."""
    examples = [example for example in server.examples if example.tool == call.tool.name and example.given is not None]
    question, situation = _question(call.tool.name, call.arguments, given), situation_of(given)

    def similarity_to_call(example: Example) -> float:
        return similarity(_question(example.tool, example.arguments, example.given or ()), question)

    alike = [example for example in examples if situation_of(example.given or ()) == situation]
    # A small model can't tell that, say, a ticket's id was passed as an order's. So it is shown only examples that
    # end, in success or failure, like those whose arguments match the same fields of the data.
    links = _links(call.arguments, given)
    if outcomes := {example.error for example in alike if _links(example.arguments, example.given or ()) == links}:
        alike = [example for example in alike if example.error in outcomes]
    chosen = sorted(alike or examples, key=similarity_to_call)[-_SHOWN_EXAMPLES:]  # the last one counts most
    turns = [(_question(e.tool, e.arguments, e.given or ()), _reply(e)) for e in chosen]
    longest = max(len(text) for text in (question, *(reply for _, reply in turns)))
    return Primer(_ROLE, turns, question, max_tokens=min(64 + longest, _MAX_TOKENS))


def has_recorded_examples(call: Call, server: Server) -> bool:
    return any(example.tool == call.tool.name and example.given is not None for example in server.examples)


def situation_of(given: Sequence[str]) -> frozenset[str]:
    """Return the kinds of fact among `given`, ignoring their values."""
    return frozenset(re.sub(r"(?s)^(Since: \w+|Data: \{\"\w+|\w+).*", r"\1", line) for line in given)


def _links(arguments: JSON, given: Sequence[str]) -> set[tuple[str, str]]:
    """Return the pairs of an argument and a field of the given data that have the same value."""
    rows = [parse_container(line.removeprefix(DATA)) for line in given if line.startswith(DATA)]
    fields = [field for row in rows for field in members(row)]
    return {(name, str(key)) for name, value in arguments.items() for key, held in fields if held == value}


def _question(tool: str, arguments: JSON, given: Sequence[str]) -> str:
    return "\n".join([*given, as_code(tool, arguments)])


def _reply(example: Example) -> str:
    return one_line(reading.example_observation(example)).rstrip()
