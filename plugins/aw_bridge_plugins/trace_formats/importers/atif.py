"""Trajectories in the Agent Trajectory Interchange Format."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, TraceCall, TraceEvent, TraceResult
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import mapping, name_in, objects, time_in
from aw_bridge_plugins.trace_formats.importers.messages import content_of, events_in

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
        steps = [step for step in objects(record["steps"]) if not step.get("is_copied_context")]
        yield Fragment(
            [event for step in steps for event in _step_events(step)],
            tools=tools_in(mapping(record.get("agent")).get("tool_definitions")),
            scope=name_in(record, "trajectory_id", "session_id"),
            advice=_ADVICE,
        )
        for inner in objects(record.get("subagent_trajectories")):
            yield from self.read(inner)


def _step_events(step: JSON) -> Iterator[TraceEvent]:
    yield from events_in(
        [{"role": step.get("source"), "content": step.get("message"), "timestamp": step.get("timestamp")}]
    )
    calls = objects(step.get("tool_calls"))
    for call in calls:
        if not (name := name_in(call, "function_name")):
            raise ValueError("a tool call has no `function_name`")
        arguments = mapping(call.get("extra")).get("raw", call.get("arguments"))
        yield TraceCall(name, arguments, name_in(call, "tool_call_id") or "", time=time_in(step, "timestamp"))
    results = objects(mapping(step.get("observation")).get("results"))
    for result in results:
        call_id = name_in(result, "source_call_id") or ""
        if call_id or len(results) == len(calls):  # otherwise it is about the step as a whole
            error = "" if mapping(result.get("extra")).get("is_error") is True else None
            yield TraceResult(
                None if result.get("content") is None else content_of(result["content"]), call_id, error=error
            )
