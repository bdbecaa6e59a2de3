"""Telling from its English words whether an agent's reply waits for an answer."""

import re

_LAST_CHARS = 2000
_QUESTION = re.compile(r"[^.!?\uff1f\n]*[?\uff1f]")
_OFFER_OF_MORE = re.compile(
    r"\b(?:(?:anything|something|what|how) (?:else|more|further)|(?:other|more|further) (?:questions?|help|assistance)"
    r"|(?:is|will) that (?:be )?(?:all|everything))\b",
    re.IGNORECASE,
)
_FOR_CONSENT = re.compile(
    r"\b(?:confirm|proceed|continue|go ahead|approve|agree|sure|ok|okay|correct|shall (?:i|we)|should (?:i|we)"
    r"|(?:do you (?:want|wish)|would you like) (?:me |us )?to)\b",
    re.IGNORECASE,
)
_REQUEST_FOR_CONSENT = re.compile(
    r"\b(?:(?:please|kindly|you to|once you) confirm|need your (?:\w+ )?(?:confirmation|approval|consent)"
    r"|(?:reply|respond|type|say|answer)(?: with)?\W{1,4}(?:yes|confirm)|y(?:es)? ?/ ?no?|yes or no)\b",
    re.IGNORECASE,
)


def asks_for_confirmation(reply: str) -> bool:
    """Whether the reply asks the user to agree to something."""
    return bool(_REQUEST_FOR_CONSENT.search(reply[-_LAST_CHARS:]) or any(map(_FOR_CONSENT.search, _questions(reply))))


def asks_anything(reply: str) -> bool:
    """Whether the reply asks the user for something. "Anything else?" does not count."""
    return bool(_questions(reply)) or asks_for_confirmation(reply)


def _questions(reply: str) -> list[str]:
    return [question for question in _QUESTION.findall(reply[-_LAST_CHARS:]) if not _OFFER_OF_MORE.search(question)]
