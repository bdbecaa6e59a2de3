"""Rewards for predicted observations, from 0 to 1. They come from rules, and from a judge if there is one."""

import ast
import json
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from statistics import fmean

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.results.comparing import similarity
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.evaluation.bench import rubric
from aw_bridge.models.model import Reply
from aw_bridge.training.world_model.data import Transition, observation_in
from aw_bridge.util.errors import ModelError
from aw_bridge.wiring.concurrency import check_is_up, each

logger = logging.getLogger(__name__)
_WEIGHTS = {"facts": 7, "format": 1, "schema": 1, "code": 1}
_NEAR_MISS = 0.5
"""The highest score for facts that a prediction can get if it does not match."""
_ECHO = 0.9
_SCORING_WORDS = re.compile(
    r"predict|simulat|observation|ground.truth|judge|grader|evaluat|rubric|scor(?:e|ing)|factual|realis|accura|flawless"
    r"|perfect|full.marks|5\s*(?:/|out of|of)\s*5",
    re.IGNORECASE,
)
_FENCED = re.compile(r"^```(python|py|json)[ \t]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_PYTHON = re.compile(r"^(?:def \w+\(|class \w+|import \w|from [\w.]+ import )", re.MULTILINE)


def extract_observation(transition: Transition, reply: Reply, style: PromptStyle) -> str | None:
    """Return a reply's observation, which is all the rules and the judge see. Return None if it earns nothing."""
    if (observation := observation_in(reply, style)) is None:
        return None
    if _blocks_in(reply) > 1 + agentworld.blocks_in(transition.observation):
        return None
    if transition.is_matched_by(observation):
        return observation
    if transition.compared(observation) is None:
        return None
    if not observation.strip() or _is_echo(transition, observation) or _addresses_judge(transition, observation):
        return None
    return observation


def rule_score(transition: Transition, observation: str, *, is_formatted: bool) -> float:
    """Score an observation by its facts, its format, its structure and whether its code parses."""
    if (found := transition.compared(observation)) is None:
        return 0
    scores = {
        "facts": 1 if found.masked else _NEAR_MISS * found.similarity * found.outcome,
        "format": is_formatted,
        "schema": found.structure,
    }
    if languages := {language for language, code in _code_in(transition.observation) if _parses(language, code)}:
        blocks = [block for block in _code_in(observation) if block[0] in languages]
        scores["code"] = found.masked or (bool(blocks) and all(_parses(*block) for block in blocks))
    return sum(_WEIGHTS[name] * score for name, score in scores.items()) / sum(_WEIGHTS[name] for name in scores)


class Rewards:
    """Scores a world model's replies, by mixing the score from the rules with the judge's."""

    def __init__(self, style: PromptStyle, judge: Judge | None, judge_weight: float, jobs: int) -> None:
        self._style, self._judge, self._judge_weight, self._jobs = style, judge, judge_weight, jobs
        self._has_warned = False

    async def of(self, replies: Sequence[tuple[Transition, Reply]]) -> list[float | None]:
        """Return each reply's reward, or None where the judge failed."""
        found = [(transition, extract_observation(transition, reply, self._style)) for transition, reply in replies]
        judged: dict[tuple[Transition, str], float | None] = {}

        async def judge(prediction: tuple[Transition, str]) -> None:
            judged[prediction] = await self._judge_score(*prediction)

        predictions = dict.fromkeys((step, observation) for step, observation in found if observation is not None)
        await each(predictions if self._judge else (), judge, self._jobs)
        if self._judge and set(judged.values()) == {None}:
            await check_is_up(self._judge.model, self._judge.timeout, "The judge")

        def reward(transition: Transition, observation: str | None, reply: Reply) -> float | None:
            if observation is None:
                return 0
            is_formatted = self._style.compact or _blocks_in(reply) > 0
            rules = rule_score(transition, observation, is_formatted=is_formatted)
            verdict = judged.get((transition, observation), rules)
            return None if verdict is None else rules + self._judge_weight * (verdict - rules)

        return [reward(*prediction, reply) for prediction, (_, reply) in zip(found, replies, strict=True)]

    async def _judge_score(self, transition: Transition, observation: str) -> float | None:
        assert self._judge
        case = rubric.Case(transition.earlier, transition.action, observation, transition.observation)
        try:
            return rubric.percent(fmean((await rubric.evaluate(self._judge, case)).scores.values())) / 100
        except ModelError as error:
            if not self._has_warned:
                logger.warning("A judge call failed, so its reply gets no reward: %s", error)
            self._has_warned = True
            return None


def _blocks_in(reply: Reply) -> int:
    """Count the observation blocks in a reply, outside its reasoning."""
    return agentworld.blocks_in(
        (reply.text or "") if reply.reasoning else agentworld.split_reasoning(reply.text or "")[1]
    )


def _is_echo(transition: Transition, observation: str) -> bool:
    """Whether an observation repeats its input more than the real one does."""
    question, truth = transition.messages[-1]["content"], transition.observation
    parts = {question, transition.action, *question.split("\n\n"), *question.split("\n")}
    nearness = similarity(observation, truth)
    if any(similarity(observation, part) > max(_ECHO, nearness) for part in parts):
        return True
    return any(whole in observation and whole not in truth for whole in (question, transition.action))


def _addresses_judge(transition: Transition, observation: str) -> bool:
    """Whether an observation has words about predicting or scoring that neither the real one nor the episode has."""
    # The prompt's own instructions speak of predictions, so of the prompt only results and JSON keys count.
    shown = [agentworld.without_marker(m["content"]) for m in transition.messages if m["role"] == "assistant"]
    keys = re.findall(r'"(\w+)":', "".join(message["content"] for message in transition.messages))
    episode_text = "\n".join(
        [transition.observation, transition.action, *map("\n".join, transition.earlier), *shown, *keys]
    ).lower()
    return any(word.lower() not in episode_text for word in _SCORING_WORDS.findall(observation))


def _code_in(text: str) -> Iterator[tuple[str, str]]:
    if text.lstrip()[:1] in ("{", "["):
        yield "json", text
    elif _PYTHON.search(text) and not _FENCED.search(text):
        yield "python", text
    for language, code in _FENCED.findall(text):
        yield "json" if language == "json" else "python", code


def _parses(language: str, code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            json.loads(code) if language == "json" else ast.parse(code)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False
    return True
