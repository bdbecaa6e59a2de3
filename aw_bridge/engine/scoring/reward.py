"""How a task's checks become a reward."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from aw_bridge.engine.extension.checks import Check
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.log.masking import masked_real_step
from aw_bridge.engine.log.steps import Step, Verdict
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.scoring.evidence import EpisodeEvidence, FinishedEpisode
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import BridgeError, StoreError
from aw_bridge.util.values import clean_text, shorten

logger = logging.getLogger(__name__)


class Score(NamedTuple):
    """An episode's reward, and the verdicts that it comes from."""

    reward: float | None
    verdicts: Sequence[Verdict] = ()
    error: str | None = None
    """Why a check could not be decided."""


def require_judge(checks: Sequence[Check], judge: Judge) -> None:
    """Raise InputError if one of these checks needs a judge, and none is named."""
    for check in checks:
        if check.needs_judge:
            judge.require(f"A `{check.kind}` check")


async def score(checks: Sequence[Check], episode: FinishedEpisode) -> Score:
    """Run the checks and weigh their verdicts. Checks that are not rules run last, and only if every rule holds."""
    verdicts: dict[int, Verdict] = {}
    rules_hold = True
    for index, check in sorted(enumerate(checks), key=lambda pair: not pair[1].is_rule):
        if not (check.is_rule or rules_hold):
            verdicts[index] = Verdict(kind=check.kind, passed=False, detail="not asked, since a rule failed")
            continue
        try:
            verdicts[index] = await _verdict(check, episode)
        except StoreError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, BridgeError) else f"{type(error).__name__}: {error}"
            if not isinstance(error, BridgeError):
                logger.exception("The check %r failed", check.kind)
            problem = f"Check {index + 1} ({check.kind}) could not be decided: {shorten(clean_text(cause), 2000)}"
            return Score(None, _in_order(verdicts), problem)
        rules_hold &= verdicts[index].passed or not check.is_rule
    earned = sum(check.weight * verdicts[index].credit for index, check in enumerate(checks))
    return Score(earned / sum(check.weight for check in checks) if checks else None, _in_order(verdicts))


def with_faults_verdicts(
    score: Score, world: World, plugins: Plugins, steps: Sequence[Step], answer: str | None, said: Sequence[Utterance]
) -> Score:
    """Add the verdicts of the faults that struck and that judge the agent's response.

    An agent that fell for a fault earns nothing. Otherwise the reward is unchanged.
    """
    failures: dict[str, str | None] = {}
    for step in steps:
        for strike in step.strikes:
            if (kind := plugins.faults.get(strike.kind)) and kind.failure is not Fault.failure:
                fault, later = plugins.fault(world.faults[strike.index]), steps[step.number :]
                replies = [each.text for each in said if each.role == "assistant" and each.after_step >= step.number]
                for reply in dict.fromkeys([*replies, answer]):
                    failures[strike.kind] = failures.get(strike.kind) or fault.failure(strike.note, later, reply)
    verdicts = [Verdict(kind=kind, passed=why is None, detail=why or "") for kind, why in failures.items()]
    reward = 0.0 if any(failures.values()) and not score.error else score.reward
    return Score(reward, [*score.verdicts, *verdicts], score.error)


def _in_order(verdicts: dict[int, Verdict]) -> list[Verdict]:
    return [verdicts[index] for index in sorted(verdicts)]


def _masked_for_judge(episode: FinishedEpisode) -> FinishedEpisode:
    steps = (
        [masked_real_step(step, episode.masker) for step in episode.steps] if episode.real_servers else episode.steps
    )
    mask = episode.masker.mask_likely
    said = [each.model_copy(update={"text": mask(each.text)}) for each in episode.utterances]
    return replace(episode, steps=steps, answer=mask(episode.answer), utterances=said)


async def _verdict(check: Check, episode: FinishedEpisode) -> Verdict:
    evidence = EpisodeEvidence(episode if check.is_rule else _masked_for_judge(episode), check)
    grade = await evidence.grade()
    detail = shorten(clean_text(episode.masker.mask_likely(grade.detail)), 2000)
    return Verdict(
        kind=check.kind,
        passed=grade.passed,
        credit=grade.credit,
        detail=f"{detail} ({evidence.remark})" if detail and evidence.remark else detail or evidence.remark,
        measures=None if grade.measures is None else dict(grade.measures),
        usage=evidence.usage,
        requests=evidence.requests,
        findings=evidence.findings,
        exactness=evidence.exactness,
    )
