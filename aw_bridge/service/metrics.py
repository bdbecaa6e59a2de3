"""What a service tells Prometheus."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.log.steps import Source, Step, Summary
from aw_bridge.models.model import Reply, Request
from aw_bridge.models.pool import Member
from aw_bridge.wiring.models import ChosenModels

_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_SERVER_GAUGES: dict[str, tuple[str, Callable[[Member], float]]] = {
    "model_server_up": ("0 from a failure until it answers again.", lambda member: not member.rest),
    "model_requests_in_flight": ("Requests that it has now.", lambda member: member.in_flight),
    "model_requests_waiting": ("Requests in its queue.", lambda member: member.waiting),
}


class Metrics:
    """The service's Prometheus metrics.

    They count from the start of this process. No label holds text that an agent chose.
    """

    def __init__(self, runtime: Runtime, models: ChosenModels) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        counter = partial(Counter, namespace="aw_bridge", registry=self._registry)
        gauge = partial(Gauge, namespace="aw_bridge", registry=self._registry)
        self._steps = Histogram(
            "step_seconds", "Steps, by source.", ["source"], "aw_bridge", registry=self._registry, buckets=_BUCKETS
        )
        self._ended = counter("episodes_finished", "Episodes, by how they ended.", ["status"])
        self._requests = counter("model_requests", "Requests, each with its retries.", ["model", "outcome"])
        self._tokens = counter("model_tokens", "Tokens. The cached are among the prompt's.", ["model", "kind"])
        gauge("episodes_in_memory", "The others are in the store.").set_function(lambda: runtime.loaded)
        for name, (description, read) in _SERVER_GAUGES.items():
            family = gauge(name, description, ["server"])
            for member in models.pool.members if models.pool else ():
                family.labels(member.address).set_function(partial(read, member))
        for source in get_args(Source):
            self._steps.labels(source)
        runtime.store.listeners.append(self._note)
        models.listeners.append(self._note_request)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)

    def _note(self, event: Step | Summary) -> None:
        if isinstance(event, Step):
            self._steps.labels(event.source).observe(event.seconds)
        else:
            self._ended.labels(event.status).inc()

    def _note_request(self, model: str, request: Request, reply: Reply | None) -> None:
        self._requests.labels(model, "answered" if reply else "failed").inc()
        for kind in ("prompt", "cached", "completion") if reply else ():
            self._tokens.labels(model, kind).inc(getattr(reply, f"{kind}_tokens"))
