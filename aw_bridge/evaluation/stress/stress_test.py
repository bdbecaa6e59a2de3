"""A stress test: the search's trials as episodes, and its report."""

import logging
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import anyio

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.row_changes import Exactness, least_exact
from aw_bridge.engine.store.store import Entry
from aw_bridge.evaluation.stress.candidates import Candidate, CandidateFinder, FaultChoice
from aw_bridge.evaluation.stress.report import Control, FaultReport, StressReport
from aw_bridge.evaluation.stress.repros import Repros
from aw_bridge.evaluation.stress.search import Search
from aw_bridge.evaluation.stress.trials import Result, Suspect, Trial, course_of
from aw_bridge.runner.executor import EpisodeExecutor, nth_seed
from aw_bridge.runner.report import costs_of, guessed_in, wilson
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import JSON

logger = logging.getLogger(__name__)


class StressOptions(NamedTuple):
    """The values of `--faults`, `--budget` and `--output`."""

    faults: Sequence[str]
    budget: int
    folder: Path


class StressTest:
    """The `Schedule` of `stress`. It runs the search's trials as episodes, and saves a replay file for each failure."""

    def __init__(self, executor: EpisodeExecutor, options: StressOptions) -> None:
        self._executor = executor
        self._world, self._config, self._store = executor.world, executor.config, executor.store
        self.run = executor.new_run("stress")
        if options.budget < 0:
            raise InputError(f"`budget` must be 0 or more, not {options.budget}.")
        self._choice = FaultChoice(options.faults, self._world, installed_plugins())
        self._check_named_faults()
        self._search = Search(self._run_trials, self.run.repeats, options.budget, self.run.seed)
        self._entries: dict[str, Entry] = {}
        self._repros = Repros(executor, options.folder)

    def _check_named_faults(self) -> None:
        named = {name.partition(":")[0] for name in self._choice.named}
        listed = [spec for task in self._config.task_ids(self._world) for spec in self._world.for_task(task).faults]
        faults = [*self._choice.faults_without_options(), *map(installed_plugins().fault, listed)]
        if refused := sorted(named & {fault.kind for fault in faults if not self._executor.backend.can_inject(fault)}):
            raise InputError(f"--faults: {refused[0]} needs the simulator, so it does not go with --real.")

    @property
    def _has_checks(self) -> bool:
        return any(task and self._world.task(task).checks for task in self._config.task_ids(self._world))

    async def perform(self) -> None:
        tasks = self._config.task_ids(self._world)
        if not self._has_checks:
            logger.warning("With no checks, only a crash or a limit fails an episode. Add `checks` to the tasks.")
        logger.info("Control episodes, with no faults: %d", len(tasks) * self.run.repeats)
        await self._search.control(tasks)
        if all(control.passed is None for control in self._search.controls.values()):
            error = next(iter(self._entries.values())).summary.error
            self._executor.stop(ModelError(f"No control episode could be scored. {error}"))
            return
        if any(control.passed for control in self._search.controls.values()):
            await self._search.try_alone(self._candidates())
        jobs = 1 if self._config.real else self._config.jobs
        async with anyio.create_task_group() as checks:
            if jobs > 1:  # episodes mostly wait, for a model or a fault's delay, and a replay needs only the CPU
                failures = self._failures()
                blamed: dict[Hashable, list[Entry]] = {s: failures[s] for s in self._search.with_conclusion("blamed")}
                checks.start_soon(self._repros.save_checked, blamed, 1)
            await self._search.combine()
            await self._executor.stop_idle_agents()
            await self._repros.save_checked(self._failures(), jobs)

    async def _run_trials(self, trials: Sequence[Trial], note: Callable[[int, Result], None]) -> None:
        def on_end(index: int, entry: Entry) -> None:
            summary = entry.summary
            self._entries[summary.id] = entry
            steps = self._store.steps(entry.key)
            struck = frozenset(strike.index for step in steps for strike in step.strikes)
            note(index, Result(summary.id, None if summary.error else summary.passed, struck, course_of(steps)))

        specs = [
            EpisodeSpec(trial.variant.task, nth_seed(self.run, trial.number), trial.variant.faults) for trial in trials
        ]
        await self._executor.run_all(specs, on_end)

    def _candidates(self) -> list[Candidate]:
        finder = CandidateFinder(self._world, self._choice, installed_plugins(), self._executor.backend.can_inject)
        controls = sorted(self._search.controls.items(), key=lambda item: item[0][1])
        passing = [(task, result) for (task, _), result in controls if result.passed]
        for task in dict.fromkeys(task for task, _ in passing):
            finder.add_listed(task)
        for task, result in passing:
            entry = self._entries[result.episode]
            finder.add_from(task, self._store.steps(entry.key), self._executor.runtime.new_answerer(task))
        found = list(finder.found.values())
        kinds = {candidate.variants[0].faults[0]["kind"] for candidate in found} | {"all"}
        unfit = ", ".join(name for name in self._choice.named if name.partition(":")[0] not in kinds)
        if not found:
            tools = {step.tool for entry in self._entries.values() for step in self._store.steps(entry.key)}
            raise InputError(
                f"There is nothing to try: {unfit or 'each fault'} fits no call of the control episodes, which called "
                f"{', '.join(sorted(tools)) or 'no tool'}. A fault that needs options has to be listed in the world."
            )
        if unfit:
            logger.warning("Not tried, since it fits no call of the control episodes: %s", unfit)
        return found

    def _failures(self) -> dict[Hashable, list[Entry]]:
        """Return the failed episodes of each blamed or unsure fault, and the failed controls of each task.

        Those that depend least on the world model come first, then the shortest.
        """
        suspects = [*self._search.with_conclusion("blamed"), *self._search.with_conclusion("unsure")]
        failures: dict[Hashable, list[Entry]] = {
            suspect: [self._entries[pair.result.episode] for pair in suspect.broken] for suspect in suspects
        }
        for (task, _), control in self._search.controls.items():
            if control.passed is False:
                failures.setdefault(task, []).append(self._entries[control.episode])
        for entries in failures.values():
            entries.sort(key=lambda each: (get_args(Exactness).index(self._exactness(each)), each.summary.step_count))
        return failures

    def _exactness(self, entry: Entry) -> Exactness:
        steps, verdicts = self._store.steps(entry.key), entry.summary.checks
        return least_exact(*(step.exactness for step in steps), *(verdict.exactness for verdict in verdicts))

    def report(self) -> StressReport:
        """Build the report and keep it in the store. If the test was stopped, also save the failures found so far."""
        self._repros.save_rest(self._failures())
        search, entries = self._search, list(self._entries.values())
        faults = [
            self._fault_report(suspect) for suspect in search.suspects if suspect.pairs or not self._executor.stopped
        ]
        faults.sort(key=lambda fault: fault.rank)
        control, guessed = self._control_report(), guessed_in(entry.summary for entry in entries)
        report = StressReport(
            passed=not (
                self._executor.stopped or guessed or {fault.verdict for fault in faults} & {"blamed", "unscored"}
            )
            and 0 < control.passed == control.runs,
            run=self.run.id,
            seed=self.run.seed,
            control=control,
            faults=faults,
            repros=[fault.repro for fault in faults if fault.repro and fault.verdict == "blamed"],
            combinations=search.bundles,
            episodes=len(entries),
            left_out=sum(entry.summary.error is not None for entry in entries),
            exact=sum(entry.summary.exact for entry in entries),
            guessed=guessed,
            real=self._executor.backend.is_real,
            budget_left=search.budget,
            kept=list(self._config.keep),
            stopped=self._executor.why_stopped,
            has_checks=self._has_checks,
            **costs_of(self._store, entries),
        )
        self._store.runs.keep_report(report.run, report)
        return report

    def _control_report(self) -> Control:
        scored = [self._entries[c.episode].summary for c in self._search.controls.values() if c.passed is not None]
        passed = [summary for summary in scored if summary.passed]
        repros = [repro for failure, repro in self._repros.saved.items() if not isinstance(failure, Suspect)]
        return Control(
            runs=len(scored),
            passed=len(passed),
            interval=wilson(len(passed), len(scored)) if scored else None,
            failures={summary.id: summary.problems for summary in scored if not summary.passed},
            repros={each.entry.summary.id: str(each.path) for each in repros},
            replay_problems={each.entry.summary.id: each.problem for each in repros if each.problem},
            untested=sorted({s.task for s in scored if s.task} - {summary.task for summary in passed}),
        )

    def _fault_report(self, suspect: Suspect) -> FaultReport:
        more: JSON = {}
        if repro := self._repros.saved.get(suspect):
            summary = (entry := repro.entry).summary
            more = {"episode": summary.id, "problems": summary.problems, "task": summary.task, "faults": summary.faults}
            predicted = [step.number for step in self._store.steps(entry.key) if step.exactness == "predicted"]
            more |= {"exactness": self._exactness(entry), "predicted_steps": predicted}
            more |= {"repro": str(repro.path), "replays": repro.replays, "replay_problem": repro.problem}
        return FaultReport.of(suspect, **more)
