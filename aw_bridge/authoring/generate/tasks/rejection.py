"""The reasons for which a proposed task can be rejected."""

from aw_bridge.util.values import shorten

REASONS = {
    "unusable": "the author's replies were unusable",
    "unknown_tool": "it names a tool that does not exist",
    "invalid": "its state or a check is not valid",
    "call_failed": "a reference call was refused, or failed",
    "model_failed": "a model gave no usable answer",
    "unsolved": "the reference calls fail its checks",
    "trivial": "its checks need no work",
    "unknowable": "a check wants what the agent can't know",
    "invented": "its answer was made up by the world model",
    "duplicate": "it is nearly the same as another task",
}


class RejectedError(Exception):
    """A proposal was rejected. Its `reason` is a key of `REASONS`."""

    def __init__(self, reason: str, detail: object) -> None:
        super().__init__(shorten(str(detail), 400))
        self.reason = reason
