"""The driver's side: an outpost on every node, and each episode on the one that has most room."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import ray
from anyio import to_thread
from anyio.abc import TaskGroup
from ray.exceptions import RayError

from aw_bridge.engine.errors import BridgeError, InputError, ModelError
from aw_bridge.engine.values import JSON, shorten
from aw_bridge.engine.world import World
from aw_bridge.workflows.cluster.joining import joined, orders_for
from aw_bridge.workflows.cluster.line import Line, LineDeadError
from aw_bridge.workflows.cluster.outpost import Orders, Outpost
from aw_bridge.workflows.running.attempt import Turnout
from aw_bridge.workflows.running.logbook import StoreLogbook, abandon
from aw_bridge.workflows.running.plan import Plan
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Destination

logger = logging.getLogger(__name__)
_LOOK_SECONDS = 5
_PATIENCE_SECONDS = 300
_CAUSE_CHARS = 500
_ACTOR: JSON = {
    "num_cpus": 0,  # agents mostly wait, and --jobs says how many there are
    # Ray would kill the wardens, and leave the agents running that these are there to end.
    "runtime_env": {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}},
}


@dataclass(eq=False)
class _Node:
    name: str
    cores: float
    line: Line = field(default_factory=Line)
    logs: dict[str, StoreLogbook] = field(default_factory=dict)
    is_ready: bool = False


class Cluster:
    def __init__(self, orders: Orders, gateway: Gateway, tasks: TaskGroup) -> None:
        self._orders, self._gateway, self._tasks = orders, gateway, tasks
        self._nodes: dict[str, _Node] = {}
        self._unfit: set[str] = set()
        self._changed = anyio.Event()
        self._has_played = False
        self._trouble = "none has a CPU"

    async def play(self, log: StoreLogbook) -> Turnout | str:
        """A text says why the node was lost before the episode had ended. Nothing more of it reaches the store."""
        routes = self._gateway.routes
        key = {name: value for name, value in routes.environment.items() if name == POLICY_API_KEY}
        try:
            node = await self._roomiest()
            node.logs[log.ticket.episode] = log
            try:
                turnout: Turnout = await node.line.ask("play", log.ticket, replace(routes, environment=key, dotenv={}))
            finally:
                del node.logs[log.ticket.episode]
        except LineDeadError as error:
            return str(error)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await abandon(log)
            raise
        return turnout

    async def _roomiest(self) -> _Node:
        with anyio.move_on_after(_PATIENCE_SECONDS):
            while not (ready := [node for node in self._nodes.values() if node.is_ready]):
                await self._changed.wait()
            self._has_played = True
            return min(ready, key=lambda node: (len(node.logs) + 1) / node.cores)
        raise ModelError(f"No node of the Ray cluster has taken an episode for {_PATIENCE_SECONDS} s: {self._trouble}.")

    async def recruit(self) -> None:
        """Nodes come and go, and an outpost that died on a sound node gets a successor."""
        while True:
            listed: list[JSON] = await to_thread.run_sync(ray.nodes, abandon_on_cancel=True)
            for found in listed:
                is_new = found["NodeID"] not in self._nodes and found["NodeID"] not in self._unfit
                if found["Alive"] and (cores := found["Resources"].get("CPU")) and is_new:
                    node = _Node(f"{found['NodeManagerAddress']} ({found['NodeID'][:8]})", cores)
                    self._nodes[found["NodeID"]] = node
                    self._tasks.start_soon(self._staff, found["NodeID"], node)
            await anyio.sleep(_LOOK_SECONDS)

    async def _staff(self, node_id: str, node: _Node) -> None:
        actor: Any = ray.remote(Outpost).options(**_ACTOR, label_selector={"ray.io/node-id": node_id}).remote()
        offered: JSON = {"ready": partial(self._note_ready, node), "log": partial(_log, node), "fetch": self._fetch}
        node.line.offer(offered, self._tasks)
        refusal = None
        try:
            refusal = await self._converse(actor, node)
        except* RayError as group:
            self._trouble = f"{node.name} failed: {_cause(group.exceptions[0])}"
        finally:
            ray.kill(actor)
        del self._nodes[node_id]
        if refusal:
            self._unfit.add(node_id)
            self._trouble = f"{node.name} can't run the agent. {str(refusal).rstrip('.')}"
        node.line.cut(self._trouble)
        if not (self._has_played or self._nodes):
            hint = "" if refusal else " Each needs aw-bridge[ray]."
            raise InputError(f"No node can run agents.{hint} The node {self._trouble}.")
        if node.is_ready or refusal:
            logger.warning(
                "The node %s. %s", self._trouble, "It is left out." if refusal else "Its episodes are played again."
            )

    async def _converse(self, actor: Any, node: _Node) -> BridgeError:
        """Until the node is lost, or else it returns why the node is of no use."""

        async def speak() -> None:
            while True:
                await actor.give.remote(await node.line.take())

        async def listen() -> None:
            while True:
                node.line.give(await actor.take.remote())

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(speak)
            tasks.start_soon(listen)
            refusal: BridgeError = await actor.serve.remote(self._orders)
            tasks.cancel_scope.cancel()
        return refusal

    def _note_ready(self, node: _Node) -> None:
        logger.info("Ray node %s is ready, with %g CPUs.", node.name, node.cores)
        node.is_ready = True
        self._changed.set()
        self._changed = anyio.Event()

    async def _fetch(self, method: str, to: Destination, body: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        async with self._gateway.upstream.request(method, to, body) as incoming:
            return incoming.status, incoming.headers, await incoming.read()


def _log(node: _Node, episode: str, method: str, *arguments: Any) -> Any:
    """An episode that the driver has given up takes nothing more."""
    return getattr(node.logs[episode], method)(*arguments) if episode in node.logs else None


def _cause(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return shorten(lines[-1] if lines else type(error).__name__, _CAUSE_CHARS).rstrip(".")


@asynccontextmanager
async def open_cluster(world: World, plan: Plan, gateway: Gateway, own_files: Sequence[Path]) -> AsyncIterator[Cluster]:
    orders = orders_for(world, plan)
    async with joined(None if plan.ray is True else str(plan.ray), own_files), anyio.create_task_group() as tasks:
        cluster = Cluster(orders, gateway, tasks)
        tasks.start_soon(cluster.recruit)
        yield cluster
        tasks.cancel_scope.cancel()
