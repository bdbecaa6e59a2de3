"""Decides whether a result's text says that its call failed.

A world model marks a failure in one of a few forms. Any other wording decides nothing: at most it makes the outcome
unclear, and then the model is asked.
"""

import re
from typing import Any

from aw_bridge.engine.world.call import Call
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import as_mapping, parse_container

# Matches our own mark, real servers' usual ones, and those of Qwen-AgentWorld's MCP template, but not "Error rate: 2%".
_FAILURE_MARK = re.compile(
    r"""\s*(?: (?:\w*Error|ERROR|error|fatal) (?:[ ]\(?-?\d+\)?)? (?::|[ ]-[ ])
            | MCP[ ]error[ ]-?\d+:
            | Error[ ](?:while[ ])?\w+ing\b[^\n]*:
            | E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|NOTEMPTY|NOSPC):
            | (?i:(?:Access|Permission)[ ]denied)\b
            | (?i:status:[ ]*error\s*\n\s*message:)
            | (?:404[ ]Not[ ]Found|403[ ]Forbidden)\b )""",
    re.VERBOSE,
)
_ERROR_REPORT_KEYS = {"error", "errors", "message", "code", "status", "detail", "details", "reason", "success", "ok"}
_STATUS_KEY = re.compile(r"(?:status|state|result|outcome|message|msg|detail|reason)$|code$", re.IGNORECASE)
_ALARMING = re.compile(
    r"""(?<![a-z])error|(?-i:Error)|exception|traceback|fail|unsuccessful|denied|forbidden|unauthori
      | invalid|illegal|reject|refus|declin
      | not[ _]?found|no[ ]such|(?:not|n['’]t)[ ](?:exist|allowed|permitted)|can(?:no|['’])t|could(?:[ ]no|n['’])t
      | rate[ ]limit|bad[ ](?:request|gateway)|try[ ]again|too[ ]many|fehler|erreur|introuvable|失败|错误|不存在
      | unable|unavailable|time[d ]*out|^\W*(?:HTTP\S*[ ])?[45]\d\d\b(?![.,]\d)""",  # noqa: RUF001
    re.VERBOSE | re.IGNORECASE,
)
_NEGATIVE = re.compile(
    r"""\b(?:no|not|nothing|never|only|must|already|sorry|unknown|missing|insufficient|exceed\w*|expired|locked|blocked
      | ineligible|require[ds]|too|wrong|incorrect|conflict\w*|closed[ ]on|nicht|kein\w*|pas|aucun\w*|não
      | abort\w*|out[ ]of)\b|n['’]t\b|❌""",  # noqa: RUF001
    re.VERBOSE | re.IGNORECASE,
)
_OPENS_A_FAILURE = re.compile(r"\W*(?:failed|unable|could[ ]?n|can(?:no|')t|no[ ]such)", re.IGNORECASE)
_LOG_TOOL_WORDS = {"cat", "grep", "log", "logs", "stderr", "tail"}
_SHORT_CHARS, _SENTENCE_CHARS = 400, 100


def is_marked(text: str, call: Call | None = None) -> bool:
    """Whether the text has one of the forms in which a model says that a call fails."""
    if (value := parse_container(text)) is None:
        return _FAILURE_MARK.match(text) is not None
    fields = as_mapping(value)
    has_error_status = fields.get("status") == "error" and "message" in fields
    reports_error = fields.get("error") or has_error_status or _has_a_false_flag(fields)
    return fields.get("isError") is True or (bool(reports_error) and _is_only_a_report(fields, call))


def may_be_a_failure(text: str, call: Call) -> bool:
    """Whether an unmarked text could be a refusal. This errs towards yes, which only costs a question to the model."""
    if (value := parse_container(text)) is not None:
        return _may_report_a_failure(value[0] if isinstance(value, list) and len(value) == 1 else value, call)
    text = text.strip()
    first_line, is_short = text.partition("\n")[0][:_SHORT_CHARS], len(text) <= _SHORT_CHARS
    if not call.tool.seems_to_read:
        return bool(_ALARMING.search(text if is_short else first_line) or _NEGATIVE.search(first_line))
    if "\n" in text or not is_short:  # a document may say anything
        return is_short and _OPENS_A_FAILURE.match(text) is not None
    return bool(_ALARMING.search(text) or (_NEGATIVE.search if len(text) <= _SENTENCE_CHARS else _NEGATIVE.match)(text))


def shows_text(call: Call) -> bool:
    """Whether the tool prints logs or similar text, so that its successful results may look like errors."""
    return not _LOG_TOOL_WORDS.isdisjoint(words_of(call.tool.name))


def is_plain_refusal(text: str, call: Call) -> bool:
    """Whether a result is an error although it isn't flagged as one. Many servers never set the flag.

    This holds for a write whose whole result is one marked line or error report. The result of a read or a command
    never counts, since it may be a log.
    """
    runs_code = not {"command", "cmd", "code"}.isdisjoint(call.arguments)
    is_one_piece = "\n" not in text.strip() or parse_container(text) is not None
    return not (call.tool.seems_to_read or shows_text(call) or runs_code) and is_one_piece and is_marked(text, call)


def _may_report_a_failure(value: Any, call: Call) -> bool:
    fields = as_mapping(value)
    if call.tool.seems_to_read:
        # A record that merely has such a field, as a failed job does, is a successful read of that record.
        is_report = _is_only_a_report(fields, call) or next(iter(fields), "") in ("error", "errors", "success", "ok")
        return is_report and _has_an_alarming_field(fields)
    verb_stems = tuple(word[:4] for word in words_of(call.tool.name)[:1])  # as in {"refunded": false}
    if any(item is False and key.lower().startswith(verb_stems) for key, item in fields.items()):
        return True
    return any(_has_an_alarming_field(as_mapping(each)) for each in (fields, *fields.values()))


def _has_a_false_flag(fields: dict[str, Any]) -> bool:
    return any(fields.get(key) is False for key in ("success", "ok"))


def _is_only_a_report(fields: dict[str, Any], call: Call | None) -> bool:
    given = list(call.arguments.values()) if call else []
    return all(key in _ERROR_REPORT_KEYS or item in given for key, item in fields.items())


def _has_an_alarming_field(fields: dict[str, Any]) -> bool:
    statuses = [str(item) for key, item in fields.items() if _STATUS_KEY.search(key) and isinstance(item, str | int)]
    has_words = any(_ALARMING.search(text[:_SHORT_CHARS]) or _NEGATIVE.search(text[:_SHORT_CHARS]) for text in statuses)
    return has_words or _has_a_false_flag(fields) or bool(fields.get("error") or fields.get("errors"))
