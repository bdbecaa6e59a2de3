"""The compact prompt style."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Domain, Needs, Primer
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.row_questions import RowQuestion
from aw_bridge.engine.world_model.shown_rows import small_tables, whole_rows
from aw_bridge.engine.world_model.state_context import StateContext
from aw_bridge.engine.world_model.style import PromptStyle, example_calls
from aw_bridge.engine.world_model.transcript import Transcript
from aw_bridge.models.model import Message
from aw_bridge.models.settings import ModelSettings
from aw_bridge.small_models.few_shot import few_shot_primer, has_recorded_examples
from aw_bridge.small_models.retrieval import data_hints, relevant_facts
from aw_bridge.util.values import JSON, as_code, shorten, to_json


class CompactStyle(PromptStyle):
    """The prompt style for small models, which follow examples better than instructions and copy any markup.

    It has no tool definitions, headings or fences. A worked session comes first, each call is one line with its tool's
    purpose below it, and the data that a call names is repeated right after it.
    """

    compact = True
    state_chars = 2_400
    table_chars = 9_000
    listed_paths = 25
    _sampling = {"temperature": 0.3, "top_p": 0.95, "top_k": 20, "max_tokens": 512}

    def sampling(self, settings: ModelSettings, primer: Primer | None = None) -> dict[str, Any]:
        sampling = super().sampling(settings)
        if settings.max_tokens is None:  # there is no room for reasoning, unless the user gives some
            sampling |= {"max_tokens": primer.max_tokens if primer else sampling["max_tokens"], "may_think": False}
        return sampling

    def prompt(
        self, transcript: Transcript, call: Call, needs: Needs, known: Known, conditions: Sequence[str] = ()
    ) -> Prompt:
        """Build the prompt for a call.

        A primer replaces the history if there is one: the domain's own, or one made of recorded examples.
        """
        history, primer, hints = transcript.history, needs.primer, needs.hints
        if not (primer or needs.screen or hints) and has_recorded_examples(call, known.server):
            given = relevant_facts(call, history.world, history.steps, known.records)
            primer = few_shot_primer(call, known.server, given)
        if primer and primer.question:
            return replace(_standalone_prompt(primer, history.world), hints=conditions)
        facts = list(transcript.file_facts(needs, known))
        context = StateContext(() if primer else transcript.other_turns, self.state_chars, facts, needs.screen)
        if primer:
            opening = _primer_opening(primer, history.world)
            prompt = Prompt(opening, [], transcript.action(call), context, is_standalone=True, primer=primer)
        else:
            hints = hints or data_hints(call, history.steps, known.records)
            prompt = transcript.continued(call, context, seen=None)  # a small model needs earlier facts repeated
        return replace(prompt, hints=[*hints, *conditions])

    def row_prompt(self, rows: RowQuestion, world: World) -> Prompt:
        def question(facts: Sequence[str], arguments: JSON) -> str:
            return "\n".join([*facts, as_code(rows.action, arguments)])

        turns = [(question(facts, arguments), reply) for facts, arguments, reply in rows.examples]
        longest = max(len(text) for text in (*rows.facts, *(reply for _, reply in turns), ""))
        primer = Primer(rows.role, turns, question(rows.facts, rows.arguments), min(256 + longest, 2048))
        return _standalone_prompt(primer, world)

    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        demonstration = domain.demonstration(scope)
        turns = [(self._format_data("Data:", demonstration.state), "Ready.")] if demonstration.turns else []
        for call, text in (*demonstration.turns, *example_calls(scope, recorded=False)):
            turns.append((call if isinstance(call, str) else self.user_turn(0, domain, scope, call), text))
        files = [fact.text for fact in self.initial_facts(initial)]
        turns.append(
            (self._format_data("Now a different server. Data:", world.state, *files, world.instructions), "Ready.")
        )
        return _as_messages(demonstration.role, turns)

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return domain.compact_action(scope, call)

    def assistant_turn(self, observation: str) -> str:
        return observation

    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        return "".join(f"\n# {agentworld.without_control_tokens(line)}" for line in hints)

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        # With no tags asked for, a blank reply is an empty result, and only a line break after it makes </think> a tag.
        if reasoning is None and re.search(r"</think>\s*\n", text):
            reasoning, text = agentworld.split_reasoning(text)
        observation = agentworld.read_observation(text)
        return reasoning, "" if observation is None and reasoning is None else observation

    def _format_data(self, heading: str, state: State, *more: str) -> str:
        lines = (heading, state.notes, *self._table_lines(state), *more)
        return agentworld.without_control_tokens("\n".join(line.strip() for line in lines if line.strip()))

    def _table_lines(self, state: State) -> Iterator[str]:
        for name, table in small_tables(state.tables, self.table_chars).items():
            yield from (to_json(row if isinstance(row, dict) else {name: row}) for row in whole_rows(table))


def _standalone_prompt(primer: Primer, world: World) -> Prompt:
    question = agentworld.without_control_tokens(primer.question)
    return Prompt(_primer_opening(primer, world), [], question, is_standalone=True, primer=primer)


def _primer_opening(primer: Primer, world: World) -> list[Message]:
    about = [primer.role, shorten(world.state.notes.strip(), 1000), world.instructions.strip()]
    return _as_messages(agentworld.without_control_tokens("\n".join(filter(None, about))), primer.turns)


def _as_messages(role: str, turns: Sequence[tuple[str, str]]) -> list[Message]:
    messages = [Message(role="system", content=role)]
    for user, assistant in turns:
        user, assistant = map(agentworld.without_control_tokens, (user, assistant))
        messages += [Message(role="user", content=user), Message(role="assistant", content=assistant)]
    return messages
