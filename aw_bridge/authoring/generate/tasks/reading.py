"""Parsing the author's replies into the parts of a task. A reply in the wrong form raises ValueError."""

from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aw_bridge.authoring.generate.tasks.prompts import MAX_CALLS
from aw_bridge.util.documents.base import dotted
from aw_bridge.util.values import JSON

_KEYS = {
    "answer": {"contains"},
    "called": {"tool", "arguments"},
    "probe": {"tool", "arguments", "contains"},
    "file": {"path", "contains", "exists"},
}
"""The keys that each kind of check may have. A model's check can't name code to run, or a folder of this machine."""
_MAX_WORDS = 6
_Shape = TypeVar("_Shape", bound=BaseModel)


class _Reply(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _File(_Reply):
    path: str = Field(min_length=1)
    text: str = ""


class _State(_Reply):
    records: JSON = {}
    files: list[_File] | dict[str, str] = []


class PlannedCall(_Reply):
    """One of the reference calls that solve a task."""

    tool: str
    arguments: JSON = {}


class _PlanReply(_Reply):
    state: _State = _State()
    prompt: str = Field(pattern=r"\S\s+\S|[^\x00-\x7f]{4}")
    calls: list[PlannedCall] = Field(min_length=1, max_length=MAX_CALLS)


class _ChecksReply(_Reply):
    answer: str
    checks: list[JSON] = Field(min_length=1, max_length=8)


class TaskPlan(NamedTuple):
    """A proposed task, before it has checks."""

    prompt: str
    state: JSON
    calls: list[PlannedCall]


def read_plan(reply: JSON) -> TaskPlan:
    plan = _validate(_PlanReply, reply)
    given = plan.state.files
    files = given if isinstance(given, dict) else {file.path: file.text for file in given}
    state = {key: value for key, value in {"records": plan.state.records, "files": files}.items() if value}
    return TaskPlan(plan.prompt.strip(), state, plan.calls)


def read_checks(reply: JSON) -> tuple[str, list[JSON]]:
    """Return the reference answer and the checks in a reply, without any keys that the author may not set."""
    parsed, checks = _validate(_ChecksReply, reply), list[JSON]()
    for check in parsed.checks:
        kind = check.get("kind")
        if not isinstance(kind, str) or kind not in _KEYS:
            raise ValueError(f"a check is of the kind {kind!r}, which was not offered")
        if "tool" in _KEYS[kind] and not isinstance(check.get("tool"), str):
            raise ValueError("a check names no tool")
        if kind != "answer":
            checks.append({key: value for key, value in check.items() if key in {"kind", *_KEYS[kind]} and value != {}})
            continue
        for value in given if isinstance(given := check.get("contains"), list) else [given]:
            if not isinstance(value, str | int | float) or not 0 < len(str(value).split()) <= _MAX_WORDS:
                raise ValueError("an answer is checked for a short value")
            checks.append({"kind": kind, "contains": str(value).strip()})
    return parsed.answer.strip(), checks


def _validate(shape: type[_Shape], reply: Any) -> _Shape:
    try:
        return shape.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{dotted(first['loc'])}: {first['msg']}") from None
