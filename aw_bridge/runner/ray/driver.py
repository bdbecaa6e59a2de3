"""The driver's side of a run on Ray: it keeps a worker on every node, and gives each episode to the least busy."""

import logging
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import ray
from anyio import to_thread
from anyio.abc import TaskGroup
from ray.exceptions import RayError

from aw_bridge.engine.world.world import World
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.episode.runner import LaunchResult
from aw_bridge.runner.ray.connecting import connected_to_ray, worker_config
from aw_bridge.runner.ray.worker import RayWorker, WorkerConfig, picklable
from aw_bridge.runner.session.writer import StoreWriter, abandon
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import JSON, shorten
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Destination

logger = logging.getLogger(__name__)
_POLL_SECONDS = 5
_WAIT_SECONDS = 300
_CAUSE_CHARS = 500
_ACTOR_OPTIONS: JSON = {
    "num_cpus": 0,  # agents mostly wait, and --jobs says how many there are
    "max_concurrency": 100_000,  # each running episode is a call
    # Otherwise Ray would kill the supervisors before they could end their agents.
    "runtime_env": {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}},
}


class _Node:
    """A node's worker, and the driver's answers to what that worker asks for."""

    def __init__(self, info: JSON, gateway: Gateway, on_ready: Callable[[], None]) -> None:
        self.name = f"{info['NodeManagerAddress']} ({info['NodeID'][:8]})"
        self.cores: float = info["Resources"]["CPU"]
        selector = {"ray.io/node-id": info["NodeID"]}
        self.worker: Any = ray.remote(RayWorker).options(**_ACTOR_OPTIONS, label_selector=selector).remote()
        self.writers: dict[str, StoreWriter] = {}
        self.is_ready = False
        self.gone = anyio.Event()
        self.failure = ""
        self._gateway, self._on_ready = gateway, on_ready
        self._answering: dict[int, anyio.CancelScope] = {}

    def note_ready(self) -> None:
        logger.info("Ray node %s is ready, with %g CPUs.", self.name, self.cores)
        self.is_ready = True
        self._on_ready()

    async def fetch(self, method: str, to: Destination, body: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        """Make a model request for the worker, from the driver's machine."""
        async with self._gateway.upstream.request(method, to, body) as incoming:
            return incoming.status, incoming.headers, await incoming.read()

    async def answer_requests(self, tasks: TaskGroup) -> None:
        """Poll the worker for requests, and answer them.

        The answers run in `tasks`, which outlives a lost node, since a model's reply is worth keeping.
        """
        while True:
            for episode, call, number in await self.worker.requests.remote():
                target = self if episode is None else self.writers.get(episode)
                if call is None and number in self._answering:
                    self._answering[number].cancel()
                elif call and target and number is None:  # an episode that the driver has given up takes nothing more
                    pickle.loads(call)(target)
                elif call and target:
                    self._answering[number] = anyio.CancelScope()
                    tasks.start_soon(self._answer, number, partial(pickle.loads(call), target))

    async def _answer(self, number: int, call: Callable[[], Awaitable[object]]) -> None:
        with self._answering[number]:
            try:
                outcome = await call()
            except Exception as error:
                outcome = picklable(error)
            self.worker.reply.remote(number, outcome)
        del self._answering[number]


class Cluster:
    """The nodes of a Ray cluster, on which the executor runs its episodes."""

    def __init__(self, config: WorkerConfig, gateway: Gateway, tasks: TaskGroup) -> None:
        self._config, self._gateway, self._tasks = config, gateway, tasks
        self._nodes: dict[str, _Node] = {}
        self._unfit: set[str] = set()
        self._changed = anyio.Event()
        self._has_begun = False
        self._failure = "none has a CPU"

    async def run(self, writer: StoreWriter) -> LaunchResult | str:
        """Run an episode on some node. If that node is lost first, return a text that says why."""
        routes = self._gateway.routes
        key = {name: value for name, value in routes.environment.items() if name == POLICY_API_KEY}
        try:
            node = await self._least_busy_node()
            node.writers[writer.spec.episode_id] = writer
            try:
                result: LaunchResult | BaseException = await node.worker.run_episode.remote(
                    writer.spec, replace(routes, environment=key, dotenv={})
                )
            except RayError:
                ray.kill(node.worker)
                await node.gone.wait()
                return node.failure
            finally:
                del node.writers[writer.spec.episode_id]
            if isinstance(result, BaseException):
                raise result
        except BaseException:
            with anyio.CancelScope(shield=True):
                await abandon(writer)
            raise
        return result

    async def _least_busy_node(self) -> _Node:
        with anyio.move_on_after(_WAIT_SECONDS):
            while not (ready := [node for node in self._nodes.values() if node.is_ready]):
                await self._changed.wait()
            self._has_begun = True
            return min(ready, key=lambda node: (len(node.writers) + 1) / node.cores)
        raise ModelError(f"No node of the Ray cluster has taken an episode for {_WAIT_SECONDS} s: {self._failure}.")

    async def watch_nodes(self) -> None:
        """Keep a worker on every node. Nodes come and go, and a worker that died on a healthy node is replaced."""
        while True:
            infos: list[JSON] = await to_thread.run_sync(ray.nodes, abandon_on_cancel=True)
            for info in infos:
                is_new = info["NodeID"] not in self._nodes and info["NodeID"] not in self._unfit
                if info["Alive"] and info["Resources"].get("CPU") and is_new:
                    self._nodes[info["NodeID"]] = _Node(info, self._gateway, self._note_change)
                    self._tasks.start_soon(self._supervise, info["NodeID"])
            await anyio.sleep(_POLL_SECONDS)

    async def _supervise(self, node_id: str) -> None:
        node, refusal = self._nodes[node_id], None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(node.answer_requests, self._tasks)
                refusal = await node.worker.serve.remote(self._config)
                tasks.cancel_scope.cancel()
        except* RayError as group:
            self._failure = f"{node.name} failed: {_short_message(group.exceptions[0])}"
        finally:
            ray.kill(node.worker)
        del self._nodes[node_id]
        if refusal:
            self._unfit.add(node_id)
            self._failure = f"{node.name} can't run the agent. {str(refusal).rstrip('.')}"
        node.failure = self._failure
        node.gone.set()
        if not (self._has_begun or self._nodes):
            hint = "" if refusal else " Each needs aw-bridge[ray]."
            raise InputError(f"No node can run agents.{hint} The node {self._failure}.")
        if node.is_ready or refusal:
            logger.warning(
                "The node %s. %s", self._failure, "It is left out." if refusal else "Its episodes are played again."
            )

    def _note_change(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


def _short_message(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return shorten(lines[-1] if lines else type(error).__name__, _CAUSE_CHARS).rstrip(".")


@asynccontextmanager
async def open_cluster(
    world: World, config: RunConfig, gateway: Gateway, own_files: Sequence[Path]
) -> AsyncIterator[Cluster]:
    """Connect to Ray, and yield a cluster that starts workers on its nodes."""
    for_workers = worker_config(world, config)
    async with (
        connected_to_ray(None if config.ray is True else str(config.ray), own_files),
        anyio.create_task_group() as tasks,
    ):
        cluster = Cluster(for_workers, gateway, tasks)
        tasks.start_soon(cluster.watch_nodes)
        yield cluster
        tasks.cancel_scope.cancel()
