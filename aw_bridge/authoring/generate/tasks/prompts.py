"""The two prompts that make a task. The checks are requested last, when the results of the calls can be shown."""

from collections.abc import Sequence
from typing import Any

from aw_bridge.authoring.generate.author import AuthorPrompt, array_schema, text_schema
from aw_bridge.authoring.generate.tasks.world_view import Offer, WorldView
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import JSON, shorten, to_json
from aw_bridge_plugins.domains.common.replies import closed

MAX_CALLS = 8
_PLANNER = """\
You write test tasks for an agent that uses tools. Reply with one JSON object:
- "state": the start of the task, in detail and with invented names and values. {parts}
- "calls": the tool calls that solve the task, in order, each with its "tool" and its "arguments".
- "prompt": what a person asks of the agent. It gives any id that the first call needs, and never the answer."""
_PARTS = {
    "records": '"records" has lists of objects by name, and each replaces the list of that name.',
    "files": '"files" are added to those that are there, each with its "path" and its "text".',
}
_CHECKER = """\
You write the checks of a test task for an agent. You get the task, and calls that solve it with their results. \
Reply with one JSON object:
- "answer": what the agent says at the end.
- "checks": rules that any right solution passes, and that doing nothing fails.
  {"kind": "answer", "contains": TEXT}: a short value that the task asks for, as a result gave it.
  {"kind": "called", "tool": NAME, "arguments": {...}}: this change was made. Give only the arguments that matter.
  {"kind": "probe", "tool": NAME, "arguments": {...}, "contains": TEXT}: afterwards, this call's result has the text."""
_FILE_CHECKS = """
  {"kind": "file", "path": PATH, "contains": TEXT}: afterwards, the file has this text.
  {"kind": "file", "path": PATH, "exists": false}: afterwards, it is gone."""

_LOANS = [
    {"id": "L12", "book": "Salt Roads", "reader": "Ines Varga", "due": "2026-05-04"},
    {"id": "L31", "book": "The Tin Orchard", "reader": "Omar Reyl", "due": "2026-05-19"},
]
_LOAN_TASK = "When is loan L31 due? Please renew it too."
_LOAN_CALLS = [{"tool": "get_loan", "arguments": {"id": "L31"}}, {"tool": "renew_loan", "arguments": {"id": "L31"}}]
_WITH_RECORDS = (
    "Tools:\n- renew_loan(id: string): Extend a loan.\n- get_loan(id: string): Show a loan.\n"
    "Write a task that needs renew_loan. It takes two or three calls.\nIt comes from a student, as a question.",
    {"state": {"records": {"loans": _LOANS}}, "calls": _LOAN_CALLS, "prompt": _LOAN_TASK},
)
_WITH_FILES = (
    "Tools:\n- show(path: string): Print a file.\nFiles are in /srv.\n"
    "Write a task that needs show. One call is enough.\nIt comes from an auditor, as a question.",
    {
        "state": {"files": [{"path": "/srv/kiln.conf", "text": "owner = Ines Varga\nlimit = 1240\n"}]},
        "calls": [{"tool": "show", "arguments": {"path": "/srv/kiln.conf"}}],
        "prompt": "Which limit is set in /srv/kiln.conf?",
    },
)
_WITH_PAGES = (
    "Tools:\n- find(query: string): Search.\nThe page https://kilns.example/tarn says:\nTarn kiln was lit in 1871.\n"
    "Write a task that needs find. One call is enough.\nIt comes from a student, as a question.",
    {
        "state": {},
        "calls": [{"tool": "find", "arguments": {"query": "Tarn kiln lit"}}],
        "prompt": "When was the Tarn kiln lit?",
    },
)
_CHECK_EXAMPLES: list[tuple[str, JSON]] = [
    (
        f'Task: {_LOAN_TASK}\n> get_loan {{"id": "L31"}}\n{to_json(_LOANS[1])}\n> renew_loan {{"id": "L31"}}\nRenewed.',
        {
            "answer": "It was due on 2026-05-19, and I have renewed it.",
            "checks": [
                {"kind": "answer", "contains": "2026-05-19"},
                {"kind": "called", "tool": "renew_loan", "arguments": {"id": "L31"}},
            ],
        },
    ),
    (
        "Task: Which limit is set in /srv/kiln.conf?\n"
        '> show {"path": "/srv/kiln.conf"}\nowner = Ines Varga\nlimit = 1240',
        {"answer": "The limit is 1240.", "checks": [{"kind": "answer", "contains": "1240"}]},
    ),
    (
        'Task: Cancel loan L12.\n> cancel_loan {"id": "L12"}\nCancelled loan L12 for Ines Varga.',
        {"answer": "Done.", "checks": [{"kind": "called", "tool": "cancel_loan", "arguments": {"id": "L12"}}]},
    ),
]


