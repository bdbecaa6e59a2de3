"""Having a model write the functions that could not be induced, and repair them from counterexamples."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from aw_bridge.authoring.from_recordings.author_prompt import function_prompt
from aw_bridge.authoring.from_recordings.author_reply import function_in
from aw_bridge.authoring.from_recordings.programs import Programs
from aw_bridge.authoring.generate.author import Author
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.coverage import Counterexample, counterexamples
from aw_bridge.evaluation.fidelity.without_model import replay_without_model
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import sorted_json, visible

_ATTEMPTS_PER_TOOL, _MAX_CASES, _MAX_MISTAKES = 4, 5, 2
_WRITES = re.compile(r"\bdb\.(?:put|delete|forget)\(")
_MIN_UNSEEN_CALLS = 2
"""A function must be right on this many different calls that the author was not shown, or it may only recite them."""


class Authored(Record):
    """What came of asking a model for functions."""

    model: str
    requests: int
    kept: list[str]
    """The tools whose functions it wrote, each as `SERVER: TOOL`."""
    rejected: dict[str, str]
    """For the other tools that it tried, why its last function was not kept."""
    is_out_of_budget: bool
    """Whether the budget ran out before every tool had had its attempts."""
    failure: str | None
    """Why the model stopped answering, if it did."""


FunctionAuthor: TypeAlias = Callable[[Programs, World, Sequence[RealEpisode]], Authored]
"""`write_missing`, with its model and its budget already chosen."""


@dataclass(frozen=True)
class _Score:
    right: frozenset[tuple[str, int]]
    """The episodes and the numbers of the steps that code answers exactly."""
    wrong: frozenset[tuple[str, int]]
    """The same for the steps that code answers, and not as the real server did."""


async def write_missing(
    author: Author,
    budget: int,
    on_progress: Callable[[str], object],
    programs: Programs,
    world: World,
    episodes: Sequence[RealEpisode],
) -> Authored:
    """Ask for a function for each tool that has none of the user's, starting with the most calls left to the model.

    A function is added to `programs` only if it makes more steps exact, and none wrong. If the model stops answering,
    the functions that it has written stay.
    """
    episodes = [episode for episode in episodes if episode.summary.id not in programs.other_starts]
    kept: list[str] = []
    rejected: dict[str, str] = {}
    failure, is_out_of_budget = None, False
    for server, tool in _tools_to_write(programs, world, episodes):
        if is_out_of_budget := author.replies >= budget:
            break
        on_progress(f"{author.model.name} is writing {tool.name} ({author.replies} of {budget} requests used)")
        attempts = min(_ATTEMPTS_PER_TOOL, budget - author.replies)
        try:
            problem = await _Attempts(author, programs, world, episodes, server, tool).run(attempts)
        except ModelError as error:
            failure = str(error)
            break
        if problem:
            rejected[f"{server}: {tool.name}"], is_out_of_budget = problem, attempts < _ATTEMPTS_PER_TOOL
        else:
            kept.append(f"{server}: {tool.name}")
    return Authored(
        model=author.model.name,
        requests=author.replies,
        kept=kept,
        rejected=rejected,
        is_out_of_budget=is_out_of_budget,
        failure=failure,
    )


def _tools_to_write(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> list[tuple[str, Tool]]:
    """Return the tools that an author could help with, the one with the most unanswered calls first."""
    unanswered, taught = Counter[tuple[str, str]](), programs.added_to(world)
    for episode in episodes:
        steps = [step.real for step, _ in replay_without_model(episode, taught) if step.simulated is None]
        unanswered.update((step.server, step.tool) for step in steps)
    found = []
    for (name, tool), count in unanswered.most_common():
        server, new = world.servers[name], programs.servers.get(name)
        is_the_users = server.program is not None and server.program.answers(tool)
        if new is None or is_the_users or tool not in server.tools_by_name or count <= _MIN_UNSEEN_CALLS:
            continue
        # A learnt function with no gap is silent only where rows are unknown, which no author can mend.
        if new.gaps.get(tool) or tool not in new.functions:
            found.append((name, server.tools_by_name[tool]))
    return found


@dataclass
class _Attempts:
    """The attempts at one tool's function."""

    author: Author
    programs: Programs
    world: World
    episodes: Sequence[RealEpisode]
    server: str
    tool: Tool

    async def run(self, attempts: int) -> str | None:
        """Keep the first function that passes, or return why the last one did not."""
        new, name, before = self.programs.servers[self.server], self.tool.name, self._score(self.programs)
        source, problem = new.functions.get(name), ""
        cases = [
            case for case in self._counterexamples(self.programs) if (case.server, case.tool) == (self.server, name)
        ]
        shown = {sorted_json(case.arguments) for case in cases}
        for attempt in range(attempts):
            prompt = function_prompt(self.tool, self.world.state, cases, source, problem)
            try:
                source = await self.author.ask(prompt, partial(function_in, tool=self.tool), self.server, name, attempt)
            except UnusableReplyError as error:
                problem = str(error)
                continue
            after = self._score(trial := self._with(source))
            if wrong := after.wrong - before.wrong:
                mistakes = [case for case in self._counterexamples(trial) if (case.episode, case.step) in wrong]
                cases = [*mistakes[:_MAX_MISTAKES], *cases][:_MAX_CASES]
                shown |= {sorted_json(case.arguments) for case in cases}
                problem = f"it makes {len(wrong)} of the recorded steps wrong"
            elif not (problem := self._weakness(source, before, after, shown)):
                credit = f"# Written by {' '.join(visible(self.author.model.name).split())}.\n"
                new.functions[name], new.gaps[name] = credit + source, []
                return None
        return problem

    def _weakness(self, source: str, before: _Score, after: _Score, shown: set[str]) -> str:
        """Return why a function that makes no step wrong is still not good enough, or an empty string."""
        if len(after.right) <= len(before.right):
            return "it answers no more of the recorded calls than before. It may raise an exception"
        calls = self._calls()
        unseen = {calls[step] for step in after.right - before.right if step in calls} - shown
        if len(unseen) < _MIN_UNSEEN_CALLS and set(calls.values()) != {sorted_json({})}:
            return "it is right only on the calls that were shown. Write the general rule"
        changes = self.programs.servers[self.server].changes | self.world.servers[self.server].changes
        if (tables := changes.get(self.tool.name)) and not _WRITES.search(source):
            return f"the tool changes {tables[0]}, and the function does not"
        return ""

    def _calls(self) -> dict[tuple[str, int], str]:
        """Return the arguments of each recorded call of the tool, by its episode and its number."""
        return {
            (episode.summary.id, number): sorted_json(step.arguments)
            for episode in self.episodes
            for number, step in zip(episode.numbers, episode.steps, strict=True)
            if (step.server, step.tool) == (self.server, self.tool.name)
        }

    def _with(self, source: str) -> Programs:
        new = self.programs.servers[self.server]
        changed = replace(new, functions=new.functions | {self.tool.name: source})
        return replace(self.programs, servers=self.programs.servers | {self.server: changed})

    def _counterexamples(self, programs: Programs) -> list[Counterexample]:
        return counterexamples(self.episodes, programs.added_to(self.world))

    def _score(self, programs: Programs) -> _Score:
        world = programs.added_to(self.world)
        steps = [step for episode in self.episodes for step, _ in replay_without_model(episode, world)]
        right = frozenset((step.episode, step.number) for step in steps if step.outcome == "exact")
        return _Score(right, frozenset((step.episode, step.number) for step in steps if not step.agrees))
