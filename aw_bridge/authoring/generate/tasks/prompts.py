"""The two requests that make a task. Its checks are asked for last, once the real results can be shown."""

from collections.abc import Sequence
from typing import Any

from aw_bridge.authoring.generate.author import Brief, several, text
from aw_bridge.authoring.generate.tasks.world_view import Offer, WorldView
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import JSON, shorten, to_json
from aw_bridge_plugins.domains.common.replies import closed

MOST_CALLS = 8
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
_CHECKED: list[tuple[str, JSON]] = [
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


def for_a_plan(setting: WorldView) -> Brief:
    state: JSON = {}
    if setting.has_records:
        state["records"] = _records(setting.samples())
    if setting.has_files:
        state["files"] = several(closed(path=text(120), text=text(4000, 0)), 1, 8)
    parts = " ".join(_PARTS[part] for part in state) or "Here it is empty, since the pages are all there is."
    calls = [closed(tool={"const": setting.label(offer)}, arguments=_arguments(offer)) for offer in setting.offers]
    # The prompt comes last, so that it is written for calls that exist.
    schema = closed(state=closed(**state), calls=several({"anyOf": calls}, 1, MOST_CALLS), prompt=text(600, 10))
    example = _WITH_FILES if setting.has_files else _WITH_RECORDS if setting.has_records else _WITH_PAGES
    return Brief(_PLANNER.format(parts=parts), [example], setting.describe(), schema)


def for_checks(setting: WorldView, prompt: str, steps: Sequence[Step]) -> Brief:
    used = {(step.server, step.tool) for step in steps}
    kinds = [closed(kind={"const": "answer"}, contains=text(80))]
    for offer in setting.offers:
        tool = {"const": setting.label(offer)}
        if (offer.server, offer.tool.name) in used and not offer.tool.seems_to_read:
            some = {key: value for key, value in _arguments(offer).items() if key != "required"}
            kinds.append(closed(kind={"const": "called"}, tool=tool, arguments=some))
        if offer.tool.seems_to_read and setting.has_state:
            kinds.append(closed(kind={"const": "probe"}, tool=tool, arguments=_arguments(offer), contains=text(80)))
    if setting.has_files:
        ends = [{"contains": text(200)}, {"exists": {"type": "boolean"}}]
        kinds += [closed(kind={"const": "file"}, path=text(120), **end) for end in ends]
    shown = [f"> {step.tool} {to_json(step.arguments)}\n{shorten(step.text, 6000 // len(steps))}" for step in steps]
    schema = closed(answer=text(400), checks=several({"anyOf": kinds}, 1, 4))
    return Brief(_CHECKER + _FILE_CHECKS * setting.has_files, _CHECKED, "\n".join([f"Task: {prompt}", *shown]), schema)


def _arguments(offer: Offer) -> JSON:
    """A reference would point at the root of the wrong schema. Arguments are checked when the call is made anyway."""
    schema = offer.tool.without_broken_schemas.input_schema
    if '"$ref"' in to_json(schema) or not isinstance(schema.get("properties"), dict):
        return {"type": "object"}
    kept: JSON = {key: schema[key] for key in ("properties", "required") if key in schema}
    return {"type": "object", **kept, "additionalProperties": False}


def _records(samples: JSON) -> JSON:
    if not samples:
        return {"type": "object", "additionalProperties": several({"type": "object"}, 1, 8), "minProperties": 1}
    return closed(**{name: _like(rows) for name, rows in samples.items()})


def _like(value: Any) -> JSON:
    if isinstance(value, dict):
        return closed(**{key: _like(item) for key, item in value.items()})
    if isinstance(value, list):
        return several(_like(value[0]), 1, 8) if value else {"type": "array"}
    if isinstance(value, str):
        return text(2 * len(value) + 60, 0)
    return {} if value is None else {"type": "boolean" if isinstance(value, bool) else "number"}
