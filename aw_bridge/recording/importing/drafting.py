"""Turning a merged conversation into an episode that is ready to be stored, with its secrets masked."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from aw_bridge.engine.log.masking import masked_real_step
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.store import CURRENT, is_episode_id
from aw_bridge.recording.importing.calls import MergedCall
from aw_bridge.recording.importing.identity import chained, event_key, short_digest
from aw_bridge.recording.importing.merging import Conversation, MergedTurn
from aw_bridge.recording.importing.toolbox import Toolbox
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.stated import stated_passwords
from aw_bridge.util.values import clean, clean_text, shorten

_NO_ARGUMENTS, _NO_RESULT, _BAD_ARGUMENTS = "no arguments", "no result", "arguments that are not a JSON object"


class Draft(NamedTuple):
    """An episode that has not been stored yet."""

    name: str | None
    """The conversation's own id, if it can serve as the episode's."""
    file: Path
    items: list[tuple[Step | Utterance, str | None]]
    """The steps and the utterances in order, each with the mark by which a later import will recognise it."""
    times: tuple[float, float] | None
    reason: str | None
    """Why the episode is incomplete, if it is."""

    @property
    def marks(self) -> list[str]:
        return [mark for _, mark in self.items if mark]


class Drafter:
    """Makes drafts, and counts the calls that it has to leave out."""

    def __init__(self, toolbox: Toolbox, masker: Masker) -> None:
        self.calls_left_out: Counter[str] = Counter()
        """How many calls were left out, by what was wrong with them."""
        self.tools_left_out: defaultdict[str, set[str]] = defaultdict(set)
        """The names of those calls' tools."""
        self.advice: dict[str, None] = {}
        """The sentences on how to record what was missing."""
        self._toolbox, self._masker = toolbox, masker

    def draft(self, conversation: Conversation, file: Path) -> Draft | None:
        """Return the episode of a conversation, or None if it has no usable call."""
        kept: list[tuple[Step | Utterance, MergedTurn | MergedCall]] = []
        masker = self._masker_for(conversation)
        reason = "The trace has only part of a call." if conversation.leftovers.has_calls else None
        for item in conversation.items:
            if isinstance(item, MergedTurn):
                text = masker.mask_likely(clean_text(item.turn.text))
                time = item.turn.time or item.time or 0
                kept.append((Utterance(after_step=0, role=item.turn.role, text=text, started=time), item))
            elif isinstance(step := self._step(item, masker), Step):
                kept.append((step, item))
            else:
                tool = shorten(masker.mask_likely(clean_text(item.call.name)), 100)
                self.calls_left_out[step] += 1
                self.tools_left_out[step].add(tool)
                if step != _BAD_ARGUMENTS:  # such a call never reached the tool, so the episode is still whole
                    self.advice[item.advice] = None
                    reason = reason or f"A call of {tool} has {step} in the trace."
        if conversation.may_lack_calls:
            reason = reason or "A part of the trace that can't be read may have been a call or a result."
        if not any(isinstance(made, Step) for made, _ in kept):
            self.advice[conversation.advice] = None
            return None
        marks = _marks([item for _, item in kept], conversation.name)
        times = [*conversation.times, *(made.started for made, _ in kept if made.started)]
        name = conversation.name or conversation.first_id or ""
        is_usable = is_episode_id(name) and name != CURRENT and masker.mask_likely(name) == name
        items = [(made, mark) for (made, _), mark in zip(kept, marks, strict=True)]
        return Draft(name if is_usable else None, file, items, (min(times), max(times)) if times else None, reason)

    def _masker_for(self, conversation: Conversation) -> Masker:
        """Return a masker that also knows the passwords which are stated in a conversation."""
        masker = self._masker.copy()
        texts = (clean_text(item.turn.text) for item in conversation.items if isinstance(item, MergedTurn))
        masker.add_secrets(password for text in texts for password in stated_passwords(text))
        return masker

    def _step(self, item: MergedCall, masker: Masker) -> Step | str:
        """Return a call's step, or else what is wrong with the call."""
        server, tool = self._toolbox.locate(item.call.name, item.call.server)
        arguments, result, schema = item.call.arguments, item.result(), self._toolbox.declared_schema(server, tool)
        if arguments is None and schema is not None and not schema.get("properties"):
            arguments = {}
        # Some tracers hide arguments by writing an empty object, with which such a tool could not have succeeded.
        is_hidden = arguments == {} and item.spans and schema and schema.get("required")
        if arguments is None or (is_hidden and not item.is_in_reply and not (result or {}).get("isError")):
            return _NO_ARGUMENTS
        if result is None:
            return _NO_RESULT
        try:
            arguments = clean(arguments)
        except ValueError:
            return _BAD_ARGUMENTS
        if not isinstance(arguments, dict):
            return _BAD_ARGUMENTS
        timing = {"started": item.call.time or item.time or 0, "seconds": item.seconds}
        step = Step(number=0, server=server, tool=tool, arguments=arguments, result=result, source="real")
        step = masked_real_step(step.model_copy(update=timing), masker)
        self._toolbox.add_call(server, tool, step.arguments)
        return step


def _marks(items: list[MergedTurn | MergedCall], name: str | None) -> list[str | None]:
    """Return a mark for each item that stays the same when the conversation's file grows.

    In a trace, a call is known by its arguments, since its spans may arrive in any order. A conversation with no trace
    is known only by everything that has happened in it.
    """
    if all(item.trace is None for item in items):
        keys = (
            event_key(item.turn) if isinstance(item, MergedTurn) else short_digest(item.call[:3], item.shown)
            for item in items
        )
        return [*chained(name, keys)]
    marks: list[str | None] = []
    counts = Counter[str]()
    for item in items:
        if isinstance(item, MergedCall):
            counts[key := short_digest(item.trace, item.call.name, item.call.arguments)] += 1
            marks.append(short_digest(key, counts[key]))
        else:
            marks.append(None)
    return marks
