"""Measures how close a simulated result is to the real one."""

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
"""Matches an id made of words, such as ada_lovelace_1815. Its words carry meaning, so it is never masked."""
_LAST_WORD = re.compile(r"[A-Za-z]{2,}[-_]\Z")
_FAILURE = re.compile(
    r"error|exception|fail(?:ed|ure)|not found|no such|does(?: not|n't) exist|denied|invalid|can(?:no|')t|unable",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"\w+|[^\w\s]")
_MAX_TOKENS = 2000


class Comparison(Record):
    """The ways in which a simulated result matches a real one."""

    exact: bool
    masked: bool
    """Whether they are the same apart from ids, times, the layout of JSON and white space at either end."""
    structure: bool
    outcome: bool
    """Whether both succeeded or both failed, judging by their error flags and their wording."""
    similarity: float


def compare(real: JSON, simulated: JSON, arguments: Any = None, known: Container[str] = ()) -> Comparison:
    """Compare a simulated result with the real one. `known` has the ids and times that are facts, and so not masked."""
    texts = [shown(result) for result in (real, simulated)]
    outcome = bool(real.get("isError")) == bool(simulated.get("isError"))
    outcome &= bool(real.get("isError")) or reports_failure(texts[0]) == reports_failure(texts[1])
    first, second = (masked(text, arguments, known) for text in texts)
    has_placeholders = any(texts[1].count(tag) > texts[0].count(tag) for tag in ("<id>", "<time>"))
    is_masked = outcome and not has_placeholders and _matches(first, second)
    is_same_text = texts[0] == texts[1] and result_text(real) == result_text(simulated)
    is_same = is_same_text and _block_types(real) == _block_types(simulated)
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


def _matches(real: str, simulated: str) -> bool:
    """Whether two texts match. A secret that was masked in the recording matches any one value."""
    if real == simulated or MASK not in real:
        return real == simulated
    start, *parts = real.split(MASK)
    pattern = re.escape(start) + "".join(rf'(?>[^"\n]+?{re.escape(part)})' for part in parts[:-1])
    return re.fullmatch(rf'{pattern}[^"\n]+{re.escape(parts[-1])}', simulated) is not None


def shown(result: JSON) -> str:
    """Render a result as one text. Blocks that are a list's items become a JSON array, and non-text blocks a label."""
    if (items := items_in(result)) is not None:
        return to_json(items)
    if not result["content"] and "structuredContent" in result:
        return to_json(result["structuredContent"])
    texts = ((block, block_text(block)) for block in result["content"])
    return "\n".join(block_label(block) if text is None else text for block, text in texts)


def _block_types(result: JSON) -> list[str]:
    return [block["type"] for block in result["content"]]


def masked(text: str, arguments: Any = None, known: Container[str] = (), found: list[str] | None = None) -> str:
    """Replace the ids and times in a text with placeholders.

    Values that appear in `arguments` or in `known` are kept. The masked ids are appended to `found`.
    """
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

    def mask_value(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: mask_value(value[name], name) for name in sorted(value)}
        if isinstance(value, list):
            return [mask_value(item, key) for item in value]
        if isinstance(value, bool) or value is None:
            return value
        if _REQUEST_KEY.search(key):
            return "<id>"
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not (isinstance(value, str) or ID_KEY.search(key) or _TIME_KEY.search(key)):
            return value
        after = mask(str(value), "id") if ID_KEY.search(key) else mask_text(str(value))
        return value if after == str(value) else after

    def mask_text(text: str) -> str:
        def replaced(match: re.Match[str]) -> str:
            word = _LAST_WORD.search(text, max(match.start() - 3, 0), match.start())
            is_named = word and _NAMED_ID.fullmatch(word[0] + match[0])
            return match[0] if is_named else mask(match[0], match.lastgroup)

        return _VOLATILE.sub(replaced, text)

    value = parse_container(text)
    return mask_text(text.strip()) if value is None else sorted_json(mask_value(value, ""))


def ids_in(text: str) -> list[str]:
    found: list[str] = []
    masked(text, found=found)
    return found


def times_in(text: str) -> list[str]:
    return [match[0] for match in _VOLATILE.finditer(text) if match.lastgroup == "time"]


def structure(text: str) -> Any:
    """Return the shape of a text.

    For JSON that is its keys and types, and otherwise the distinct punctuation patterns of its lines.
    """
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
    """Return the share of words and symbols that two texts have in common, in order, from 0 to 1."""
    ours, theirs = [_TOKEN.findall(text[: _MAX_TOKENS * 20])[:_MAX_TOKENS] for text in (first, second)]
    return 1.0 if first == second else difflib.SequenceMatcher(None, ours, theirs, len(theirs) > 500).ratio()
