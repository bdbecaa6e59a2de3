"""Merging the fragments of a conversation into one sequence, in which each turn and each call appears once."""

from collections import Counter
from dataclasses import dataclass

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceEvent, TraceResult, TraceTurn
from aw_bridge.recording.importing.calls import MergedCall, OpenCalls
from aw_bridge.recording.importing.grouping import Group
from aw_bridge.recording.importing.identity import event_key, is_unique_id
from aw_bridge.recording.importing.tool_spans import ToolSpans


@dataclass(eq=False)
class MergedTurn:
    """A turn of the user or the agent, with the trace and the time at which it first appears."""

    turn: TraceTurn
    trace: str | None
    time: float | None
    is_aside: bool
    """Whether only model spans with no tools show it, as a guardrail's or a title writer's do."""


class Conversation:
    """The turns and calls that a group of fragments shows."""

    def __init__(self, group: Group) -> None:
        self.items: list[MergedTurn | MergedCall] = []
        """The turns and the calls, in the order in which they happened."""
        self.name: str | None = None
        """The id that the source gave the conversation, if any."""
        self.first_id: str | None = None
        """The id of the conversation's first record."""
        self.times: list[float] = []
        self.advice = ""
        """How to record content, if a model's span had none."""
        self._seen: dict[tuple[str, int], MergedTurn | MergedCall] = {}
        self._by_id: dict[str, MergedCall] = {}
        self._early_results: dict[str, TraceResult] = {}
        spans = list(group.fragments("tool"))
        self._tool_spans = ToolSpans(spans)
        self._merge(group, spans)

    def _merge(self, group: Group, spans: list[Fragment]) -> None:
        summaries = list(group.fragments("summary"))
        for fragment in (*summaries, *spans):
            self._note(fragment)
        for fragment in group.fragments("model"):
            self._note(fragment)
            self._add(fragment)
        self._drop_asides()
        shown = {(item.trace, _role(item.turn if isinstance(item, MergedTurn) else item.call)) for item in self.items}
        for summary in summaries:
            history, events = (
                [event for event in part if (summary.trace, _role(event)) not in shown]
                for part in (summary.history, summary.events)
            )
            self._add(summary._replace(history=history, events=events))
        self.items += self._tool_spans.add_to([item for item in self.items if isinstance(item, MergedCall)])
        if all(item.time is not None for item in self.items):
            self.items.sort(key=lambda item: item.time or 0)
        elif spans:  # with no times to go by, the last reply still follows the calls
            turns = [item for item in self.items if isinstance(item, MergedTurn)]
            self.items.sort(key=lambda item: bool(turns) and item is turns[-1] and item.turn.role == "assistant")

    def _note(self, fragment: Fragment) -> None:
        self._tool_spans.note_parent(fragment)
        self.name = fragment.session or self.name or fragment.trace or fragment.scope
        self.first_id = self.first_id or fragment.id
        self.times += [time for time in (fragment.started, fragment.ended) if time is not None]
        if fragment.kind == "model" and not (fragment.history or fragment.events):
            self.advice = fragment.advice

    def _add(self, fragment: Fragment) -> None:
        """Add what is new in a fragment. An event is old if an earlier fragment had as many of the same."""
        events = [*fragment.history, *fragment.events]
        # For an agent that was called as a tool, the "user" is the calling agent.
        keeps_turns = bool(events) and not self._tool_spans.contain(fragment)
        is_aside = fragment.kind == "model" and bool(fragment.trace and fragment.parent) and not fragment.tools
        is_aside &= all(isinstance(event, TraceTurn) for event in events)
        counts, open_calls = Counter[str](), OpenCalls()
        for index, event in enumerate(events):
            if isinstance(event, TraceResult):
                self._add_result(event, open_calls.take(event))
                continue
            if isinstance(event, TraceTurn):
                open_calls.end_batch()
                if not keeps_turns:
                    continue
            counts[key := event_key(event)] += 1
            is_output = index >= len(fragment.history)
            time = fragment.ended if is_output and fragment.ended is not None else fragment.started
            item = self._seen.get((key, counts[key]))
            if item is None or _is_said_again(item, fragment, index):
                item = self._seen[key, counts[key]] = self._new_item(event, fragment, time)
            elif item.time is not None and time is not None:
                item.time = min(item.time, time)
            if isinstance(item, MergedCall):
                item.was_seen_made |= is_output
                open_calls.add(item)
            else:
                item.is_aside &= is_aside
                is_aside = item.is_aside  # what follows a turn of the main conversation belongs to it too

    def _new_item(
        self, event: TraceTurn | TraceCall, fragment: Fragment, time: float | None
    ) -> MergedTurn | MergedCall:
        item: MergedTurn | MergedCall
        if isinstance(event, TraceTurn):
            item = MergedTurn(event, fragment.trace, time, is_aside=True)
        else:
            item = self._by_id[event.id] = MergedCall(event, fragment.trace, time, fragment.advice)
            item.shown = self._early_results.pop(event.id, None)
        self.items.append(item)
        return item

    def _add_result(self, result: TraceResult, call: MergedCall | None) -> None:
        if call := call or (self._by_id.get(result.id) if result.id else None):
            call.add_result(result)
        elif result.id:
            self._early_results[result.id] = result

    def _drop_asides(self) -> None:
        main = {item.trace for item in self.items if isinstance(item, MergedTurn) and not item.is_aside}
        self.items = [
            item for item in self.items if not (isinstance(item, MergedTurn) and item.is_aside and item.trace in main)
        ]


def _role(event: TraceEvent) -> str:
    return event.role if isinstance(event, TraceTurn) else "tool"


def _is_said_again(earlier: MergedTurn | MergedCall, fragment: Fragment, index: int) -> bool:
    """Whether a fragment's event is new although an equal one came earlier, as when a user says "yes" twice."""
    if isinstance(earlier, MergedCall) and is_unique_id(earlier.call.id):
        return False
    if not fragment.history:
        return fragment.kind == "model" and (isinstance(earlier, MergedTurn) or earlier.shown is not None)
    is_latest = index >= len(fragment.history) - isinstance(earlier, MergedTurn)
    return is_latest and earlier.trace != fragment.trace
