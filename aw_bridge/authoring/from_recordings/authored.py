"""Having a model write the functions that could not be induced, and repair them from counterexamples."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from aw_bridge.authoring.from_recordings.author_prompt import function_prompt
from aw_bridge.authoring.from_recordings.programs import NewProgram, Programs
from aw_bridge.authoring.generate.author import Author
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.program_outline import LEARNT, python_name
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.coverage import Counterexample, counterexamples
from aw_bridge.evaluation.fidelity.without_model import replay_without_model
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.values import JSON, as_mapping, sorted_json, visible

_ATTEMPTS_PER_TOOL = 4
_LEAST_UNSEEN = 2
"""A function must be right on this many different calls that the author was not shown, or it may only recite them."""
_MODULES = {"collections", "datetime", "decimal", "hashlib", "itertools", "json", "math", "random", "re"}


class Authored(Record):
    """What came of asking a model for functions."""

    model: str
    requests: int
    kept: list[str]
    """The tools whose functions it wrote, each as `SERVER: TOOL`."""
    rejected: dict[str, str]
    """For the other tools that it tried, why its last function was not kept."""
    is_out_of_budget: bool


Writer: TypeAlias = Callable[[Programs, World, Sequence[RealEpisode]], Authored]


@dataclass(frozen=True)
class _Score:
    right: frozenset[tuple[str, int]]
    """The episodes and the numbers of the steps that code answers exactly."""
    wrong: frozenset[tuple[str, int]]


async def write_missing(
    author: Author, budget: int, on_progress: Callable[[str], object], programs: Programs, world: World, episodes: Sequence[RealEpisode]
) -> Authored:
    """Ask for a function for each tool that has none of the user's, starting with the most calls left to the model.

    A function is kept only if it makes more steps exact, and none wrong.
    """
    episodes = [episode for episode in episodes if episode.summary.id not in programs.other_starts]
    kept, rejected = [], {}
    for server, tool in _open_tools(programs, world, episodes):
        if author.replies >= budget:
            return Authored(model=author.model.name, requests=author.replies, kept=kept, rejected=rejected, is_out_of_budget=True)
        on_progress(f"{author.model.name} is writing {tool.name} ({author.replies} of {budget} requests used)")
        problem = await _Job(author, budget, programs, world, episodes, server, tool).run()
        if problem:
            rejected[f"{server}: {tool.name}"] = problem
        else:
            kept.append(f"{server}: {tool.name}")
    return Authored(model=author.model.name, requests=author.replies, kept=kept, rejected=rejected, is_out_of_budget=False)


def _open_tools(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> list[tuple[str, Tool]]:
    left, taught = Counter[tuple[str, str]](), programs.added_to(world)
    for episode in episodes:
        left.update((s.real.server, s.real.tool) for s, _ in replay_without_model(episode, taught) if s.simulated is None)
    found = []
    for (name, tool), count in left.most_common():
        server, new = world.servers[name], programs.servers.get(name)
        is_the_users = server.program is not None and server.program.answers(tool)
        # A learnt function with no gap is silent only where rows are unknown, which no author can mend.
        if new and tool in server.tools_by_name and not is_the_users and count > _LEAST_UNSEEN and (new.gaps[tool] or tool not in new.functions):
            found.append((name, server.tools_by_name[tool]))
    return found


@dataclass
class _Job:
    """The attempts at one tool's function."""

    author: Author
    budget: int
    programs: Programs
    world: World
    episodes: Sequence[RealEpisode]
    server: str
    tool: Tool

    async def run(self) -> str | None:
        """Keep the first function that passes, or return why the last one did not."""
        new, before = self.programs.servers[self.server], self._score(self.programs)
        source, problem = new.functions.get(self.tool.name), ""
        cases = [each for each in self._counterexamples(self.programs) if (each.server, each.tool) == (self.server, self.tool.name)]
        shown = {sorted_json(each.arguments) for each in cases}
        for attempt in range(_ATTEMPTS_PER_TOOL):
            if self.author.replies >= self.budget:
                break
            prompt = function_prompt(self.tool, self.world.state, cases, source, problem)
            try:
                source = await self.author.ask(prompt, self._function_in, self.server, self.tool.name, attempt)
            except UnusableReplyError as error:
                problem = str(error)
                continue
            trial = self._with(source)
            after = self._score(trial)
            if wrong := after.wrong - before.wrong:
                mistakes = [each for each in self._counterexamples(trial) if (each.episode, each.step) in wrong][:2]
                cases, problem = [*mistakes, *cases][:5], f"it makes {len(wrong)} recorded steps wrong"
                shown |= {sorted_json(each.arguments) for each in mistakes}
            elif len(after.right) <= len(before.right):
                problem = "it answers no more of the recorded calls than before. It may raise an exception"
            elif len(self._calls_among(after.right - before.right) - shown) < _LEAST_UNSEEN and self._has_arguments:
                problem = "it is right only on the calls that were shown. Write the general rule"
            else:
                new.functions[self.tool.name], new.gaps[self.tool.name] = source, []
                return None
        return problem or "the budget ran out"

    @property
    def _has_arguments(self) -> bool:
        return any(step.arguments for e in self.episodes for step in e.steps if step.tool == self.tool.name)

    def _with(self, source: str) -> Programs:
        new: NewProgram = self.programs.servers[self.server]
        changed = replace(new, functions=new.functions | {self.tool.name: source})
        return replace(self.programs, servers=self.programs.servers | {self.server: changed})

    def _counterexamples(self, programs: Programs) -> list[Counterexample]:
        return counterexamples(self.episodes, programs.added_to(self.world))

    def _score(self, programs: Programs) -> _Score:
        world = programs.added_to(self.world)
        steps = [step for episode in self.episodes for step, _ in replay_without_model(episode, world)]
        right = frozenset((step.episode, step.number) for step in steps if step.outcome == "exact")
        return _Score(right, frozenset((step.episode, step.number) for step in steps if not step.agrees))

    def _calls_among(self, steps: frozenset[tuple[str, int]]) -> set[str]:
        return {
            sorted_json(step.arguments)
            for episode in self.episodes
            for number, step in zip(episode.numbers, episode.steps, strict=True)
            if (episode.summary.id, number) in steps
        }

    def _function_in(self, reply: JSON) -> str:
        """Return the reply's function, written anew from its syntax tree. Raises ValueError if it is anything more."""
        name = python_name(self.tool.name)
        try:
            tree = ast.parse(re.sub(r"(?m)^```\w*$", "", str(reply.get("code"))))
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(f"it is not valid Python: {error}") from None
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        rest = [node for node in tree.body if node not in imports]
        if len(rest) != 1 or not isinstance(function := rest[0], ast.FunctionDef) or function.name != name:
            raise ValueError(f"it must be one function, named {name}")
        for node in ast.walk(tree):
            modules = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module] if isinstance(node, ast.ImportFrom) else []
            if not _MODULES.issuperset(modules) or isinstance(node, ast.Global | ast.Delete | ast.Yield | ast.YieldFrom | ast.ClassDef | ast.Match):
                raise ValueError(f"the sandbox does not have `{ast.unparse(node)[:40]}`")
        declared = {*map(python_name, as_mapping(self.tool.input_schema.get("properties")))}
        if unknown := [each.arg for each in (*function.args.args, *function.args.kwonlyargs) if each.arg not in declared]:
            raise ValueError(f"the tool has no argument {unknown[0]}")
        function.decorator_list, function.returns = [ast.Name(LEARNT)], None
        for argument in (*function.args.args, *function.args.kwonlyargs):
            argument.annotation = None
        if not all(isinstance(each, ast.Constant | None) for each in (*function.args.defaults, *function.args.kw_defaults)):
            raise ValueError("a parameter's default must be a plain value")
        function.body[:0] = imports
        return f"# Written by {visible(self.author.model.name).splitlines()[0]}.\n{ast.unparse(function)}\n"
