"""Reading a user's words as the approve button of a graph that has paused. In doubt, they are no approval."""

import re

_FIRM_YES = (
    r"y|yes|yeah|yep|true|correct|absolutely|certainly|of course|agreed|that(?:'s| is) (?:right|correct|fine)"
    r"|(?:i )?(?:approve|confirm|agree)d?|confirmed|(?:please )?(?:go ahead|proceed|do it)|please do(?=[.!,]|$)"
)
_MILD_YES = r"ok|okay|sure|fine|alright|all right|(?:sounds|looks) good"
_YES = re.compile(rf"\W*(?:({_FIRM_YES})|{_MILD_YES})\b")
_OTHER_LANGUAGES = re.compile(
    r"\W*(?:ja|oui|s[iíì]|sim|tak|evet|да|はい|是的?|好的?|确认|네|예)"
    r"(?:\W+(?:bitte|graag|s'il (?:vous|te) pla[iî]t|por favor|per favore|пожалуйста))?\W*"
)
"""There the yes has to be the whole turn, since an objection after it would go unnoticed."""
_POLITE = re.compile(r"\b(?:no (?:problem|worries)|why not)\b")
_OBJECTION = re.compile(
    r"\b(?:but|however|instead|unless|only if|wait|hold (?:on|off)|never ?mind|not (?:yet|now|sure))\b"
    r"|\bfirst\W*$|(?:not|n't) (?:want (?:you )?to|agree|approve|confirm)\b"
    r"|(?:^|[^\w\s']|\b(?:please|and|so|just|actually|yes))\s*(?:no|not|don't|do not|stop|first)\b"
)
_NEGATION = re.compile(r"\b(?:no|not)\b|n't\b")


def is_plain_yes(turn: str) -> bool:
    """Whether a turn approves without a condition. After a firm yes, it may give a reason: "Yes, I don't need it"."""
    words = _POLITE.sub("", turn.lower().replace("\u2019", "'")).strip()
    if (yes := _YES.match(words)) is None:
        return _OTHER_LANGUAGES.fullmatch(words) is not None
    return not (_OBJECTION.search(words) or (not yes[1] and _NEGATION.search(words)))
