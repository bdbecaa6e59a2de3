"""The full prompt, in the format that Qwen-AgentWorld was trained on."""

from collections.abc import Iterable, Sequence

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Domain, Needs
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.row_questions import RowQuestion
from aw_bridge.engine.world_model.shown_rows import opening_parts
from aw_bridge.engine.world_model.state_context import Fact, StateContext
from aw_bridge.engine.world_model.style import PromptStyle, example_calls
from aw_bridge.engine.world_model.transcript import Transcript
from aw_bridge.models.model import Message
from aw_bridge.util.values import JSON, digest

_ONLY_THE_FORMAT = "These examples show the format only. They did not happen in this episode."


class FullStyle(PromptStyle):
    """The prompt style for large world models, with tool definitions, Markdown headings and tagged observations."""

    compact = False
    state_chars = 32_000
    table_chars = 16_000
    listed_paths = 100
    _sampling = agentworld.SAMPLING

    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        examples = (
            self._format_examples(domain, scope, example_calls(scope, recorded=True)) if scope.lists_tools else ""
        )
        parts = (domain.action_space(scope), self._format_state(world.state, initial), examples, world.instructions)
        if template := world.templates.get(domain.name):
            return [Message(role="system", content=agentworld.system_message_from_template(template, *parts))]
        return [Message(role="system", content=agentworld.system_message(domain.role, *parts))]

    def prompt(
        self, transcript: Transcript, call: Call, needs: Needs, known: Known, conditions: Sequence[str] = ()
    ) -> Prompt:
        facts = [*self._definitions(transcript.domain, transcript.scope, call), *transcript.file_facts(needs, known)]
        screen, other = (needs.screen, "") if transcript.domain.has_screen else ("", needs.screen)
        rows, remark = transcript.rows(call, needs, known), "\n".join(filter(None, [*conditions, other]))
        context = StateContext(transcript.other_turns, self.state_chars, facts, screen, rows, remark)
        seen = {fact.key: fact.version for fact in self.initial_facts(transcript.initial_files)}
        return transcript.continued(call, context, seen)

    def row_prompt(self, rows: RowQuestion, world: World) -> Prompt:
        def turn(facts: Sequence[str], arguments: JSON) -> str:
            action = agentworld.user_turn(1, agentworld.tool_action(rows.action, arguments))
            return agentworld.with_rows(action, "\n".join(facts))

        examples = "\n\n".join(
            f"{turn(facts, arguments)}\n{agentworld.assistant_turn(reply)}" for facts, arguments, reply in rows.examples
        )
        system = agentworld.system_message(rows.role, "", world.state.notes, examples, world.instructions)
        opening = [Message(role="system", content=agentworld.without_control_tokens(system))]
        return Prompt(opening, [], turn(rows.facts, rows.arguments), is_standalone=True)

    def _definitions(self, domain: Domain, scope: Scope, call: Call) -> list[Fact]:
        """Describe the called tool, if the system message does not list the tools."""
        if scope.lists_tools:
            return []
        examples = self._format_examples(domain, scope, example_calls(scope, recorded=True, like=call))
        text = "\n\n".join(filter(None, [domain.definition(scope, call), examples]))
        return [Fact(f"\0{call.server}\0{call.tool.name}", digest(text)[:12], text)] if text else []

    def _format_examples(self, domain: Domain, scope: Scope, examples: Iterable[tuple[Call, str]]) -> str:
        shown = [
            agentworld.example(scope.label(call.server, call.tool.name), domain.action(scope, call), observation)
            for call, observation in examples
        ]
        return "\n\n".join([_ONLY_THE_FORMAT, *shown]) if shown else ""

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return agentworld.user_turn(number, domain.action(scope, call), has_task=domain.has_task)

    def assistant_turn(self, observation: str) -> str:
        return agentworld.assistant_turn(observation)

    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        complaint = f"An earlier prediction for this turn was unusable: {problem}.\n" if problem else ""
        return f"\n\n{complaint}{agentworld.JSON_REMINDER if constrained else agentworld.REMINDER}"

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        if reasoning is None:
            reasoning, text = agentworld.split_reasoning(text)
        return reasoning, agentworld.read_observation(text)

    def _format_state(self, state: State, initial: Files) -> str:
        parts = [state.notes.strip()]
        parts += opening_parts(state, self.table_chars)
        parts += [fact.text for fact in self.initial_facts(initial)]
        return "\n\n".join(part for part in parts if part)
