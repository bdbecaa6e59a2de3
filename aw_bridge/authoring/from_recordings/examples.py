"""Choosing a few varied examples for each tool, and finding each server's wording for bad arguments."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.blocks import block_data, items_in
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.comparing import shown, structure
from aw_bridge.engine.results.result_format import laid_out_like
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import Example
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.small_models.few_shot import situation_of
from aw_bridge.small_models.retrieval import relevant_facts
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import to_json

MAX_EXAMPLES = 8
_MAX_ERRORS = 3
_CHARS_PER_TOOL = 4000
_MAX_EXAMPLE_CHARS = 12_000


class Candidate(NamedTuple):
    """A recorded call that could become one of a server's examples."""

    episode: str
    server: str
    example: Example

    @property
    def kind(self) -> Hashable:
        """A key that is equal for examples that teach the model the same thing."""
        example = self.example
        return example.error, example.split, situation_of(example.given or ()), structure(example.text)

    @property
    def size(self) -> int:
        return len(self.example.text) + len(to_json(self.example.arguments))


class Wording(NamedTuple):
    """The template of the error with which a server refused one kind of invalid call."""

    episode: str
    server: str
    kind: str
    template: str


def candidates_in(episode: RealEpisode, answerer: Answerer) -> tuple[list[Candidate], list[Wording]]:
    """Return an episode's possible examples, and the wordings with which its servers refused invalid calls."""
    candidates, wordings = [], []
    for step in episode.steps:
        try:
            call = answerer.history.validate(step.server, step.tool, step.arguments)
        except InvalidCallError as error:
            if step.is_error and error.refusal and (template := error.refusal.template(step.text)):
                wordings.append(Wording(episode.summary.id, step.server, error.refusal.kind, template))
        else:
            is_text = all(block_data(block) is None for block in step.result["content"])  # no model can write an image
            if is_text and step.tool in answerer.history.world.servers[step.server].tools_by_name:
                candidates.append(Candidate(episode.summary.id, step.server, _make_example(call, step, answerer)))
        answerer.add(step)
    return [candidate for candidate in candidates if candidate.size <= _MAX_EXAMPLE_CHARS], wordings


def _make_example(call: Call, step: Step, answerer: Answerer) -> Example:
    result, text = step.result, shown(step.result)
    observation: Any = result["content"] if reading.has_distinct_blocks(result) and not step.is_error else text
    if items := items_in(result):
        observation = laid_out_like(items, result["content"][0]["text"])
    structured = result.get("structuredContent")
    is_implied = call.tool.output_schema is not None and structured in reading.plain_structures(call.tool, text)
    return Example(
        tool=step.tool,
        arguments=step.arguments,
        observation=observation,
        split=(items is not None or not (result["content"] or structured)) or None,
        error=step.is_error,
        structured=None if is_implied else structured,
        given=relevant_facts(call, answerer.history.world, answerer.history.steps, answerer.history.state.records),
    )


def choose_examples(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Choose a few varied examples for each tool."""
    by_tool: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_tool[candidate.server, candidate.example.tool].append(candidate)
    return [candidate for tool in sorted(by_tool) for candidate in _choose_varied(by_tool[tool])]


def _choose_varied(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Choose one example of each kind, the commonest kinds first.

    A kind gets a second example if there is room, since two show what varies.
    """
    kinds: dict[Hashable, dict[str, Candidate]] = defaultdict(dict)
    counts = Counter(candidate.kind for candidate in candidates)
    for candidate in sorted(candidates, key=lambda candidate: MASK in candidate.example.text):
        kinds[candidate.kind].setdefault(candidate.example.text, candidate)
    ranked = sorted(
        (
            (-counts[kind] / (1 + place) ** 2, candidate)
            for kind, distinct in kinds.items()
            for place, candidate in enumerate(list(distinct.values())[:2])
        ),
        key=lambda pair: pair[0],
    )
    errors = [candidate for _, candidate in ranked if candidate.example.error][:_MAX_ERRORS]
    successes = [candidate for _, candidate in ranked if not candidate.example.error]
    picked: list[Candidate] = []
    for candidate in (*successes[:1], *errors, *successes[1:]):
        is_first = not any(other.example.error == candidate.example.error for other in picked)
        if len(picked) < MAX_EXAMPLES and (is_first or sum(c.size for c in [*picked, candidate]) <= _CHARS_PER_TOOL):
            picked.append(candidate)
    return sorted(picked, key=lambda candidate: candidate.example.error)


def commonest_wordings(wordings: Sequence[Wording]) -> Mapping[tuple[str, str], Wording]:
    """Return the commonest wording for each server and kind of refusal."""
    counts = Counter(wording[1:] for wording in wordings)
    best: dict[tuple[str, str], Wording] = {}
    for wording in sorted(wordings, key=lambda wording: -counts[wording[1:]]):
        best.setdefault((wording.server, wording.kind), wording)
    return best
