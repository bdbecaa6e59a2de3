"""Whether what an agent sends now is what it sent then, apart from its clock, its machine and the ids it makes up."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

from aw_bridge.evaluation.replay.clock_readings import TIME, ClockReadings
from aw_bridge.evaluation.replay.diffs import diff
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.report import Divergence
from aw_bridge.runner.agents.choice import Agent
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.hookability import why_unhookable
from aw_bridge.runner.session.surroundings import machine_facts
from aw_bridge.util.patterns import compile_re2
from aw_bridge.util.values import leaves, to_json

_UUID = r"H{8}-H{4}-[1467]H{3}-[89abAB]H{3}-H{12}|H{12}4H{3}[89abAB]H{15}".replace("H", "[0-9a-fA-F]")
_WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nt]))"  # also after a line break in nested JSON
_Record = TypeVar("_Record", bound=BaseModel)


class RequestMatcher:
    """Compares calls with recorded ones, and learns which new ids, times and folders stand for the recorded ones."""

    def __init__(self, recording: RecordedEpisode, agent: Agent) -> None:
        self.renamed: dict[str, str] = {}
        """What the agent now sends in place of each recorded id, time and folder."""
        is_hooked = isinstance(agent, AgentCommand) and why_unhookable(agent.words) is None
        self._clock, here = ClockReadings(recording, is_hooked=is_hooked), machine_facts()
        self._ignored = [compile_re2(pattern) for pattern in recording.ignore]
        self._moved = {(old, here[name]) for name, old in recording.machine.items() if here.get(name, old) != old}
        facts = sorted({fact for pair in self._moved for fact in pair}, key=len, reverse=True)
        patterns = [re.escape(fact) + (r"(?![_-])" if fact.startswith("/") else "") for fact in facts]
        self._volatile = re.compile(rf"{_WORD_START}({'|'.join([*patterns, _UUID, TIME])})(?![0-9A-Za-z])")
        self._is_from_agent: dict[str, bool] = {}
        """For each volatile value of the recording, whether the agent was the first to use it."""
        for is_from_agent, value in _in_order(recording):
            for token in self._volatile.findall("\n".join(map(str, leaves(value)))):
                self._is_from_agent.setdefault(token, is_from_agent)

    def same(self, recorded: Any, now: Any) -> bool:
        """Whether two values match. If they do, the ids, times and folders that differ are added to `renamed`."""
        renamed = dict(self.renamed)
        if is_same := self._same(recorded, now, renamed):
            self.renamed = renamed
        return is_same

    def _same(self, old: Any, new: Any, renamed: dict[str, str]) -> bool:
        if isinstance(old, dict) and isinstance(new, dict):
            return old.keys() == new.keys() and all(self._same(old[key], new[key], renamed) for key in old)
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(self._same(a, b, renamed) for a, b in zip(old, new, strict=True))
        if old == new or not all(isinstance(each, str if isinstance(old, str) else int | float) for each in (old, new)):
            return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)
        olds, news = self._split(str(old)), self._split(str(new))
        tokens = zip(olds[1::2], news[1::2], strict=False)
        return olds[::2] == news[::2] and all(a == b or self._stands_for(a, b, renamed) for a, b in tokens)

    def fixed_parts(self, value: Any) -> str:
        """Return a key that is equal for any two values that match."""
        return to_json(sorted("".join(self._split(str(leaf))[::2]) for leaf in leaves(value) if isinstance(leaf, str)))

    def _split(self, text: str) -> list[str]:
        """Drop what is ignored, and return the text's fixed parts with its volatile values between them."""
        for pattern in self._ignored:
            text = pattern.sub(b"", text.encode(errors="replace")).decode(errors="replace")
        return self._volatile.split(text)

    def _stands_for(self, old: str, new: str, renamed: dict[str, str]) -> bool:
        if (old, new) in self._moved:
            if old.startswith("/") and self._is_from_agent.get(old):  # a user's name may be an ordinary word too
                renamed[old] = new
            return True
        if not self._is_from_agent.get(old) or self._is_from_agent.get(new) is False:
            return False
        if re.fullmatch(_UUID, old) and re.fullmatch(_UUID, new):
            # One for one: a retry that keeps its idempotency key differs from one that makes a new key.
            return renamed.setdefault(old, new) == new and list(renamed.values()).count(new) == 1
        renamed[old] = new
        return self._clock.are_same(old, new)

    def updated(self, record: _Record) -> _Record:
        """Return the record with the values that the agent uses now, since results and replies echo them."""
        if not self.renamed:
            return record
        escaped = {old: to_json(new)[1:-1] for old, new in self.renamed.items()}
        text = self._volatile.sub(lambda old: escaped.get(old[0], old[0]), record.model_dump_json())
        return record.model_validate_json(text)

    def divergence(self, what: str, recorded: Any, now: Any, *, is_prompt_only: bool = False) -> Divergence:
        """Describe how a value differs from the recorded one. The diff leaves out what is allowed to differ."""
        changes = diff(recorded, self._aligned(recorded, now), context=0 if is_prompt_only else 3)
        return Divergence(what=what, diff=changes, is_prompt_only=is_prompt_only)

    def _aligned(self, old: Any, new: Any) -> Any:
        """Return `new`, with the recorded spelling of each value and each line that matches."""
        if isinstance(old, dict) and isinstance(new, dict):
            return {key: self._aligned(old.get(key), item) for key, item in new.items()}
        if isinstance(old, list) and isinstance(new, list):
            return [*map(self._aligned, old, new), *new[len(old) :]]
        if self._same(old, new, dict(self.renamed)):
            return old
        if not (isinstance(old, str) and isinstance(new, str)):
            return new
        tokens = set(self._volatile.findall(old))
        earlier = {now: then for then, now in self._moved if then in tokens and now not in tokens}
        lines = self._volatile.sub(lambda token: earlier.get(token[0], token[0]), new).split("\n")
        by_fixed_parts = {tuple(self._split(line)[::2]): line for line in old.split("\n")}
        likely = ((by_fixed_parts.get(tuple(self._split(line)[::2]), line), line) for line in lines)
        return "\n".join(then if self._same(then, now, dict(self.renamed)) else now for then, now in likely)


def _in_order(recording: RecordedEpisode) -> Iterator[tuple[bool, Any]]:
    """Yield the recording's values in order of time, each after a flag that says whether the agent sent it."""
    yield False, recording.world.stored
    calls = sorted(recording.model_calls, key=lambda call: call.after_step)[::-1]
    for step in [*recording.steps, None]:
        while calls and (step is None or calls[-1].after_step < step.number):
            call = calls.pop()
            yield from ((True, call.request), (False, call.response))
        if step:
            yield from ((True, step.arguments), (False, step.result))
    yield True, [call.request for call in recording.side_calls]
    yield True, [recording.outcome.answer, *(said.text for said in recording.utterances if said.role == "assistant")]
