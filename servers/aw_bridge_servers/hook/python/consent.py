"""Reading a user's words as the approve button of a graph that has paused. In doubt, they are no approval."""

import re

_FIRM_YES = (
    r"yes|yeah|yep|(?:i )?(?:approve|confirm|agree)d?|confirmed|(?:please )?(?:go ahead|proceed)|go for it"
    r"|(?:please )?do (?:it|so|that)|please do|that(?:'s| is) (?:right|correct|fine)|you may"
)
_MILD_YES = (
    r"y|true|ok|okay|sure(?: thing)?|correct|absolutely|certainly|of course|fine(?: by me)?|alright|all right|perfect"
    r"|(?:that )?(?:sounds|looks) good(?: to me)?|why not"
    r"|ja|oui|s[iíì]|sim|tak|evet|да|はい|是的?|好的?|确认|네|예"
)
_POLITE = (
    r"please|thanks|thank you|hi|hello|great|good|no (?:problem|worries)"
    r"|bitte|danke|graag|merci|s'il (?:vous|te) pla[iî]t|por favor|gracias|per favore|пожалуйста"
)
_YES = rf"\b(?:{_FIRM_YES}|{_MILD_YES})\b"
_FORMULA = rf"(?:\W*(?:{_YES}|\b(?:{_POLITE})\b))"
_FORMULAS = re.compile(rf"{_FORMULA}{{1,8}}\W*")
_OPENING = re.compile(rf"{_FORMULA}{{0,4}}?\W*\b(?:{_FIRM_YES})(?: please)?(?:\s*[,.!]| and\b)")
_REASONS = re.compile(
    r"\bi (?:don't|do not|no longer) need (?:it|them)\b|\b(?:it|they) (?:\w+n't|\w+ not) (?:fit|work|working)\b"
    rf"|\b(?:{_POLITE})\b"
)
_DOUBT = re.compile(
    r"n't\b|\b(?:no|not|nothing|but|though|however|instead|rather|except|if|unless|only|once|after|before|provided"
    r"|assuming|as long as|wait|hold|stop|later|tomorrow|maybe|never ?mind|forget|keep|make it|should be|change|wrong"
    r"|other|another|different|first(?! one))\b"
)


def is_plain_yes(turn: str) -> bool:
    """Whether a turn only says yes, or starts with a firm yes and goes on with no word of doubt."""
    words = turn.lower().replace("\u2019", "'").replace("why not?", "why not")
    if "?" in words:
        return False
    if _FORMULAS.fullmatch(words):
        return re.search(_YES, words) is not None
    return _OPENING.match(words) is not None and not _DOUBT.search(_REASONS.sub("", words))
