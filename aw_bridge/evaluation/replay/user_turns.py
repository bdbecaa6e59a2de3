"""The recorded turns of a user whom a model played."""

from collections.abc import Callable, Sequence

from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.report import Divergence
from aw_bridge.evaluation.replay.request_matching import RequestMatcher
from aw_bridge.util.secrets.masker import Masker

LEAVING = UserTurn(None)


class RecordedUser:
    """Repeats what the user said, for as long as the conversation is the recorded one."""

    def __init__(self, recording: RecordedEpisode, matcher: RequestMatcher) -> None:
        self._recorded, self._matcher = recording.utterances, matcher

    def turn_after(
        self, said: Sequence[Utterance], masker: Masker, diverge: Callable[[Divergence], object]
    ) -> UserTurn | None:
        """Return the recorded turn that follows a conversation. If there is none, tell `diverge` and return None."""
        if difference := self.difference(said, masker):
            number, recorded, now = difference
            what = f"The agent's reply {number} differs, so the recording does not have the user's answer."
            diverge(self._matcher.divergence(what, recorded, now))
            return None
        following = self._recorded[len(said) : len(said) + 1]
        return UserTurn(self._matcher.updated(following[0]).text) if following else LEAVING

    def difference(self, said: Sequence[Utterance], masker: Masker) -> tuple[int, str | None, str] | None:
        """Return the number of the first reply that is not the recorded one, with its old and its new text."""
        recorded, now = ([each.text for each in side if each.role == "assistant"] for side in (self._recorded, said))
        for at, text in enumerate(map(masker.mask_likely, now)):
            if at >= len(recorded) or not self._matcher.same(recorded[at], text):
                return at + 1, recorded[at] if at < len(recorded) else None, text
        return None
