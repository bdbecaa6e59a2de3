"""The faults to try: the world's own, and those that fit the calls of the control episodes."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydantic import ValidationError

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.targets import Target
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.values import JSON, sorted_json

_ALL = "all"
_MAX_CALLS_PER_TASK = 3


class Variant(NamedTuple):
    """A task, with the faults to inject into it."""

    task: str | None
    faults: Sequence[JSON]


@dataclass
class Candidate:
    """One fault on one tool, or a combination. Each variant aims it at another task or another call."""

    variants: list[Variant] = field(default_factory=list)
    is_listed: bool = False
    """Whether the world file lists the fault."""
    alters_results: bool = False


class FaultChoice:
    """The faults that `--faults` asks for, each as KIND, KIND:TOOL or `all`.

    If it names none, the test tries every fault that a careful agent could survive.
    """

    def __init__(self, words: Sequence[str], world: World, plugins: Plugins) -> None:
        self._plugins = plugins
        self.named = [name for word in words for name in re.split(r"[,\s]+", word) if name]
        if words and not self.named:
            raise InputError("--faults is empty. Name kinds, such as lost_reply,empty, or leave it out.")
        for kind, _, tool in (name.partition(":") for name in self.named):
            if kind != _ALL and kind not in plugins.faults:
                raise InputError(f"--faults: there is no fault kind {kind!r}. {suggest(kind, plugins.faults)}")
            if problem := Target(tool=tool or "*").problem_in(world):
                raise InputError(f"--faults: {problem}")

    def includes(self, kind: str, tool: str) -> bool:
        """Whether `--faults` names this kind of fault on this tool."""
        wanted = (name.partition(":")[::2] for name in self.named)
        return any(k in (kind, _ALL) and (fnmatchcase(tool, t or "*") or fnmatchcase(t, tool)) for k, t in wanted)

    def faults_without_options(self) -> Iterator[Fault]:
        """Yield a fault of each installed kind that needs no options."""
        for kind in self._plugins.faults.values():
            with suppress(ValidationError):  # it needs options, which only a world can give
                yield kind.model_validate({})


class CandidateFinder:
    """Collects the faults to try, from the world file and from the calls of the control episodes."""

    def __init__(
        self, world: World, choice: FaultChoice, plugins: Plugins, can_inject: Callable[[Fault], bool]
    ) -> None:
        self.found: dict[str, Candidate] = {}
        self._world = world
        self._choice = choice
        self._plugins = plugins
        self._can_inject = can_inject
        self._faults = list(filter(can_inject, choice.faults_without_options()))

    def add_listed(self, task: str | None) -> None:
        """Add the faults that the world lists for this task."""
        for spec in self._world.for_task(task).faults:
            fault = self._plugins.fault(spec)
            if self._can_inject(fault) and (not self._choice.named or self._choice.includes(fault.kind, fault.tool)):
                candidate = self._candidate(sorted_json(spec.model_dump()), fault, is_listed=True)
                candidate.variants.append(Variant(task, [spec.model_dump()]))

    def add_from(self, task: str | None, steps: Sequence[Step], answerer: Answerer) -> None:
        """Add the faults that fit the steps of a control episode that passed.

        `answerer` has to be in that episode's state before its first step.
        """
        seen: set[tuple[str, str]] = set()
        for step in steps:
            if step.succeeded and (call := _validated_call(step, answerer)):
                is_first = (step.server, step.tool) not in seen
                for fault in self._faults:
                    if self._is_wanted(fault, Scene(answerer, call), step):
                        self._add_variant(task, fault, step, is_first)
                seen.add((step.server, step.tool))
            answerer.add(step)

    def _is_wanted(self, fault: Fault, scene: Scene, step: Step) -> bool:
        if self._choice.named:
            return self._choice.includes(fault.kind, step.tool) and fault.fits(scene, step)
        return fault.fits(scene, step) and fault.is_fair(scene, step)

    def _add_variant(self, task: str | None, fault: Fault, step: Step, is_first: bool) -> None:
        """Add a variant in which the fault strikes once, at this call.

        A run with the same seed gets there by the same steps.
        """
        spec: JSON = {"kind": fault.kind, "server": step.server, "tool": glob.escape(step.tool), "times": 1}
        variants = self._candidate(sorted_json(spec), fault).variants
        variant = Variant(task, [spec if is_first else spec | {"from_step": step.number}])
        if variant not in variants and sum(other.task == task for other in variants) < _MAX_CALLS_PER_TASK:
            variants.append(variant)

    def _candidate(self, key: str, fault: Fault, *, is_listed: bool = False) -> Candidate:
        alters_results = type(fault).after is not Fault.after
        return self.found.setdefault(key, Candidate(is_listed=is_listed, alters_results=alters_results))


def _validated_call(step: Step, answerer: Answerer) -> Call | None:
    try:
        return answerer.history.validate(step.server, step.tool, step.arguments)
    except InvalidCallError:  # a real server may take what the world's schema refuses
        return None
