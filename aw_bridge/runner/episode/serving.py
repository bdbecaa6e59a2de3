"""Starting an agent and serving it until it ends. `run` and `clone` both do this."""

import secrets
from collections.abc import Callable

import anyio

from aw_bridge.runner.routing.hook_handler import HookHandler
from aw_bridge.util.values import JSON
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.gateway.caller import GatewayCaller

_LAST_CALL_SECONDS = 5


async def serve_agent(
    host: Host, hook: HookHandler, model_calls: GatewayCaller, on_exit: Callable[[], None] = lambda: None
) -> None:
    """Start the agent, and return once it has exited or been stopped. `on_exit` is called as soon as it is gone."""
    session, launcher = hook.session, hook.launcher
    token = secrets.token_urlsafe(16)

    def answer(question: JSON) -> JSON:
        is_for_gateway = question["ask"] == "unrouted"
        return host.gateway.answer_unrouted(model_calls, question) if is_for_gateway else hook.answer(question)

    connection = AgentConnection(session.episode_id, token, answer, hook.router.handler_for, model_calls)

    async def launch() -> None:
        try:
            await launcher.run(host, connection)
        finally:
            on_exit()

    with host.serving(connection):
        async with anyio.create_task_group() as running:
            running.start_soon(launch)
            if await session.clock.runs_out_before(session.ended):
                session.timed_out = True
                session.end("truncated", f"it reached the time limit of {session.timeout:g} s")
            await session.clock.pauses.idle()  # a call that we cut off would count as our failure
            running.cancel_scope.cancel()
        with anyio.move_on_after(_LAST_CALL_SECONDS):
            await session.model_requests.idle()
    if session.status != "completed":
        session.reason = f"{session.reason}{launcher.hint()}"
