"""How near a simulated result is to the real one."""

import difflib
import re
from collections.abc import Container
from typing import Any

from aw_bridge.engine.log.blocks import block_label, block_text, items_in
from aw_bridge.engine.log.steps import Record, result_text
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import ID_KEY, JSON, as_mapping, parse_container, sorted_json, to_json

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[ ]?[AP]M)?(?:[ ]?(?:Z|UTC|GMT)?(?:[+-]\d\d:?\d\d)?)?"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_VOLATILE = re.compile(
    rf"""(?<![A-Za-z0-9]) (?<!\d\.) (?:
      (?P<time> \d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?
              | (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?[ ])? (?:{_MONTH}[ ]+\d\d?,?|\d\d?[ ]{_MONTH})
                (?:[ ]+\d{{4}}(?:[ ]{_CLOCK})?|[ ]{_CLOCK}(?:[ ]\d{{4}})?)
              | \d\d:\d\d:\d\d(?:\.\d+)? | 1\d{{9}}(?:\d{{3}})?(?:\.\d+)? | \d+\.\d+[ ]?m?s )
    | (?P<id> [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
            | (?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{{7,}} | \#\d+
            | [A-Za-z]{{1,10}}[-_](?=[A-Za-z0-9]*\d)[A-Za-z0-9]{{4,}}+(?!\.[A-Za-z])
            | (?=[A-Za-z0-9]*\d)(?=[A-Za-z0-9]*[A-Za-z])[A-Za-z0-9]{{16,}} )
    ) (?![A-Za-z0-9])""",
    re.VERBOSE,
)
_TIME_KEY = re.compile(r"time|date|(?:^|_)(?:at|ts|created|updated|expires)$|[a-z]At$", re.IGNORECASE)
_REQUEST_KEY = re.compile(r"(?:request|trace|correlation)_?id$", re.IGNORECASE)
_NAMED_ID = re.compile(r"[A-Za-z]{2,}(?:[-_. ][A-Za-z]{2,})+(?:[-_]?\d+)?")
"""Such as ada_lovelace_1815. Its words say something, so no other id can stand for it."""
_LAST_WORD = re.compile(r"[A-Za-z]{2,}[-_]\Z")
_FAILURE = re.compile(
    r"error|exception|fail(?:ed|ure)|not found|no such|does(?: not|n't) exist|denied|invalid|can(?:no|')t|unable",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"\w+|[^\w\s]")
_MOST_TOKENS = 2000


class Comparison(Record):
    exact: bool
    masked: bool
    """The same, apart from ids, times, the layout of JSON and white space at either end."""
    structure: bool
    outcome: bool
    """Both succeeded, or both failed, by their error marks and by their words."""
    similarity: float


def compare(real: JSON, simulated: JSON, arguments: Any = None, known: Container[str] = ()) -> Comparison:
    """`known` has the ids and the times that are facts, and so are not masked."""
    texts = [shown(result) for result in (real, simulated)]
    outcome = bool(real.get("isError")) == bool(simulated.get("isError"))
    outcome &= bool(real.get("isError")) or reports_failure(texts[0]) == reports_failure(texts[1])
    first, second = (masked(text, arguments, known) for text in texts)
    has_blanks = any(texts[1].count(blank) > texts[0].count(blank) for blank in ("<id>", "<time>"))
    is_masked = outcome and not has_blanks and _fits(first, second)
    is_same = texts[0] == texts[1] and result_text(real) == result_text(simulated) and _form(real) == _form(simulated)
    return Comparison(
        exact=outcome and is_same and real.get("structuredContent") == simulated.get("structuredContent"),
        masked=is_masked,
        structure=is_masked or (outcome and structure(texts[0]) == structure(texts[1])),
        outcome=outcome,
        similarity=1.0 if is_masked else similarity(first, second),
    )


def reports_failure(text: str) -> bool:
    """Whether a text reads as a failure. Many servers don't mark theirs as errors."""
    if (value := parse_container(text)) is None:
        return not text.startswith("[") and _FAILURE.search(text.lstrip().partition("\n")[0][:200]) is not None
    fields = as_mapping(value)
    is_denied = any(fields.get(key) is False for key in ("ok", "success")) or fields.get("status") == "error"
    return is_denied or bool(fields.get("error") or fields.get("errors"))