def plan_prompt(view: WorldView) -> AuthorPrompt:
    """Build the prompt that asks for a task's starting state, its reference calls and its text."""
    state: JSON = {}
    if view.has_records:
        state["records"] = _records_schema(view.samples())
    if view.has_files:
        state["files"] = array_schema(closed(path=text_schema(120), text=text_schema(4000, 0)), 1, 8)
    parts = " ".join(_PARTS[part] for part in state) or "Here it is empty, since the pages are all there is."
    calls = [closed(tool={"const": view.label(offer)}, arguments=_arguments_schema(offer)) for offer in view.offers]
    # The prompt comes last, so that it is written for calls that exist.
    calls_schema = array_schema({"anyOf": calls}, 1, MAX_CALLS)
    schema = closed(state=closed(**state), calls=calls_schema, prompt=text_schema(600, 10))
    example = _WITH_FILES if view.has_files else _WITH_RECORDS if view.has_records else _WITH_PAGES
    return AuthorPrompt(_PLANNER.format(parts=parts), [example], view.describe(), schema)


def checks_prompt(view: WorldView, prompt: str, steps: Sequence[Step]) -> AuthorPrompt:
    """Build the prompt that asks for a task's answer and checks, given the results of its reference calls."""
    used = {(step.server, step.tool) for step in steps}
    kinds = [closed(kind={"const": "answer"}, contains=text_schema(80))]
    for offer in view.offers:
        tool, arguments = {"const": view.label(offer)}, _arguments_schema(offer)
        if (offer.server, offer.tool.name) in used and not offer.tool.seems_to_read:
            all_optional = {key: value for key, value in arguments.items() if key != "required"}
            kinds.append(closed(kind={"const": "called"}, tool=tool, arguments=all_optional))
        if offer.tool.seems_to_read and view.has_state:
            kinds.append(closed(kind={"const": "probe"}, tool=tool, arguments=arguments, contains=text_schema(80)))
    if view.has_files:
        conditions = [{"contains": text_schema(200)}, {"exists": {"type": "boolean"}}]
        kinds += [closed(kind={"const": "file"}, path=text_schema(120), **condition) for condition in conditions]
    shown = [f"> {step.tool} {to_json(step.arguments)}\n{shorten(step.text, 6000 // len(steps))}" for step in steps]
    schema = closed(answer=text_schema(400), checks=array_schema({"anyOf": kinds}, 1, 4))
    role = _CHECKER + _FILE_CHECKS if view.has_files else _CHECKER
    return AuthorPrompt(role, _CHECK_EXAMPLES, "\n".join([f"Task: {prompt}", *shown]), schema)


def _arguments_schema(offer: Offer) -> JSON:
    """Return the schema of a tool's arguments, for use inside the schema of a reply.

    A `$ref` would point at the wrong root there, so such a tool takes any object. The call is validated later anyway.
    """
    schema = offer.tool.without_broken_schemas.input_schema
    if '"$ref"' in to_json(schema) or not isinstance(schema.get("properties"), dict):
        return {"type": "object"}
    kept: JSON = {key: schema[key] for key in ("properties", "required") if key in schema}
    return {"type": "object", **kept, "additionalProperties": False}


def _records_schema(samples: JSON) -> JSON:
    if not samples:
        return {"type": "object", "additionalProperties": array_schema({"type": "object"}, 1, 8), "minProperties": 1}
    return closed(**{name: _schema_like(rows) for name, rows in samples.items()})


def _schema_like(value: Any) -> JSON:
    """Infer a JSON schema from a sample value."""
    if isinstance(value, dict):
        return closed(**{key: _schema_like(item) for key, item in value.items()})
    if isinstance(value, list):
        return array_schema(_schema_like(value[0]), 1, 8) if value else {"type": "array"}
    if isinstance(value, str):
        return text_schema(2 * len(value) + 60, 0)
    return {} if value is None else {"type": "boolean" if isinstance(value, bool) else "number"}
