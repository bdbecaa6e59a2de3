"""An episode's gateway to the policy, for a trainer that runs the agent's loop itself."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from aw_bridge.engine.episodes.log import EpisodeLog
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.store.store import Entry
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.apis import hosted_servers
from aw_bridge_servers.gateway.caller import GatewayCaller


class PolicyCaller(GatewayCaller):
    """Checks one request to the policy, and records it in the episode's log."""

    def __init__(self, log: EpisodeLog, entry: Entry) -> None:
        self._log, self._entry = log, entry

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._log.masker.add_variables(named)

    def refuses(self, request: JSON) -> str | None:
        if hosted_servers(request):
            return "the policy's server is asked to call an MCP server by itself, which would be a real one"
        return None if self._entry.summary.finished is None else "the episode has ended"

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        yield self._entry.summary.step_count

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        self._log.add_model_call(call)
