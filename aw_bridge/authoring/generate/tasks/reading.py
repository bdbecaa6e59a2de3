"""An author's replies, as parts of a task. What does not have the form that was asked for raises ValueError."""

from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aw_bridge.authoring.generate.tasks.prompts import MOST_CALLS
from aw_bridge.util.documents.base import dotted
from aw_bridge.util.values import JSON

_KEYS = {
    "answer": {"contains"},
    "called": {"tool", "arguments"},
    "probe": {"tool", "arguments", "contains"},
    "file": {"path", "contains", "exists"},
}
"""A model's checks are rules alone. It can't name code to run, or a folder of this machine."""
_MOST_WORDS = 6
_Shape = TypeVar("_Shape", bound=BaseModel)


class _Written(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _File(_Written):
    path: str = Field(min_length=1)
    text: str = ""


class _State(_Written):
    records: JSON = {}
    files: list[_File] | dict[str, str] = []


class PlannedCall(_Written):
    tool: str
    arguments: JSON = {}


class _Plan(_Written):
    state: _State = _State()
    prompt: str = Field(pattern=r"\S\s+\S|[^\x00-\x7f]{4}")
    calls: list[PlannedCall] = Field(min_length=1, max_length=MOST_CALLS)


class _Checked(_Written):
    answer: str
    checks: list[JSON] = Field(min_length=1, max_length=8)


class TaskPlan(NamedTuple):
    prompt: str
    state: JSON
    calls: list[PlannedCall]


def read_plan(reply: JSON) -> TaskPlan:
    plan = _shaped(_Plan, reply)
    given = plan.state.files
    files = given if isinstance(given, dict) else {file.path: file.text for file in given}
    state = {key: value for key, value in {"records": plan.state.records, "files": files}.items() if value}
    return TaskPlan(plan.prompt.strip(), state, plan.calls)


def read_checks(reply: JSON) -> tuple[str, list[JSON]]:
    checked, checks = _shaped(_Checked, reply), list[JSON]()
    for check in checked.checks:
        kind = check.get("kind")
        if not isinstance(kind, str) or kind not in _KEYS:
            raise ValueError(f"a check is of the kind {kind!r}, which was not offered")
        if "tool" in _KEYS[kind] and not isinstance(check.get("tool"), str):
            raise ValueError("a check names no tool")
        if kind != "answer":
            checks.append({key: value for key, value in check.items() if key in {"kind", *_KEYS[kind]} and value != {}})
            continue
        for value in given if isinstance(given := check.get("contains"), list) else [given]:
            if not isinstance(value, str | int | float) or not 0 < len(str(value).split()) <= _MOST_WORDS:
                raise ValueError("an answer is checked for a short value")
            checks.append({"kind": kind, "contains": str(value).strip()})
    return checked.answer.strip(), checks


def _shaped(shape: type[_Shape], reply: Any) -> _Shape:
    try:
        return shape.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{dotted(first['loc'])}: {first['msg']}") from None
