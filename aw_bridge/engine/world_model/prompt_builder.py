"""Building the world model's requests from an episode's history."""

from collections.abc import Callable, Sequence

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world_model.predictor import PredictionRequest
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.engine.world_model.transcript import Transcript


class PromptBuilder:
    """Builds the world model's requests for one episode, and keeps a transcript for each domain."""

    def __init__(self, history: History, style: PromptStyle, episode: int | None = None) -> None:
        self._history = history
        self._style = style
        self._episode = episode
        self._transcripts: dict[str, tuple[Transcript, int]] = {}
        """Each domain's transcript, with the number of steps that it has read."""

    def transcript(self, domain: Domain) -> Transcript:
        """Return a domain's transcript, brought up to date with the history."""
        history = self._history
        transcript, read = self._transcripts.get(domain.name) or (Transcript(history, domain, self._style), 0)
        for step in history.steps[read:]:
            transcript.add(step)
        self._transcripts[domain.name] = transcript, len(history.steps)
        return transcript

    def request(self, call: Call, known: Callable[[], Known], conditions: Sequence[str] = ()) -> PredictionRequest:
        """Build the request for a call. The request can parse replies only until the history gets its next step."""
        transcript = self.transcript(domain := self._history.domain(call.server))
        prompt = self._style.prompt(transcript, call, domain.needs(call, known()), known(), conditions)
        chars_per_token = transcript.usage.chars_per_token if transcript.usage else None
        return PredictionRequest(domain, call, known, prompt, self._history.seed, chars_per_token, self._episode)
