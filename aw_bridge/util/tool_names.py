"""Guesses from a tool's name whether the tool only reads.

Mistaking a write for a read leaves stale rows trusted, so an unclear name counts as a write.
"""

import re

_READS = {*"get read fetch look lookup describe show retrieve".split()}
_READS_OR_NOUNS = {*"list search find view count status diff info".split()}
"""Reading verbs that may also be the noun that a tool changes, as in `change_status` and `list_append`."""
CREATES = {*"create add new insert place book send post".split()}
_WRITES = CREATES | {
    *"""accept append apply approve archive assign cancel change clear close confirm decrement delete disable drop edit
    empty enable increment mark merge modify move patch pop publish purge push put record refresh reject remove rename
    reopen replace reset restore run save set share submit subscribe switch sync toggle unsubscribe update upsert
    write""".split()
}
_ALSO_NOUNS = {*"archive book change place post record run set share".split()}


def words_of(name: str) -> list[str]:
    """Split a snake_case, kebab-case or camelCase name into lower-case words."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_a_write(name: str) -> bool:
    """Whether any word of the name is a verb that is known to change something."""
    return not {*_WRITES - _ALSO_NOUNS, "charge", "pay", "refund", "transfer"}.isdisjoint(words_of(name))


def only_reads(name: str, description: str) -> bool:
    """Guess whether a tool only reads, by the first known verb in its name.

    The description is used only for names such as `order_status`.
    """
    words = words_of(name)
    verb = next((word for word in words if word in _READS or word in _READS_OR_NOUNS or word in _WRITES), None)
    if verb is None or verb in _WRITES or {"or", "and"} & set(words):
        return False
    if verb in _READS or verb == words[0] == words[-1]:
        return True
    if words[-1] in _WRITES - _ALSO_NOUNS:
        return False
    if verb != words[-1]:
        return verb == words[0] or verb not in ("status", "info")
    # What comes before may be a subject, as in `git_status`, or a verb that is not known here, as in `flip_status`.
    opening = next(iter(words_of(description[:50])), "")
    forms = {opening, opening.removesuffix("s"), opening.removesuffix("es")}
    if forms & {*_READS, *_READS_OR_NOUNS, "return"}:
        return True
    return len(words) == 2 and not forms & _WRITES
