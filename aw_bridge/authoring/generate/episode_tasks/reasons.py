"""The reasons for which a real episode gives no task."""

REASONS = {
    "unfinished": "it failed or was cut short, or its trace lacks a call",
    "no_prompt": "the user says nothing in it",
    "duplicate": "a task has the same prompt",
    "masked": "its prompt or a write held a secret",
    "inexact": "one of its writes needs the world model",
    "differs": "a write ends differently in the world",
    "trivial": "it changes no record, so doing nothing would pass",
    "unknowable": "a write uses an id that the agent can't know",
}
