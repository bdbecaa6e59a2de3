"""One episode of a run, from the agent's start to its score."""

import inspect
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.episode import GAVE_UP, EpisodeFinishedError, simulator_error_text
from aw_bridge.engine.errors import BridgeError, InputError, ModelError, StoreError, first_cause
from aw_bridge.engine.evidence import Recall
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.values import JSON, as_mapping, shorten
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.fingerprints import described, fingerprints
from aw_bridge.workflows.running.assignment import AgentFunction, Assignment
from aw_bridge.workflows.running.clock import Busy
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.logbook import Logbook, abandon
from aw_bridge.workflows.running.policy_calls import PolicyCalls
from aw_bridge.workflows.running.printed import plain
from aw_bridge.workflows.running.stage import Stage
from aw_bridge.workflows.running.tool_calls import ToolCalls
from aw_bridge.workflows.running.visit import Visit
from aw_bridge_servers.agent.process import WHOLE_BYTES
from aw_bridge_servers.gateway.apis import hosted_servers
from aw_bridge_servers.gateway.offered import AgentTool
from aw_bridge_servers.hook.python.crashes import is_bug
from aw_bridge_servers.hook.python.install import install
from aw_bridge_servers.hook.python.link import Link, of_task
from aw_bridge_servers.mcp.server import Desk

_NO_CONTACT = "The agent never contacted the simulator, so there is no score."
_FAILED_FIRST = "The agent failed before it contacted the simulator."
_SLOW_POLICY = "Its time ran out, mostly while it waited for the policy. Raise --timeout, or lower --jobs."
_LEAST_REQUESTS_IN_A_ROW = 20
_IF_REAL = " If it used MCP servers, they were the real ones: give it {config} or {server:NAME}."


class Turnout(NamedTuple):
    contacted: bool
    """Whether the agent reached the simulator."""
    obstacle: BridgeError | None
    """Why the next episode would fare no better."""