def _fits(real: str, simulated: str) -> bool:
    """A secret that was masked in the recording stands for any one value."""
    if real == simulated or MASK not in real:
        return real == simulated
    start, *parts = real.split(MASK)
    pattern = re.escape(start) + "".join(rf'(?>[^"\n]+?{re.escape(part)})' for part in parts[:-1])
    return re.fullmatch(rf'{pattern}[^"\n]+{re.escape(parts[-1])}', simulated) is not None


def shown(result: JSON) -> str:
    """A result as one text. Blocks that are the items of a list are a JSON array, and a block with no text is named."""
    if (items := items_in(result)) is not None:
        return to_json(items)
    if not result["content"] and "structuredContent" in result:
        return to_json(result["structuredContent"])
    texts = ((block, block_text(block)) for block in result["content"])
    return "\n".join(block_label(block) if text is None else text for block, text in texts)


def _form(result: JSON) -> list[str]:
    return [block["type"] for block in result["content"]]


def masked(text: str, arguments: Any = None, known: Container[str] = (), found: list[str] | None = None) -> str:
    """What the call gave stays, and so does all that is `known`. `found` is given the ids that are masked."""
    given = sorted_json(arguments)

    def mask(token: str, kind: str | None) -> str:
        if token in given and re.search(rf"(?<![A-Za-z0-9]){re.escape(token)}(?![A-Za-z0-9])", given):
            return token
        if token in known or (kind == "id" and _NAMED_ID.fullmatch(token)):
            return token
        if kind != "id":
            return f"<{kind}>"
        if found is not None:
            found.append(token)
        return "".join(re.findall(r"^[A-Za-z]+[-_](?=[A-Za-z0-9]+$)", token)) + "<id>"

    def in_value(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: in_value(value[name], name) for name in sorted(value)}
        if isinstance(value, list):
            return [in_value(item, key) for item in value]
        if isinstance(value, bool) or value is None:
            return value
        if _REQUEST_KEY.search(key):
            return "<id>"
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not (isinstance(value, str) or ID_KEY.search(key) or _TIME_KEY.search(key)):
            return value
        after = mask(str(value), "id") if ID_KEY.search(key) else in_text(str(value))
        return value if after == str(value) else after

    def in_text(text: str) -> str:
        def replaced(match: re.Match[str]) -> str:
            word = _LAST_WORD.search(text, max(match.start() - 3, 0), match.start())
            is_named = word and _NAMED_ID.fullmatch(word[0] + match[0])
            return match[0] if is_named else mask(match[0], match.lastgroup)

        return _VOLATILE.sub(replaced, text)

    value = parse_container(text)
    return in_text(text.strip()) if value is None else sorted_json(in_value(value, ""))


def ids_in(text: str) -> list[str]:
    found: list[str] = []
    masked(text, found=found)
    return found


def times_in(text: str) -> list[str]:
    return [match[0] for match in _VOLATILE.finditer(text) if match.lastgroup == "time"]


def structure(text: str) -> Any:
    """Of JSON, its keys and types. Of text, each line's punctuation, however often a line like it comes."""
    if (value := parse_container(text)) is not None:
        return _types(value)
    lines = (re.sub(r"[\w<][\w<> .-]*", "w", line.rstrip()) for line in masked(text).split("\n"))
    return tuple(dict.fromkeys(lines))


def _types(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _types(item)) for key, item in value.items())
    if isinstance(value, list):
        return "list", frozenset(map(_types, value))
    return "float" if type(value) is int else type(value).__name__


def similarity(first: str, second: str) -> float:
    """From 0 to 1: the share of words and signs that the two have in common, in order."""
    ours, theirs = [_TOKEN.findall(text[: _MOST_TOKENS * 20])[:_MOST_TOKENS] for text in (first, second)]
    return 1.0 if first == second else difflib.SequenceMatcher(None, ours, theirs, len(theirs) > 500).ratio()
