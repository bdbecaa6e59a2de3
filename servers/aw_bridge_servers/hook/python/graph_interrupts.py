"""Putting a graph's interrupt to the user as a question, and resuming the graph with the answer."""

from __future__ import annotations

import importlib
import json
from contextlib import suppress
from typing import Any

from .consent import is_plain_yes


def question_of(state: Any) -> str:
    """Return what a paused graph asks. Of several interrupts, the first is asked first."""
    if not state.interrupts:  # a breakpoint, such as `interrupt_before=["tools"]`
        return _may_i([(call["name"], call["args"]) for call in _pending_calls(state)]) or "May I go on?"
    value = state.interrupts[0].value
    if actions := _actions(value):
        return _may_i([(action["name"], action.get("args")) for action in actions])
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


async def resumed(graph: Any, state: Any, answer: str) -> Any:
    """Return the input that resumes a paused graph."""
    agrees = is_plain_yes(answer)
    if not state.interrupts:
        if not agrees:
            await _refuse_at_a_breakpoint(graph, state, answer)
        return None
    interrupt = state.interrupts[0]
    value: Any = answer
    if actions := _actions(interrupt.value):
        value = {
            "decisions": [{"type": "approve"} if agrees else {"type": "reject", "message": answer} for _ in actions]
        }
    elif (getattr(interrupt, "response_schema", None) or {}).get("type") == "boolean":
        value = agrees
    if (answer in ("true", "false") and not actions) or answer.startswith("{"):
        with suppress(ValueError):
            value = json.loads(answer)
    return importlib.import_module("langgraph.types").Command(resume={interrupt.id: value})


async def _refuse_at_a_breakpoint(graph: Any, state: Any, answer: str) -> None:
    """Skip the node that the graph waits before. Its tool calls get the user's words as their result."""
    refusal = f"The user did not allow this, and said: {answer}"
    results = [{"role": "tool", "tool_call_id": call["id"], "content": refusal} for call in _pending_calls(state)]
    await graph.aupdate_state(state.config, {"messages": results} if results else None, as_node=state.next[0])


def _actions(value: Any) -> list[dict[str, Any]]:
    """Return the tool calls that LangChain's human-in-the-loop middleware wants approved."""
    return list(value.get("action_requests", ())) if isinstance(value, dict) else []


def _pending_calls(state: Any) -> list[dict[str, Any]]:
    messages = state.values.get("messages") if isinstance(state.values, dict) else None
    return list(getattr(messages[-1], "tool_calls", ())) if messages else []


def _may_i(calls: list[tuple[str, Any]]) -> str:
    described = (f"{name} with {json.dumps(arguments, ensure_ascii=False, default=str)}" for name, arguments in calls)
    return f"Please confirm: may I call {' and '.join(described)}?" if calls else ""