class Attempt(Visit):
    def __init__(self, stage: Stage, log: Logbook) -> None:
        super().__init__(stage.host, log.ticket.episode, stage.plan.timeout, stage.masker)
        _, self._task, self._seed, self._draw, self._is_first = log.ticket
        self._obstacle: BridgeError | None = None
        self._is_told_its_servers = isinstance(stage.plan.agent, AgentCommand) and stage.plan.agent.is_told_its_servers
        self._stage = stage
        self._plan = stage.plan
        self._logbook = log
        log.learn_secrets(self._masker)
        self._prompt = stage.desk.world.task(self._task).prompt if self._task else None
        self._tasks = anyio.create_task_group()
        self._calls = ToolCalls(self._tasks, self._clock, partial(log.void, simulator_error_text(GAVE_UP)))
        self._policy_calls = PolicyCalls()
        self._call_count = self._requests = self._requests_in_a_row = 0
        self._kept_waiting = Busy()
        self._real: dict[str, list[str]] = {}
        self._store_error: StoreError | None = None
        self._returned: str | None = None

    async def play(self) -> Summary:
        """Afterwards the episode is finished, also if this is cancelled."""
        try:
            try:
                with self._stage.desk.receiving(self.episode_id, self.call):
                    async with self._tasks:
                        await self._attend()
            finally:
                self._logbook.keep_output(self.printed)
            if self._store_error:
                raise self._store_error
            return await self._finish()
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await abandon(self._logbook)
            raise

    @property
    def turnout(self) -> Turnout:
        return Turnout(self.contacted, self.refusal or self._obstacle)

    async def _finish(self, recall: Recall | None = None) -> Summary:
        self._void_if_not_the_agents()
        answer = self._answer()
        how = {"status": self.status or "truncated", "reason": self.reason, "recall": recall}
        return await self._logbook.finish(answer, how)

    def _void_if_not_the_agents(self) -> None:
        outage = self._masker.known(self._policy_calls.outage(completed=self.status == "completed"))
        if outage and self._policy_calls.outage_will_last:
            self._obstacle = ModelError(outage)
        if self._is_first and not (self.contacted or self.refusal or outage):
            if self.status == "agent_error":  # it is the agent's failure, but the next episode would fare no better
                self._obstacle = InputError(_FAILED_FIRST + self.last_words)
            else:
                self.refusal = InputError(_NO_CONTACT + _IF_REAL + self.last_words)
        if self._draw and self._timed_out and self._policy_calls.seconds > self._plan.timeout / 2:
            outage = outage or _SLOW_POLICY
        if problem := self.refusal or outage:
            self._logbook.void(str(problem))

    async def _attend(self) -> None:
        agent = self._plan.agent
        if not isinstance(agent, AgentCommand):
            return await self.attend(partial(self._run_function, agent))
        handouts = self._stage.handouts
        values = {"task": self._prompt or "", "config": str(handouts.config(self.episode_id))}
        values |= {f"server:{name}": str(handouts.program(self.episode_id, name)) for name in agent.servers}
        variables = {"AW_BRIDGE_TASK": values["task"], "AW_BRIDGE_CONFIG": values["config"]}
        with handouts.written(self.episode_id, self._host.link(self)):
            return await self.attend(partial(self._run_command, agent.filled(values.__getitem__), variables))

    async def _run_function(self, agent: AgentFunction) -> None:
        link = self._host.link(self)
        install()
        of_task.set(Link(link, self.answer))
        assignment = Assignment(
            prompt=self._prompt,
            task=self._task,
            episode_id=self.episode_id,
            seed=self._seed,
            tools=self._stage.desk.world.listed_tools(),
            call=self.call,
            config=self._stage.handouts.plain_config(self.episode_id),
            base_url=self._host.gateway.routes.variables(link["gateway"]).get("OPENAI_BASE_URL"),
        )
        try:
            if not inspect.isawaitable(work := agent(assignment)):
                return self.refuse(InputError("An agent that is a function has to be async."))
            returned = await work
            self._returned = None if returned is None else str(returned)
            self.end("completed")
        except (Exception, SystemExit) as error:
            self._program.process.stderr.add("".join(traceback.format_exception(error)).encode(errors="replace"))
            cause, self._met_a_bug = first_cause(error), is_bug(error)
            message = shorten(self._masker.likely(str(cause)), 500)
            self.end("agent_error", f"it raised {type(cause).__name__}: {message}")
        finally:
            self.end("agent_error", "it was cancelled")
            self._calls.agent_left(crashed=self._met_a_bug)

    async def _run_command(self, command: AgentCommand, variables: Mapping[str, str]) -> None:
        await self.run_command(command, variables)
        self._calls.agent_left(crashed=self.status == "agent_error" and (self._met_a_bug or self._program.has_crashed))

    def may_be_unhooked(self) -> bool:
        return self._is_first and super().may_be_unhooked()

    def _answer(self) -> str | None:
        """All of it, since a check may look for what it must not have."""
        said, process = self._policy_calls.last_text, self._program.process
        is_command = isinstance(self._plan.agent, AgentCommand)
        if self._plan.answer == "model" or (self._plan.answer is None and is_command and said):
            return said
        if self._plan.answer is None and not is_command:
            return said if self._returned is None else self._returned
        stream = process.stderr if self._plan.answer == "stderr" else process.stdout
        if (whole := stream.whole) is None and self.status == "completed":
            self.status, self.reason = "truncated", f"its answer is longer than {WHOLE_BYTES >> 20} MiB"
        return plain(stream.text if whole is None else whole).strip()

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        self.contacted = True
        if self._call_count >= self._plan.max_steps:
            self.end("truncated", f"it reached the step limit of {self._plan.max_steps}")
        if self.status is not None:
            await anyio.lowlevel.checkpoint()  # or a function that ignores errors could never be stopped
            raise EpisodeFinishedError("The episode has ended.")
        self._call_count, self._requests_in_a_row = self._call_count + 1, 0
        try:
            step = self._client_timeouts.applied_to(await self._answered(server, tool, arguments))
        except StoreError as error:
            self._stop_for(error)
            raise
        if step.delay:  # a fault's, so an agent that gives up now has itself to blame
            with self._kept_waiting.one_more(), self._client_timeouts.holding(step), anyio.move_on_after(step.delay):
                await self._over.wait()
        return step

    async def _answered(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        return await self._calls.make(partial(self._step, server, tool, arguments))

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        before = len(self._masker.secrets)
        super().note_credentials(named)
        if len(self._masker.secrets) > before:
            self._logbook.learn_secrets(self._masker)

    def is_serving(self) -> bool:
        return bool(self._kept_waiting.count) or super().is_serving()

    async def _step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        step = await self._logbook.step(server, tool, arguments)
        self._step_count = step.number
        return step

    async def desk(self, server: str) -> Desk:
        self._stage.desk.world.server(server)
        self.contacted = True
        return self._stage.desk

    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        recogniser = self._stage.recogniser
        if self._is_handout(launch):
            return {"keep": True}
        if not is_sure and recogniser.known(launch) is None:
            return {}
        if (name := recogniser.named(launch)) not in self._plan.keep:
            return {"server": name}
        if self._real.setdefault(name, known := fingerprints(launch, strict=True)) != known:
            raise InputError(
                f"The agent opened `{described(launch)}` again with other settings, and --keep {name} leaves only one "
                "server real. Clone the agent again, so that each gets a name."
            )
        self._stage.guard.kept_servers[name] = self._without_the_hook(launch)
        return {"keep": True}

    def _without_the_hook(self, launch: Launch) -> Launch:
        """The launch as the agent would have made it outside a run."""
        env = launch.env | self._program.undone(launch.env)
        return replace(launch, env={name: value for name, value in env.items() if value is not None})

    def tolerates(self, launch: Launch) -> bool:
        return "keep" in self.server_for(launch, is_sure=True)

    def _is_handout(self, launch: Launch) -> bool:
        return any(
            word.startswith(f"{self._stage.handouts.folder}/") and word.endswith(".py") and "/server-" in word
            for word in launch.command
        )

    def may_be_real(self, tool: AgentTool) -> bool:
        return self._stage.guard.may_be_real(tool)

    async def refuses_calls(self, tools: Sequence[AgentTool]) -> str | None:
        try:
            with self._clock.paused():
                await self._stage.guard.check_model_calls(tools)
        except InputError as error:
            self.refuse(error)
            return str(self.refusal)
        return None

    def check_own_tool(self, tool: AgentTool) -> None:
        self._stage.guard.check_tool_run(tool)

    def note_steering_tool(self, name: str) -> None:
        self._stage.guard.steering.add(name)

    def check_child(self, command: Sequence[str]) -> None:
        self._stage.guard.check_child(command)

    def refuses(self, request: JSON) -> str | None:
        for server in hosted_servers(request):
            settings = server | as_mapping(server.get("headers"))
            self.note_credentials((name, str(value)) for name, value in settings.items())
            url = server.get("server_url") or server.get("url") or f"https://{server.get('connector_id')}"
            self.answer({"ask": "escape", "how": "it has its model's provider call a server", "url": str(url)})
        # A policy that keeps naming tools which its agent lacks makes no step. A timeout would spare it the 0.
        if self._draw and self._requests_in_a_row >= max(self._plan.max_steps, _LEAST_REQUESTS_IN_A_ROW):
            self.end("truncated", f"it asked its model {self._requests_in_a_row} times with no tool call between")
        self._requests_in_a_row += 1
        return "the episode has ended" if self.status else None

    def sampling(self, request: JSON) -> JSON:
        self._requests += 1
        return self._draw.applied(request, self._requests) if self._draw else request

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        if self._timed_out and call.status is None and call.seconds > self._plan.timeout / 2:
            call = call.model_copy(update={"error": f"it gave no answer in {call.seconds:.0f} s (see --timeout)"})
            is_outage = True
        self._policy_calls.note(call, is_outage=is_outage)
        try:
            self._logbook.add_call(call)
        except StoreError as error:
            self._stop_for(error)

    def _stop_for(self, error: StoreError) -> None:
        self._store_error = self._store_error or error
        self.end("truncated", "the store failed")
