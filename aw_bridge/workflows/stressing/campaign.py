"""A stress test: the search's trials as episodes, and a replay file for each fault that it blames."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple, get_args

from aw_bridge.engine.errors import BridgeError, InputError, ModelError
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.records.changes import Exactness, least_exact
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.replaying import replay_file
from aw_bridge.workflows.replaying.conventions import SUFFIX
from aw_bridge.workflows.replaying.recording import Recording
from aw_bridge.workflows.replaying.replayer import replaying
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.player import Player, Slot
from aw_bridge.workflows.running.report import costs_of, guessed_in, wilson
from aw_bridge.workflows.running.stage import Stage
from aw_bridge.workflows.stressing.candidates import Candidate, Candidates, Choice
from aw_bridge.workflows.stressing.evidence import Pair, Result, Suspect, Trial, course_of
from aw_bridge.workflows.stressing.report import Control, FaultReport, StressReport
from aw_bridge.workflows.stressing.search import Search

logger = logging.getLogger(__name__)
_MOST_REPLAYS = 3


class Orders(NamedTuple):
    faults: Sequence[str]
    budget: int
    folder: Path


class _Repro(NamedTuple):
    pair: Pair
    path: Path
    replays: bool | None = None
    problem: str | None = None


class Campaign(Player):
    def __init__(self, orders: Orders, runtime: Runtime, backends: Backends, plan: Plan) -> None:
        super().__init__(runtime, backends, plan)
        if orders.budget < 0:
            raise InputError(f"`budget` must be 0 or more, not {orders.budget}.")
        self._orders = orders
        self._choice = Choice(orders.faults, self.world, installed_plugins())
        self._stage: Stage
        self._search = Search(self._play_trials, self._run.repeats, orders.budget, self._run.seed)
        self._entries: dict[str, Entry] = {}
        self._repros: dict[Suspect, _Repro] = {}

    def _which_run(self) -> Run:
        return self._new_run("stress", "")

    @property
    def _has_checks(self) -> bool:
        return any(task and self.world.task(task).checks for task in self._plan.task_ids(self.world))

    async def _perform(self, stage: Stage) -> None:
        self._stage = stage
        tasks = self._plan.task_ids(self.world)
        if not self._has_checks:
            logger.warning("With no checks, only a crash or a limit fails an episode. Add `checks` to the tasks.")
        logger.info("Control runs, with no faults: %d", len(tasks) * self._run.repeats)
        await self._search.control(tasks)
        if all(control.passed is None for control in self._search.controls.values()):
            error = next(iter(self._entries.values())).summary.error
            return self.stop(ModelError(f"No control run could be scored. {error}"))
        if any(control.passed for control in self._search.controls.values()):
            await self._search.investigate(self._candidates())
        for suspect in self._search.those("blamed"):
            self._repros[suspect] = await self._checked_repro(suspect)
        return None

    async def _play_trials(self, trials: Sequence[Trial], note: Callable[[int, Result], None]) -> None:
        def on_end(index: int, entry: Entry) -> None:
            summary = entry.summary
            self._entries[summary.id] = entry
            steps = self._store.steps(entry.key)
            struck = frozenset(strike.index for step in steps for strike in step.strikes)
            note(index, Result(summary.id, None if summary.error else summary.passed, struck, course_of(steps)))

        slots = [Slot(trial.variant.task, self._seed(trial.number), trial.variant.faults) for trial in trials]
        await self._play_all(self._stage, slots, on_end)

    def _candidates(self) -> list[Candidate]:
        candidates = Candidates(self.world, self._choice, installed_plugins(), self._can_inject)
        passing = [
            (task, result)
            for (task, _), result in sorted(self._search.controls.items(), key=lambda c: c[0][1])
            if result.passed
        ]
        for task in dict.fromkeys(task for task, _ in passing):
            candidates.add_listed(task)
        for task, result in passing:
            entry = self._entries[result.episode]
            candidates.add_from(task, self._store.steps(entry.key), self._runtime.empty_history(task))
        found = list(candidates.found.values())
        kinds = {candidate.variants[0].faults[0]["kind"] for candidate in found} | {"all"}
        unfit = ", ".join(name for name in self._choice.named if name.partition(":")[0] not in kinds)
        if not found:
            tools = {step.tool for entry in self._entries.values() for step in self._store.steps(entry.key)}
            raise InputError(
                f"There is nothing to try: {unfit or 'each fault'} fits no call of the control runs, which called "
                f"{', '.join(sorted(tools)) or 'no tool'}. A fault that needs options has to be listed in the world."
            )
        if unfit:
            logger.warning("Not tried, since it fits no call of the control runs: %s", unfit)
        return found

    def _can_inject(self, fault: Fault) -> bool:
        return True

    def _broken(self, suspect: Suspect) -> list[Pair]:
        """Its failures, first those that owe the least to the world model, and of those the shortest."""

        def rank(pair: Pair) -> tuple[int, int]:
            entry = self._entries[pair.result.episode]
            return get_args(Exactness).index(self._exactness(entry)), entry.summary.step_count

        return sorted(suspect.broken, key=rank)

    def _exactness(self, entry: Entry) -> Exactness:
        steps, verdicts = self._store.steps(entry.key), entry.summary.checks
        return least_exact(*(step.exactness for step in steps), *(verdict.exactness for verdict in verdicts))

    def _recording(self, pair: Pair) -> Recording:
        return Recording.of(self._store, self._entries[pair.result.episode], self._plan)

    async def _checked_repro(self, suspect: Suspect) -> _Repro:
        """The best failure that replays. An agent may have chance of its own, which no file can hold."""
        for pair in self._broken(suspect)[:_MOST_REPLAYS]:
            if (problem := await self._replay_problem(self._recording(pair))) is None:
                return _Repro(pair, self._saved(pair), replays=True)
        return _Repro(pair, self._saved(pair), False, problem)

    async def _replay_problem(self, recording: Recording) -> str | None:
        plan = replace(self._plan.unbudgeted_and_local, tasks=(), real=False, reset=None, real_faults=False)
        async with replaying(recording, plan, self.world) as replayer:
            await replayer.play()
            try:
                report = replayer.report()
            except BridgeError as error:
                return str(error)
        what = report.divergence.what if report.divergence else "The episode ended differently."
        return None if report.as_recorded else f"{what} The agent may have chance or state of its own."

    def _saved(self, pair: Pair) -> Path:
        task, faults = pair.trial.variant
        words = [task or "", *(fault[key] for fault in faults for key in ("kind", "tool") if key in fault)]
        name = re.sub(r"[^A-Za-z0-9_]+", "-", " ".join(words))[:120].strip("-")
        # An earlier file of that name may be somebody's regression test by now.
        paths = (self._orders.folder / f"{name}{f'-{number}' * (number > 1)}{SUFFIX}" for number in count(1))
        path = next(path for path in paths if not os.path.lexists(path))
        replay_file.save(self._recording(pair), path, self._plan.masker())
        return path

    def report(self) -> StressReport:
        """Of a test that was stopped, it also saves what has been found so far."""
        for suspect in self._search.those("blamed"):
            if suspect not in self._repros:
                self._repros[suspect] = _Repro(pair := self._broken(suspect)[0], self._saved(pair))
        search, entries = self._search, list(self._entries.values())
        faults = [self._fault_report(suspect) for suspect in search.suspects if suspect.pairs or not self.stopped]
        faults.sort(key=lambda fault: fault.rank)
        control, guessed = self._control(), guessed_in(entry.summary for entry in entries)
        report = StressReport(
            passed=not (self.stopped or self._repros or guessed or search.those("unscored"))
            and 0 < control.passed == control.runs,
            run=self._run.id,
            seed=self._run.seed,
            control=control,
            faults=faults,
            repros=[fault.repro for fault in faults if fault.repro],
            combinations=search.bundles,
            episodes=len(entries),
            left_out=sum(entry.summary.error is not None for entry in entries),
            exact=sum(entry.summary.exact for entry in entries),
            guessed=guessed,
            real=self.plays_real,
            budget_left=search.budget,
            kept=list(self._plan.keep),
            stopped=self._why_stopped,
            has_checks=self._has_checks,
            **costs_of(self._store, entries),
        )
        self._store.runs.keep_report(report.run, report)
        return report

    def _control(self) -> Control:
        scored = [self._entries[c.episode].summary for c in self._search.controls.values() if c.passed is not None]
        passed = [summary for summary in scored if summary.passed]
        return Control(
            runs=len(scored),
            passed=len(passed),
            interval=wilson(len(passed), len(scored)) if scored else None,
            failures={summary.id: summary.problems for summary in scored if not summary.passed},
            untested=sorted({s.task for s in scored if s.task} - {summary.task for summary in passed}),
        )

    def _fault_report(self, suspect: Suspect) -> FaultReport:
        more: JSON = {}
        repro = self._repros.get(suspect)
        if suspect.conclusion in ("blamed", "unsure"):
            pair = repro.pair if repro else self._broken(suspect)[0]
            summary = (entry := self._entries[pair.result.episode]).summary
            more = {"episode": summary.id, "problems": summary.problems, "task": summary.task, "faults": summary.faults}
            predicted = [step.number for step in self._store.steps(entry.key) if step.exactness == "predicted"]
            more |= {"exactness": self._exactness(entry), "predicted_steps": predicted}
        if repro:
            more |= {"repro": str(repro.path), "replays": repro.replays, "replay_problem": repro.problem}
        return FaultReport.of(suspect, **more)
