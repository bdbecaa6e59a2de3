"""Merging the fragments of a conversation into one sequence, in which each turn and each call appears once."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceEvent, TraceResult, TraceTurn
from aw_bridge.recording.importing.calls import MergedCall, OpenCalls, is_result_of
from aw_bridge.recording.importing.grouping import Group
from aw_bridge.recording.importing.identity import event_key, is_unique_id
from aw_bridge.recording.importing.leftovers import Leftovers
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
        self.may_lack_calls = False
        """Whether an importer skipped something that may have been a call or a result."""
        self.leftovers = Leftovers()
        self._seen: dict[tuple[str, int], MergedTurn | MergedCall] = {}
        self._by_id: dict[str, MergedCall] = {}
        spans = list(group.fragments("tool"))
        self._tool_spans = ToolSpans(spans)
        self._merge(group, spans)

    def _merge(self, group: Group, spans: list[Fragment]) -> None:
        summaries = list(group.fragments("summary"))
        for fragment in (*summaries, *spans):
            self._take_metadata(fragment)
        for fragment in group.fragments("model"):
            self._take_metadata(fragment)
            self._add(fragment)
        self._drop_asides()
        shown = {(item.trace, _role(item.turn if isinstance(item, MergedTurn) else item.call)) for item in self.items}
        for summary in summaries:
            history, events = (
                [event for event in part if (summary.trace, _role(event)) not in shown]
                for part in (summary.history, summary.events)
            )
            self._add(summary._replace(history=history, events=events))
        self.items += self._tool_spans.add_to(self._calls())
        outer = [summary for summary in summaries if not self._tool_spans.is_under_tool(summary)]
        self.leftovers.settle(self._calls(), [item.turn for item in self._turns()], outer)
        if all(item.time is not None for item in self.items):
            self.items.sort(key=lambda item: item.time or 0)
        elif spans:  # with no times to go by, the last reply still follows the calls
            last_reply = [item for item in self._turns()[-1:] if item.turn.role == "assistant"]
            self.items.sort(key=lambda item: item in last_reply)

    def _take_metadata(self, fragment: Fragment) -> None:
        self._tool_spans.note_parent(fragment)
        self.name = fragment.session or self.name or fragment.trace or fragment.scope
        self.first_id = self.first_id or fragment.id
        self.may_lack_calls |= any(each.may_be_call for each in fragment.skipped)
        self.times += [time for time in (fragment.started, fragment.ended) if time is not None]
        if fragment.kind == "model" and not (fragment.history or fragment.events):
            self.advice = fragment.advice

    def _add(self, fragment: Fragment) -> None:
        """Add what is new in a fragment. An event is old if an earlier fragment had as many of the same."""
        events = [*fragment.history, *fragment.events]
        # For an agent that was called as a tool, the "user" is the calling agent.
        is_inner = bool(events) and self._tool_spans.is_under_tool(fragment)
        if not is_inner and self._tool_spans.is_during_tool(fragment):
            is_inner = True
            self.leftovers.add_turns(events)
        is_aside = fragment.kind == "model" and bool(fragment.trace and fragment.parent) and not fragment.tools
        is_aside &= all(isinstance(event, TraceTurn) for event in events)
        counts, open_calls = Counter[str](), OpenCalls()
        for index, event in enumerate(events):
            is_output = index >= len(fragment.history)
            if isinstance(event, TraceResult):
                if call := open_calls.take(event) or self._waiting_call(event, is_new=is_output):
                    self.leftovers.compare_result(call, event)
                    call.add_result(event)
                else:
                    self.leftovers.add_result(event)
                continue
            if isinstance(event, TraceTurn):
                open_calls.end_batch()
                if is_inner:
                    continue
            counts[key := event_key(event)] += 1
            time = fragment.ended if is_output and fragment.ended is not None else fragment.started
            item = self._seen.get((key, counts[key]))
            if item is None or _is_said_again(item, fragment, index):
                item = self._seen[key, counts[key]] = self._new_item(event, fragment, time)
            elif item.time is not None and time is not None:
                item.time = min(item.time, time)
            if isinstance(item, MergedCall):
                item.is_in_reply |= is_output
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
        self.items.append(item)
        return item

    def _waiting_call(self, result: TraceResult, *, is_new: bool) -> MergedCall | None:
        """Return the call of an earlier fragment that a result answers. Unless `is_new`, it may be a repeat."""
        if result.id and (call := self._by_id.get(result.id)):
            return call if _has_no_result(call) else None
        if not is_new and any(call.shown == result for call in self._calls()):
            return None
        latest = [item for item in takewhile(_has_no_result, reversed(self.items)) if isinstance(item, MergedCall)]
        return next((call for call in reversed(latest) if is_result_of(result, call.call)), None)

    def _calls(self) -> list[MergedCall]:
        return [item for item in self.items if isinstance(item, MergedCall)]

    def _turns(self) -> list[MergedTurn]:
        return [item for item in self.items if isinstance(item, MergedTurn)]

    def _drop_asides(self) -> None:
        """Remove the turns of guardrails and the like from each trace that also has a main conversation."""
        turns = self._turns()
        main = {item.trace for item in turns if not item.is_aside}
        asides = {item for item in turns if item.is_aside and item.trace in main}
        self.leftovers.add_turns(item.turn for item in asides)
        self.items = [item for item in self.items if item not in asides]


def _has_no_result(item: MergedTurn | MergedCall) -> bool:
    return isinstance(item, MergedCall) and (item.shown is None or item.shown.value is None)


def _role(event: TraceEvent) -> str:
    return event.role if isinstance(event, TraceTurn) else "tool"


def _is_said_again(earlier: MergedTurn | MergedCall, fragment: Fragment, index: int) -> bool:
    """Whether a fragment's event is new although an equal one came earlier, as when a user says "yes" twice."""
    if isinstance(earlier, MergedCall) and is_unique_id(earlier.call.id):
        return False
    if not fragment.history:
        return fragment.kind == "model" and (isinstance(earlier, MergedTurn) or earlier.shown is not None)
    # A request's last message is as new as its reply.
    first_new = len(fragment.history) - 1 if isinstance(earlier, MergedTurn) else len(fragment.history)
    return index >= first_new and earlier.trace != fragment.trace
