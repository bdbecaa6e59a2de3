"""Trajectories in the Agent Trajectory Interchange Format."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped, TraceCall, TraceEvent, TraceResult
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import checked_objects, mapping, name_in, time_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in
from aw_bridge_plugins.trace_formats.importers.tool_calls import content_of

_ADVICE = "In ATIF, a call's result is the `content` of an entry in its step's `observation.results`."


class AtifTrajectories(Importer):
    """Reads one trajectory. The trajectory of a subagent inside it becomes an episode of its own."""

    name = "atif"
    description = "trajectories in the Agent Trajectory Interchange Format"
    envelopes = ("trajectories",)

    def recognises(self, record: JSON) -> bool:
        return str(record.get("schema_version")).startswith("ATIF")

    def read(self, record: JSON) -> Iterator[Fragment]:
        if not isinstance(record.get("steps"), list):
            raise ValueError("`steps` is not a list")
        skipped: list[Skipped] = []
        steps = checked_objects(record["steps"], "a step", skipped)
        subagents = checked_objects(record.get("subagent_trajectories"), "a subagent's trajectory", skipped)
        yield Fragment(
            [event for step in steps if not step.get("is_copied_context") for event in _step_events(step, skipped)],
            tools=tools_in(mapping(record.get("agent")).get("tool_definitions")),
            scope=name_in(record, "trajectory_id", "session_id"),
            advice=_ADVICE,
            skipped=skipped,
        )
        for inner in subagents:
            yield from self.read(inner)


def _step_events(step: JSON, skipped: list[Skipped]) -> Iterator[TraceEvent]:
    yield from events_in(
        {"role": step.get("source"), "content": step.get("message"), "timestamp": step.get("timestamp")}, skipped
    )
    calls = checked_objects(step.get("tool_calls"), "a tool call", skipped)
    for call in calls:
        if not (name := name_in(call, "function_name")):
            raise ValueError("a tool call has no `function_name`")
        arguments = mapping(call.get("extra")).get("raw", call.get("arguments"))
        yield TraceCall(name, arguments, name_in(call, "tool_call_id") or "", time=time_in(step, "timestamp"))
    results = checked_objects(mapping(step.get("observation")).get("results"), "a result", skipped)
    for result in results:
        call_id, content = name_in(result, "source_call_id") or "", result.get("content")
        if call_id or len(results) == len(calls):
            error = "" if mapping(result.get("extra")).get("is_error") is True else None
            yield TraceResult(None if content is None else content_of(content), call_id, error=error)
        elif content and step.get("source") != "system":
            skipped.append(Skipped("an observation with no `source_call_id`"))
