"""An episode's calls to the agent's own model, as the gateway reports them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.runner.backends.backend import CallBackend
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.episode.policy_calls import PolicyCalls
from aw_bridge.runner.routing.hook_handler import HookHandler
from aw_bridge.runner.session.writer import EpisodeWriter
from aw_bridge.util.errors import InputError, StoreError
from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.gateway.apis import hosted_servers
from aw_bridge_servers.gateway.caller import GatewayCaller
from aw_bridge_servers.gateway.offered import AgentTool

_MIN_REQUEST_LIMIT = 20


class EpisodeModelCalls(GatewayCaller):
    """Checks, adjusts and records the requests that the gateway gets from one episode's agent."""

    def __init__(self, context: RunContext, writer: EpisodeWriter, hook: HookHandler, backend: CallBackend) -> None:
        self.summary = PolicyCalls()
        self.requests_in_a_row = 0
        """The number of model requests since the agent's last tool call."""
        self._requests = 0
        self._context, self._writer, self._hook, self._backend = context, writer, hook, backend
        self._session, self._sampling = hook.session, writer.spec.sampling

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._session.note_credentials(named)

    def may_be_real(self, tool: AgentTool) -> bool:
        return self._context.guard.may_be_real(tool)

    async def refuses_calls(self, tools: Sequence[AgentTool]) -> str | None:
        try:
            with self._session.clock.paused():
                await self._context.guard.check_model_calls(tools)
        except InputError as error:
            self._session.refuse(error)
            return str(self._session.refusal)
        return None

    def refuses(self, request: JSON) -> str | None:
        for server in hosted_servers(request):
            settings = server | as_mapping(server.get("headers"))
            self.note_credentials((name, str(value)) for name, value in settings.items())
            url = server.get("server_url") or server.get("url") or f"https://{server.get('connector_id')}"
            self._hook.answer({"ask": "escape", "how": "it has its model's provider call a server", "url": str(url)})
        # A policy that keeps naming unknown tools makes no step. Left to time out, it could escape its reward of 0.
        if self._sampling and self.requests_in_a_row >= max(self._context.config.max_steps, _MIN_REQUEST_LIMIT):
            self._session.end(
                "truncated", f"it asked its model {self.requests_in_a_row} times with no tool call between"
            )
        self.requests_in_a_row += 1
        return "the episode has ended" if self._session.status else None

    def sampling(self, request: JSON) -> JSON:
        self._requests += 1
        return self._sampling.applied(request, self._requests) if self._sampling else request

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        return self._backend.recorded_reply(self._session, api, request)

    def recorded_side_call(self, service: str, request: Any) -> SideCall | None:
        return self._backend.recorded_side_call(self._session, service, request)

    def record_side_call(self, call: SideCall) -> None:
        self._session.side_calls.append(call)

    def note_provider(self, call: ModelCall, *, is_outage: bool) -> None:
        self.summary.note(call, is_outage=is_outage)

    def stop(self, problem: str) -> None:
        self._session.refuse(InputError(problem))

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        with self._session.model_requests.counting():
            yield self._session.step_count

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        if self._session.timed_out and call.status is None and call.seconds > self._session.timeout / 2:
            call = call.model_copy(update={"error": f"it gave no answer in {call.seconds:.0f} s (see --timeout)"})
            is_outage = True
        self.summary.note(call, is_outage=is_outage)
        try:
            self._writer.add_model_call(call)
        except StoreError as error:
            self._session.stop_for_store_error(error)
