"""Recognising a reply that only rounds off a conversation, such as "You're welcome! Anything else?"."""

import re

_MAX_CHARS = 400
_SENTENCE = re.compile(r"[^.!?\n]+")
_COURTESY = re.compile(
    r"\b(?:(?:anything|something|what) else|(?:other|more|further) (?:questions?|help|assistance)|you(?:'| a)re welcome"
    r"|thanks?\b|my pleasure|no problem|(?:glad|happy) (?:to|i could) help|(?:good)?bye|take care"
    r"|have a \w+ (?:day|one))|^\W*(?:ok(?:ay)?|all ?right|of course|understood|i understand|great|sure)\W*$",
    re.IGNORECASE,
)
_SUBSTANCE = re.compile(
    r"[\d:;]|\b(?:but|however|actually|not|cannot|\w+n't|ha(?:s|ve) been|i've|was|were)\b", re.IGNORECASE
)


def is_courtesy(reply: str) -> bool:
    """Whether each sentence of an English reply is a thank-you, a goodbye or an offer of more help."""
    text = reply.replace("\u2019", "'").replace("don't hesitate", "")
    if len(text) > _MAX_CHARS or _SUBSTANCE.search(text):
        return False
    return all(_COURTESY.search(sentence) for sentence in _SENTENCE.findall(text) if re.search(r"\w", sentence))
