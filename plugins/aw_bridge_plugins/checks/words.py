"""Splitting an English answer into sentences, clauses and words."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge_plugins.checks import amounts
from aw_bridge_plugins.checks.cells import trimmed


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COPULAS = _words("is was are were be been it's that's : =")
PREPOSITIONS = _words("in at by of to from on as for with")
ARTICLES = _words("the a an")
NEGATIONS = _words("not no never neither nor none nothing nowhere nobody zero")
DENIALS = NEGATIONS | _words(
    """unable fail failed fails lack lacks false falsely wrong wrongly incorrect incorrectly untrue mistaken mistakenly
    impossible unlikely doubt deny denies denied ruled exclude excluded unknown unrelated myth untraceable
    insufficient"""
)
DOUBTS = _words(
    """maybe perhaps possibly possible might may could if whether unless either between guess unsure unclear uncertain
    unconfirmed unverified supposedly allegedly ?"""
)
BOUNDS = _words(
    """over under above below than least most up before after since until near nearly almost outside beyond except
    without unlike but besides instead vs versus minus half twice north south east west < > \u2264 \u2265 \u2260 !="""
)
"""A value that follows one of these is not given as the answer."""
FILLERS = _words("yes sure ok okay done thanks well so however therefore also finally overall sorry approx hello hi")
SMALL_WORDS = frozenset().union(
    *(COPULAS, PREPOSITIONS, ARTICLES, DENIALS, DOUBTS, BOUNDS, FILLERS),
    _words(
        """i i'm i've i'd we you he she it they this that these those there here its his her their my our your which
        who what where when how has have had does do did will would should can must let please about approximately
        around exactly just now still then currently actually definitely probably likely called named answer"""
    ),
)
_YES_OR_NO = ("yes", "no", "true", "false")
_NOT = re.compile(r"(?i)\w+n't|cannot|(?:is|was|are|were|do|does|did|has|have|could)nt")
_EMPHASIS = re.compile(r"(?i)\b(?:there is )?(?:no|without(?: a)?) (?:doubt|question)(?: that\b|,)? ?")
_JOINED = r"[-/.,:@'&^\u2013\u2014]"
_WHOLE = rf"(?![\w+#]|{_JOINED}+\w)"
_CONTRAST = r"(?<!where )(?<!thing )\b(?:but|although|though|whereas)\b"
_NEW_STATEMENT = r"(?:it|they|the \w+) (?:is|was|are|were|has|have|had|does|did|will|can)"

Kind: TypeAlias = Literal["name", "word", "number", "small"]


class Word(NamedTuple):
    """A word, a number or a punctuation mark of an answer."""

    text: str
    kind: Kind
    """A name starts with a capital, or is a code such as a date or a path. Small words include punctuation."""

    @property
    def role(self) -> str:
        """The form to look up in the sets of small words, or "" if this is not a small word."""
        return _role(self.text) if self.kind == "small" else ""


Clause: TypeAlias = list[Word]


def sentences(text: str, expected: Sequence[str]) -> Iterator[list[Clause]]:
    """Yield each sentence of a text as a list of clauses.

    Each of the `expected` texts is one word wherever it occurs, even if it has a comma or a "not" in it.
    """
    clauses: list[Clause] = [[]]
    is_list = False
    text = _EMPHASIS.sub("", text)
    for match in _pattern(expected, is_numbered=bool(re.search(r"(?m)^[ \t]*1[.)] ", text))).finditer(text):
        is_list = match["heading"] is not None or (is_list and match["end"] is None)
        if match["end"] is not None or (match["bullet"] is not None and not is_list):
            yield list(filter(None, clauses))
            clauses = [[]]
        elif match.lastgroup in ("between", "heading", "bullet"):
            clauses.append([])
        else:
            clauses[-1].append(Word(match[0], _kind(match, is_first=not clauses[-1])))
    yield list(filter(None, clauses))


def _role(text: str) -> str:
    return "not" if _NOT.fullmatch(text) else text.lower()


def _kind(match: re.Match[str], *, is_first: bool) -> Kind:
    text, lower = match[0], match[0].lower()
    if match["number"]:
        return "number"
    if match["mark"]:
        return "small"
    if text in ("A", "I"):
        may_be_small = match.string[match.end() : match.end() + 2].strip().isalpha() and (is_first or text == "I")
    else:
        is_plain = text == lower or text.startswith("I'") or (is_first and text[1:] == lower[1:])
        may_be_small = is_plain or (text.isupper() and _role(text) in DENIALS)
    if may_be_small and not match["expected"] and _role(text) in SMALL_WORDS:
        return "small"
    return "name" if text != lower or lower in _YES_OR_NO or re.search(r"[\d/.@_]", text) else "word"


def _pattern(expected: Sequence[str], *, is_numbered: bool) -> re.Pattern[str]:
    """Build the tokenizer's pattern, which has a named group for each kind of token."""
    texts = sorted(filter(None, map(trimmed, expected)), key=len, reverse=True)
    known = [
        # The choice A is not the article, and the answer "no" is not the start of "no idea".
        rf"(?-i:{re.escape(text)})(?! \w)" if text.lower() in SMALL_WORDS else r"\s*".join(map(re.escape, text.split()))
        for text in texts
        if text.lower() not in _YES_OR_NO
    ]
    if any(text.lower() in _YES_OR_NO for text in texts):
        known += [rf"{text}(?! \w)" for text in _YES_OR_NO]
    bullet = r"(?:[-\u2022]|\d{1,2}[.)])" if is_numbered else r"[-\u2022]"
    kinds = {
        "expected": rf"(?i:{'|'.join(known) or '(?!)'}){_WHOLE}",
        "heading": r":[ \t\r]*(?=\n)\s*",
        "bullet": rf"(?m:^)[ \t]*{bullet} (?=\S)",
        "end": rf";|\n(?![ \t]*{bullet} )|[.!](?!\S)|(?<=\?)\s|{_CONTRAST}|,(?= {_NEW_STATEMENT})",
        "between": r",|\b(?:and/or|and|or)\b(?![-/]\w)|\((?=not\b)",
        "number": rf"(?>{amounts.PATTERN}){_WHOLE}",
        "word": rf"(?:St|Mt|Dr|Mrs?|Ms|Prof)\.|[/.~$]{{0,2}}\w+(?:{_JOINED}+\w+)*[+#]*",
        "mark": r"!=|[:=?<>(\u2264\u2265\u2260|/&+\u2013\u2014]",
    }
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in kinds.items()))
