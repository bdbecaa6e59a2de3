"""LangSmith's runs, flat or with their children inside them."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped, TraceCall
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import input_of, mapping, name_in, objects, parsed, time_in
from aw_bridge_plugins.trace_formats.importers.payloads import (
    request_events,
    response_events,
    tool_output,
    with_summary,
)

_ADVICE = (
    "LangSmith records arguments and results unless they are hidden. "
    "Run the agent with LANGSMITH_HIDE_INPUTS=false and LANGSMITH_HIDE_OUTPUTS=false."
)


class LangSmith(Importer):
    """Reads one run, and the runs inside it."""

    name = "langsmith"
    description = "LangSmith runs"
    envelopes = ("runs", "child_runs")

    def recognises(self, record: JSON) -> bool:
        return "run_type" in record and not {"id", "trace_id", "inputs"}.isdisjoint(record)

    def read(self, record: JSON) -> Iterator[Fragment]:
        return _runs(record, None)


def _runs(run: JSON, outer: Fragment | None) -> Iterator[Fragment]:
    extra, inputs, outputs = mapping(parsed(run.get("extra"))), parsed(run.get("inputs")), parsed(run.get("outputs"))
    skipped: list[Skipped] = []
    fragment = Fragment(
        kind="summary",
        trace=name_in(run, "trace_id") or (outer.trace if outer else name_in(run, "parent_run_id", "id")),
        # The run's own `session_id` is its project.
        session=name_in(mapping(extra.get("metadata")), "thread_id", "session_id", "conversation_id"),
        id=name_in(run, "id"),
        parent=name_in(run, "parent_run_id") or (outer.id if outer else None),
        started=time_in(run, "start_time"),
        ended=time_in(run, "end_time"),
        advice=_ADVICE,
        skipped=skipped,
    )
    kind = str(run.get("run_type")).lower()
    if kind == "tool" and (name := name_in(run, "name")):
        output = outputs["output"] if mapping(outputs).keys() == {"output"} else outputs or None
        # An error is the exception, followed by its traceback.
        error = str(run["error"]).partition("Traceback (most recent")[0].strip() if run.get("error") else None
        result = tool_output(output, error)
        is_bare = mapping(inputs).keys() == {"input"} and str(inputs["input"]).startswith("{'")
        arguments = input_of(inputs["input"] if is_bare else inputs)
        call = TraceCall(name, arguments, name_in(extra, "tool_call_id") or result.id)
        yield fragment._replace(kind="tool", events=[call, result])
    elif kind == "tool":
        yield fragment._replace(skipped=[Skipped("a tool's run with no name")])
    elif kind in ("llm", "chat_model"):
        tools = tools_in(mapping(extra.get("invocation_params")).get("tools") or mapping(inputs).get("tools"))
        yield fragment._replace(
            kind="model", history=request_events(inputs, skipped), events=response_events(outputs, skipped), tools=tools
        )
    elif fragment.parent is None:
        yield with_summary(fragment, inputs, outputs, skipped)
    else:
        yield fragment
    for child in objects(run.get("child_runs")):
        yield from _runs(child, fragment)
