"""The Ray actor that runs agents on one node."""

import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.errors import BridgeError, InputError, first_cause
from aw_bridge.engine.masking.masker import Masker
from aw_bridge.engine.model_calls import ModelCall, Output
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.world import World
from aw_bridge.workflows.cluster.line import Line
from aw_bridge.workflows.running.attempt import Attempt, Turnout
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.logbook import Logbook, Ticket
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.stage import Stage, open_stage
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import Destination, Routes
from aw_bridge_servers.gateway.upstream import Incoming, Upstream
from aw_bridge_servers.mcp.urls import is_loopback


class Orders(NamedTuple):
    world: str
    """In its stored form."""
    plan: Plan
    variables: Mapping[str, str]
    python: str
    """The driver's, which stands for the node's own in an agent's command."""
    version: str


class Outpost:
    def __init__(self) -> None:
        self._line = Line()

    async def take(self) -> list[bytes]:
        return await self._line.take()

    async def give(self, messages: list[bytes]) -> None:
        self._line.give(messages)

    async def serve(self, orders: Orders) -> BridgeError:
        """Until the actor is killed, or else it returns why it can't."""
        if (own := version("aw-bridge")) != orders.version:
            return InputError(f"It has aw-bridge {own}, and the driver has {orders.version}.")
        os.environ.update(orders.variables)
        plan = orders.plan
        if isinstance(agent := plan.agent, AgentCommand):
            words = [sys.executable if word == orders.python else word for word in agent.words]
            plan = replace(plan, agent=AgentCommand(words, agent.stdin))
        world, gateway = World.model_validate_json(orders.world), Gateway(plan.routes(), _ViaDriver(self._line))
        try:
            plan.check(world)
            async with open_stage(world, plan, gateway) as stage, anyio.create_task_group() as tasks:
                self._line.offer({"play": partial(self._play, stage)}, tasks)
                self._line.tell("ready")
                await anyio.sleep_forever()
        except Exception as error:
            if isinstance(cause := first_cause(error), BridgeError):
                return cause
            raise
        raise AssertionError

    async def _play(self, stage: Stage, ticket: Ticket, policy: Routes) -> Turnout:
        own = stage.host.gateway.routes
        stage.host.gateway.routes = replace(policy, environment={**os.environ, **policy.environment}, dotenv=own.dotenv)
        attempt = Attempt(stage, _RemoteLogbook(ticket, self._line))
        await attempt.play()
        return attempt.turnout


class _RemoteLogbook(Logbook):
    def __init__(self, ticket: Ticket, line: Line) -> None:
        self.ticket, self._line = ticket, line

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        step: Step = await self._line.ask("log", self.ticket.episode, "step", server, tool, arguments)
        return step

    async def finish(self, answer: str | None, how: Mapping[str, Any]) -> Summary:
        summary: Summary = await self._line.ask("log", self.ticket.episode, "finish", answer, how)
        return summary

    def void(self, reason: str) -> None:
        self._line.tell("log", self.ticket.episode, "void", reason)

    def learn_secrets(self, masker: Masker) -> None:
        self._line.tell("log", self.ticket.episode, "learn_secrets", masker)

    def add_call(self, call: ModelCall) -> None:
        self._line.tell("log", self.ticket.episode, "add_call", call)

    def keep_output(self, output: Output) -> None:
        self._line.tell("log", self.ticket.episode, "keep_output", output)


class _ViaDriver(Upstream):
    """A model at a loopback address is on the driver's machine, as a trainer's own sampler is."""

    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line

    @asynccontextmanager
    async def request(self, method: str, to: Destination, body: bytes) -> AsyncIterator[Incoming]:
        if is_loopback(to.url.host or ""):
            status, headers, content = await self._line.ask("fetch", method, to, body)
            yield Incoming(status, headers, _in_one_part(content))
        else:
            async with super().request(method, to, body) as incoming:
                yield incoming


async def _in_one_part(content: bytes) -> AsyncIterator[bytes]:
    yield content
