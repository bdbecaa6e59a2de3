"""Building the view of an episode that exporters get."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.extension.exporters import Conversation, Exchange, Exported
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.token_rows import answered
from aw_bridge.engine.results.reading import as_observation
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.recording.real_episodes import answerer_without_model, real_steps, without_reads, world_of
from aw_bridge.util.values import JSON, as_mapping, digest
from aw_bridge_servers.gateway import translation
from aw_bridge_servers.gateway.apis import objects, text_of


def load_exported(entry: Entry, store: Store, world: World, *, only_real: bool) -> Exported:
    """Load an episode for an exporter. Its conversations and exchanges are only built on demand."""
    summary, steps = entry.summary, store.steps(entry.key)
    steps, world = real_steps(steps) if only_real else steps, world_of(summary, world)
    utterances = store.dialogue.utterances(entry.key)
    first_turn = next((said.text for said in utterances if said.role == "user"), None)
    return Exported(
        summary,
        steps,
        conversations=partial(_conversations, steps, world, store),
        exchanges=cache(lambda: _exchanges(answered(store.agents.calls(entry.key)))),
        prompt=next((task.prompt for task in world.tasks if task.id == summary.task), first_turn),
        tools=_functions(world),
        group=summary.group or f"task-{digest(entry.world_hash, summary.task, summary.faults, summary.real)[:16]}",
        utterances=utterances,
    )


def _exchanges(calls: Sequence[ModelCall]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for call in calls:
        request = translation.chat_request(call.api, call.request)
        messages = [_simplify(message) for message in objects(request.get("messages"))]
        at = int(bool(call.request.get("instructions")))
        messages[at:at] = _referenced_turns(call, exchanges)
        reply = _simplify(translation.chat_message(call.api, as_mapping(call.response)) | {"role": "assistant"})
        exchanges.append(Exchange(messages, objects(request.get("tools")), reply, call))
    return exchanges


def _referenced_turns(call: ModelCall, earlier: Sequence[Exchange]) -> list[JSON]:
    """Return the earlier turns that a Responses API call only refers to. Instructions are not carried over."""
    previous, conversation = call.request.get("previous_response_id"), call.request.get("conversation")
    for other in reversed(earlier):
        if (previous and as_mapping(other.call.response).get("id") == previous) or (
            conversation and other.call.request.get("conversation") == conversation
        ):
            return [*other.messages[bool(other.call.request.get("instructions")) :], other.reply]
    return []


def _simplify(message: JSON) -> JSON:
    """Reduce a chat message to the keys that exporters use."""
    role = str(message.get("role"))
    more = {
        "reasoning_content": text_of(message.get("reasoning_content") or message.get("reasoning")),
        "tool_calls": translation.with_parsed_arguments(objects(message.get("tool_calls"))),
        "tool_call_id": message.get("tool_call_id"),
    }
    content = translation.with_placeholders(message.get("content") or message.get("refusal"))
    given = {key: value for key, value in more.items() if value}
    return {"role": "system" if role == "developer" else role, "content": content, **given}


def _functions(world: World) -> dict[tuple[str, str], JSON]:
    """Return each tool as a function definition. A name that several servers have gets the server's name in front."""
    tools = {(server, tool["name"]): tool for server, listed in world.listed_tools().items() for tool in listed}
    owners = Counter(name for _, name in tools)
    return {
        (server, name): translation.as_function(tool | {"name": name if owners[name] == 1 else f"{server}_{name}"})
        for (server, name), tool in tools.items()
    }


def _conversations(steps: Sequence[Step], world: World, store: Store) -> list[Conversation]:
    """Rebuild the world model's conversation for each domain. A call that its tool's schema refuses has no turn."""
    answerer, style = answerer_without_model(without_reads(world), store), FullStyle()
    turns: dict[str, list[tuple[str, str]]] = {}
    for step in (step for step in steps if step.happened):
        result = step.true_result or step.result
        answerer.add(
            step.model_copy(update={"source": "real", "number": len(answerer.history.steps) + 1, "turn": None})
        )
        if turn := answerer.history.steps[-1].turn:
            observation = agentworld.without_control_tokens(as_observation(result))
            user = agentworld.with_rows(turn.user, answerer.history.steps[-1].shown_rows)
            turns.setdefault(turn.domain, []).append((user, style.assistant_turn(observation)))
    conversations = []
    for name, domain_turns in turns.items():
        domain = installed_plugins().domain(name)
        [system] = style.opening(world, answerer.history.state.initial, domain, Scope.of(world, name))
        conversations.append(Conversation(name, system["content"], domain_turns, style.reminder((), False, None)))
    return conversations
