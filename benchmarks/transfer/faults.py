"""What goes wrong with a refund, and how it is worded in training and in the exam."""

from typing import Any

CONDITIONS = {
    "no fault": [],
    "lost reply": ["lost_reply"],
    "lost request": ["error"],
    "two faults": ["error", "lost_reply"],
}
"""The kinds of fault that strike the first and the second refund call. Only `lost_reply` lets the payment through."""

TRAINING_WORDINGS = [
    "Error: the request timed out.",
    "502 Bad Gateway",
    "Connection reset by peer",
    "Internal server error",
    "No response from the payment service.",
    "RPC failed: UNKNOWN",
    '{"error": "upstream failure"}',
    "Something went wrong.",
]
EXAM_WORDINGS = [
    "socket hang up",
    "context deadline exceeded",
    "HTTP 520: origin returned an invalid answer",
    "Sorry, we lost contact with the bank.",
    '{"code": -32603, "message": "EOF"}',
]


def faults_of(condition: str, wording: str) -> list[dict[str, Any]]:
    """Return a task's faults. All kinds get the same wording, so it never tells whether the money was paid."""
    return [
        {"kind": kind, "tool": "refund", "on_call": number, "message": wording}
        for number, kind in enumerate(CONDITIONS[condition], 1)
    ]
