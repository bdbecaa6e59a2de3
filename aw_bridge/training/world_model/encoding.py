"""Encoding messages as tokens, with the loss on what the world model writes."""

import secrets
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.token_rows import TokenRow
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.models.model import Message
from aw_bridge.training.world_model.data import Trajectory, TranscriptTurn, Transition
from aw_bridge.util.errors import InputError
from aw_bridge_servers.embedded.protocol import BadRequestError, ChatRequest
from aw_bridge_servers.embedded.template import Template

_MARK = f"@{secrets.token_hex(8)}@"
"""A placeholder for each reply while the chat template is applied, so that the replies can be located."""
_BLANK = TranscriptTurn(".", "", is_whole=True)


class Encoder:
    """Encodes transitions and trajectories with a model's chat template."""

    def __init__(self, tokenizer: Any, style: PromptStyle) -> None:
        self._template = Template(tokenizer)
        self._style = style
        try:
            system, user = Message(role="system", content="."), Message(role="user", content=".")
            self.is_thinking = agentworld.opens_reasoning(self._template.rendered([system, user], []))
            self._ending = self._parts(Trajectory([system], [_BLANK]))[-1].rstrip()
        except BadRequestError as error:
            raise InputError(f"{error}. Name another template with --chat-template.") from None
        self.may_think = self.is_thinking or agentworld.has_reasoning_tags(str(tokenizer.chat_template))
        """Whether the model may reason before it answers. Some models open their reasoning themselves."""
        if not self._ending:
            raise InputError("The chat template ends a reply with no token. Name another with --chat-template.")

    def prompt(self, transition: Transition) -> list[int]:
        return self._template.prompt(ChatRequest.model_validate({"model": "", "messages": transition.messages}))

    def reply(self, transition: Transition, reasoning: str | None = None) -> list[int]:
        """Return the tokens of the target reply, including the end of the turn."""
        if reasoning or self.is_thinking:
            text = agentworld.reasoned_reply(reasoning or "", transition.observation, is_open=self.is_thinking)
        else:
            text = transition.reply(self._style)
        return self._template.encoded(text) + self._ending_tokens

    def prediction(self, transition: Transition, reasoning: str | None = None) -> TokenRow:
        """Encode a transition as a row, with the loss on the reply."""
        return _row([(self.prompt(transition), False), (self.reply(transition, reasoning), True)])

    def trajectory(self, trajectory: Trajectory) -> TokenRow:
        """Encode a trajectory as a row, with the loss on each observation that is whole."""
        first, *later = self._parts(trajectory)
        pieces = [(self._template.encoded(first), False)]
        for turn, after in zip(trajectory.turns, later, strict=True):
            end = self._ending_tokens if after.startswith(self._ending) else []
            pieces.append((self._template.encoded(turn.assistant) + end, turn.is_whole))
            pieces.append((self._template.encoded(after.removeprefix(self._ending)), False))
        return _row(pieces[:-1])

    def chunks(self, trajectory: Trajectory, max_length: int) -> Iterator[Trajectory | None]:
        """Cut a trajectory into chunks that each repeat its opening and fit in `max_length` tokens.

        A turn that is too long even by itself yields None.
        """
        room = max_length - len(self.trajectory(trajectory._replace(turns=[_BLANK])).input_ids)
        overhead = len(self.trajectory(Trajectory([], [_BLANK] * 2)).input_ids)
        overhead -= len(self.trajectory(Trajectory([], [_BLANK])).input_ids)
        turns, left = list[TranscriptTurn](), room
        for turn in trajectory.turns:
            size = overhead + len(self._template.encoded(turn.user)) + len(self._template.encoded(turn.assistant))
            if size > left and turns:
                yield trajectory._replace(turns=turns)
                turns, left = [], room
            if size > room:
                yield None
            else:
                turns.append(turn)
                left -= size
        if turns:
            yield trajectory._replace(turns=turns)

    @cached_property
    def _ending_tokens(self) -> list[int]:
        return self._template.encoded(self._ending)

    def _parts(self, trajectory: Trajectory) -> list[str]:
        """Render a trajectory with the chat template, and return the texts around its replies."""
        messages = list(trajectory.opening)
        for turn in trajectory.turns:
            messages += [Message(role="user", content=turn.user), Message(role="assistant", content=_MARK)]
        return self._template.rendered(messages, [], open_reply=False).split(_MARK)


def _row(pieces: Sequence[tuple[list[int], bool]]) -> TokenRow:
    mask = [int(has_loss) for ids, has_loss in pieces for _ in ids]
    ids = [token for tokens, _ in pieces for token in tokens]
    return TokenRow(input_ids=ids, loss_mask=mask, logprobs=[], turns=sum(has_loss for _, has_loss in pieces))
