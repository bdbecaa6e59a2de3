"""The system message of a domain's transcript."""

from aw_bridge.engine.domain import Domain, Scope
from aw_bridge.engine.steps import Call
from aw_bridge.engine.values import to_json
from aw_bridge.engine.world import State, World
from aw_bridge.engine.world_model import agentworld


def system_message(world: World, domain: Domain, scope: Scope, compact: bool) -> str:
    parts = (domain.action_space(scope, compact), _state(world.state), _examples(domain, scope), world.instructions)
    if template := world.templates.get(domain.name):
        return agentworld.system_message_from_template(template, *parts)
    return agentworld.system_message(domain.role(compact), *parts)


def _state(state: State) -> str:
    parts = [state.notes.strip()]
    for name, records in state.records.items():
        rows = records if isinstance(records, list) and records else [records]
        parts.append("\n".join([f"{name}:", *map(to_json, rows)]))
    for path, content in state.files.items():
        fence = "```"
        while fence in content:
            fence += "`"
        parts.append(f"File {path}:\n{fence}\n{content.removesuffix(chr(10))}\n{fence}")
    return "\n\n".join(part for part in parts if part)


def _examples(domain: Domain, scope: Scope) -> str:
    shown = []
    for name, server in scope.servers.items():
        for example in server.examples:
            action = domain.action(scope, Call(name, server.tools_by_name[example.tool], example.arguments))
            text = example.observation if isinstance(example.observation, str) else to_json(example.observation)
            shown.append(f"{agentworld.action_section(action)}\n{agentworld.assistant_turn(text.rstrip())}")
    return "\n\n".join(["These show the format only. They did not happen in this episode.", *shown]) if shown else ""
