"""Trajectories in the Agent Trajectory Interchange Format, one on each line."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from aw_bridge.plugin import JSON, Exchange, Exported, Exporter, ExportNotes, Step, Utterance
from aw_bridge_plugins.trace_formats.shown import call_of, in_order, message_key, text_of
from aw_bridge_plugins.trace_formats.tables import about, write_rows


class Atif(Exporter):
    """Exports each episode as one ATIF trajectory."""

    name = "atif"

    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes:
        return ExportNotes(write_rows(map(_trajectory, episodes), path, None))


def _trajectory(episode: Exported) -> JSON:
    summary, exchanges = episode.summary, episode.exchanges()
    steps = [{"step_id": number} | step for number, step in enumerate(_steps(episode), 1)]
    offered = {json.dumps(tool): tool for exchange in exchanges for tool in exchange.tools}
    totals = {
        f"total_{name}": sum(getattr(exchange.call, name) or 0 for exchange in exchanges)
        for name in ("prompt_tokens", "completion_tokens")
        if exchanges
    }
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": summary.id,
        "trajectory_id": summary.id,
        "agent": {"name": "unknown", "version": "unknown", "tool_definitions": [*(offered or episode.tools).values()]},
        "steps": steps,
        "final_metrics": totals | {"total_steps": len(steps), "extra": {"reward": summary.reward}},
        "extra": about(episode) | summary.model_dump(include={"passed", "run", "real"}),
    }


def _steps(episode: Exported) -> Iterator[JSON]:
    """Yield the model's turns, and between them the tool calls that the agent made by itself."""
    exchanges, pending, answer = episode.exchanges(), list(episode.steps), episode.summary.answer
    if not exchanges:
        yield from (_own_call(item, episode) if isinstance(item, Step) else _turn(item) for item in in_order(episode))
        return
    emitted: Counter[str] = Counter()
    if exchanges[0].call.after_step:
        yield {"source": "user", "message": episode.prompt or "", "timestamp": _time(episode.summary.started)}
    for number, exchange in enumerate(exchanges):
        while pending and pending[0].number <= exchange.call.after_step:
            yield _own_call(pending.pop(0), episode)
        seen: Counter[str] = Counter()
        for message in exchange.messages:
            seen[key := json.dumps(message_key(message))] += 1
            if message["role"] in ("system", "user") and seen[key] > emitted[key]:
                yield {"source": message["role"], "message": message["content"]}
        emitted |= seen
        follow_up = next((later for later in exchanges[number + 1 :] if _continues(later, exchange)), None)
        yield _model_turn(exchange, pending, follow_up)
    yield from (_own_call(step, episode) for step in pending)
    if answer and exchanges[-1].reply["content"].strip() != answer.strip():
        yield {"source": "agent", "message": answer}


def _turn(said: Utterance) -> JSON:
    turn = {"source": "user" if said.role == "user" else "agent", "message": said.text}
    return turn | {"timestamp": _time(said.started)} if said.started else turn


def _continues(later: Exchange, exchange: Exchange) -> bool:
    added = later.messages[len(exchange.messages) :]
    return bool(added) and message_key(added[0]) == message_key(exchange.reply)


def _model_turn(exchange: Exchange, pending: list[Step], follow_up: Exchange | None) -> JSON:
    """Return one turn of the model, and remove the steps that its tool calls became from `pending`.

    `follow_up` is the next exchange of the same conversation, which has the results as the model saw them.
    """
    # Only the added messages count, since some servers use the same ids in every turn.
    added = follow_up.messages[len(exchange.messages) :] if follow_up else []
    results = {message.get("tool_call_id"): message["content"] for message in added if message["role"] == "tool"}
    reply, call = exchange.reply, exchange.call
    metrics: JSON = {"prompt_tokens": call.prompt_tokens, "completion_tokens": call.completion_tokens}
    if tokens := call.tokens:
        metrics |= {"prompt_token_ids": tokens.prompt, "completion_token_ids": tokens.sampled}
        metrics["logprobs"] = tokens.logprobs
    model = call.response.get("model") if isinstance(call.response, dict) else None
    turn: JSON = {"source": "agent", "message": reply["content"], "timestamp": _time(call.started), "metrics": metrics}
    turn |= {"model_name": model and str(model), "reasoning_content": reply.get("reasoning_content")}
    calls, observed = [], []
    for number, tool_call in enumerate(reply.get("tool_calls", ())):
        calls.append(written := _tool_call(tool_call | {"id": tool_call["id"] or f"unnamed_{number}"}))
        named = [step for step in pending if written["function_name"].endswith(step.tool)]
        named = [step for step in named if follow_up is None or step.number <= follow_up.call.after_step]
        step = next((step for step in named if step.arguments == written["arguments"]), named[0] if named else None)
        if step:
            pending.remove(step)
        if step or tool_call["id"] in results:
            observed.append(_result(written, results.get(tool_call["id"]), step))
    return turn | {"llm_call_count": 1} | ({"tool_calls": calls, "observation": {"results": observed}} if calls else {})


def _own_call(step: Step, episode: Exported) -> JSON:
    call = _tool_call(call_of(step, episode))
    turn = {"source": "agent", "message": "", "timestamp": _time(step.started) if step.started else None}
    return turn | {"tool_calls": [call], "observation": {"results": [_result(call, None, step)]}}


def _tool_call(call: JSON) -> JSON:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    given = {"arguments": arguments} if isinstance(arguments, dict) else {"arguments": {}, "extra": {"raw": arguments}}
    return {"tool_call_id": str(call["id"]), "function_name": str(name)} | given


def _result(call: JSON, shown: str | None, step: Step | None) -> JSON:
    result = {"source_call_id": call["tool_call_id"], "content": text_of(step) if step and shown is None else shown}
    return result | ({"extra": {"is_error": step.is_error, "fault": step.fault, "source": step.source}} if step else {})


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
