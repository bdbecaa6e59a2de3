"""Small traces to import, and what the store holds afterwards."""

import json
from contextlib import closing
from pathlib import Path

from aw_bridge.engine.store.store import Store
from aw_bridge.wiring.options import DEFAULT_STORE


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def called(name, arguments, result, call_id="call_1"):
    """A call and its result, as two messages of Chat Completions."""
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def write_lines(*records, name="traces.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def span(span_id, attributes, start, end=None, *, trace="t1", parent=None, **more):
    times = {"start_time": (1_700_000_000 + start) * 10**9, "end_time": (1_700_000_000 + (end or start + 1)) * 10**9}
    return {"trace_id": trace, "span_id": span_id, "parent_span_id": parent, "attributes": attributes} | times | more


def tool_span(span_id, name, arguments, result, start, end=None, *, attributes=None, **more):
    fields = {"operation.name": "execute_tool", "tool.name": name, "tool.call.result": result}
    fields["tool.call.arguments"] = None if arguments is None else json.dumps(arguments)
    given = {f"gen_ai.{key}": value for key, value in fields.items() if value is not None}
    return span(span_id, given | (attributes or {}), start, end, **more)


def opened():
    return closing(Store(Path(DEFAULT_STORE)))


def stored():
    """Each episode in order: a turn as (role, text), a step as (tool, arguments, text) and "error" if it failed."""
    episodes = []
    with opened() as store:
        for entry in store.entries():
            items = [
                (step.number, (step.tool, step.arguments, step.text, *(["error"] if step.is_error else [])))
                for step in store.steps(entry.key)
            ]
            items += [(said.after_step, (said.role, said.text)) for said in store.dialogue.utterances(entry.key)]
            episodes.append([item for _, item in sorted(items, key=lambda pair: pair[0])])
    return episodes


def steps(episode=0):
    with opened() as store:
        return store.steps(list(store.entries())[episode].key)


def tools(server="tools"):
    with opened() as store:
        return store.world(list(store.entries())[-1].world_hash).servers[server].tools_by_name
