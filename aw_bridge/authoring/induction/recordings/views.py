"""The places in tools' replies that show rows, and how their fields correspond to a table's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import are_alike, is_number, is_scalar, names_an_id
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, LearntTable, Path, values_at
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import JSON, as_mapping

_COUNTING = re.compile(r"total|count|page|offset|limit|size|next|more|found|result|showing|^of(_\d)?$", re.IGNORECASE)
_ABSENCE = re.compile(
    r"not[ _]found|no such|does(?: not|n't) exist|unknown|^\W*(?:error\W*)?no\b|: no\b", re.IGNORECASE
)
_NOTHING = re.compile(r"[(<]?(?:null|nil|none|undefined|not set)[)>]?|\{\}", re.IGNORECASE)
_MAX_DEPTH = 3
_AGREEMENT = 0.8
"""The share of rows on which a field must agree with a table's. Some episodes may have started from another state."""


@dataclass(eq=False)
class View:
    """The objects at one path of one tool's replies."""

    tool: str
    path: Path
    shown: dict[RecordedCall, list[Any]]
    """The objects of each successful call."""
    calls: Sequence[RecordedCall]
    """All of the tool's calls."""
    replies: Mapping[RecordedCall, Any]
    is_inner: bool
    """Whether the objects are part of a larger row."""

    @property
    def is_list(self) -> bool:
        return ANY in self.path

    @property
    def is_prose(self) -> bool:
        return next(iter(self.shown)).reply.form == "text"

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for items in self.shown.values() for item in items for name in as_mapping(item)))

    @cached_property
    def arguments(self) -> list[str]:
        """The arguments that every call gives."""
        return [name for name in self.calls[0].arguments if all(name in call.arguments for call in self.calls)]

    def total(self, call: RecordedCall) -> int | None:
        """Return the largest count that a reply gives beside its list, if any."""
        holder = next(values_at(self.replies[call], self.path[:-2]), None)
        around = {**as_mapping(self.replies[call]), **as_mapping(holder)}
        inner = [item for value in around.values() for item in as_mapping(value).items()]
        counts = [
            value
            for name, value in (*around.items(), *inner)
            if type(value) is int and (self.is_prose or re.search("total|count", name, re.IGNORECASE))
        ]
        return max(counts, default=None)


def views_of(calls: Sequence[RecordedCall]) -> list[View]:
    """Return the views in the replies of one tool."""
    answered = [call for call in calls if not (call.seems_refused or says_absent(call))]
    replies = {call: call.reply.value for call in answered if call.reply.form != "text"}
    if len(replies) < len(answered) / 2:
        replies = _prose_replies([call for call in answered if call.reply.form == "text"])
    return list(_views_under((), calls, replies, is_inner=False)) if replies else []


def _prose_replies(calls: Sequence[RecordedCall]) -> dict[RecordedCall, Any]:
    values = prose.structured([call.text for call in calls])
    found = {call: value for call, value in zip(calls, values, strict=True) if value is not None}
    if all(list(value) == [prose.WHOLE] and str(value[prose.WHOLE]) == call.text for call, value in found.items()):
        return {call: call.text for call in found}
    return found


def _views_under(
    path: Path, calls: Sequence[RecordedCall], replies: Mapping[RecordedCall, Any], *, is_inner: bool
) -> Iterator[View]:
    shown = {call: list(values_at(reply, path)) for call, reply in replies.items()}
    values = [value for items in shown.values() for value in items]
    objects = [value for value in values if isinstance(value, dict)]
    if not values or len(path) > _MAX_DEPTH + 1:
        return
    if sum(isinstance(value, list) for value in values) > len(values) / 2:
        if not path:
            yield View(calls[0].tool.name, path, shown, calls, replies, is_inner=True)
        if any(isinstance(item, dict) for value in values if isinstance(value, list) for item in value):
            yield from _views_under((*path, ANY), calls, replies, is_inner=is_inner)
        return
    is_wrapper = bool(objects) and ANY not in path and _is_wrapper(shown)
    if objects or not path:
        yield View(calls[0].tool.name, path, shown, calls, replies, is_inner=is_inner or is_wrapper)
    for name, count in Counter(name for value in objects for name in value).items():
        if count > len(objects) / 2:
            yield from _views_under((*path, name), calls, replies, is_inner=is_inner or not is_wrapper)


def _is_wrapper(shown: Mapping[RecordedCall, list[Any]]) -> bool:
    """Whether some objects only wrap rows, with no data of their own but flags, counts and the call's arguments."""
    pairs = [(call, items[0]) for call, items in shown.items() if items and isinstance(items[0], dict)]
    has_rows = False
    for name in dict.fromkeys(name for _, value in pairs for name in value):
        values = [(call, value[name]) for call, value in pairs if name in value]
        if any(isinstance(item, dict) for _, v in values for item in (v if isinstance(v, list) else [v])):
            has_rows = True
        elif not (
            _COUNTING.search(name)
            or len({repr(value) for _, value in values}) == 1
            or all(value is None or value in call.arguments.values() for call, value in values)
            or all(
                is_number(value[name]) and value[name] >= len(value.get(prose.LINES, "?" * 10**3))
                for _, value in pairs
                if name in value
            )
        ):
            return False
    return has_rows


def says_absent(call: RecordedCall) -> bool:
    return bool(_NOTHING.fullmatch(call.text.strip())) or (call.seems_refused and bool(_ABSENCE.search(call.wording)))


def content_key(row: JSON) -> str:
    """Make a key for a row that has none of its own."""
    return "|".join(str(value) for value in row.values() if is_scalar(value))


class Sighting(NamedTuple):
    """What a reply shows of a row."""

    table: str
    key: str
    row: Any
    """The row, or None if there is none."""
    is_whole: bool = True
    """If False, `row` has only some of the fields."""


class Column(NamedTuple):
    """The field of a table that a field of a view shows."""

    name: str
    kind: type
    words: Mapping[Any, Any] | None = None
    """The table's value for each shown one, where they differ, as `true` and "available" do."""

    def value(self, shown: Any) -> Any:
        if self.words is None:
            return _converted(shown, self.kind)
        if is_scalar(shown) and shown in self.words:
            return self.words[shown]
        meanings = set(self.words.values())
        return not meanings.pop() if self.kind is bool and len(meanings) == 1 else UNKNOWN


def _converted(shown: Any, kind: type) -> Any:
    if kind is str and is_number(shown):
        return str(shown)
    if kind in (int, float) and isinstance(shown, str):
        found = re.fullmatch(r"[^\d\s-]{0,3}(-?[\d,.]*\d)\D{0,3}", shown)  # as in P1, $5 and 10%
        shown = shown if (number := prose.as_number(found and found[1])) is None else number
    if kind is list and isinstance(shown, str):
        return shown.split(", ")
    if kind is int and type(shown) is float and shown.is_integer():
        return int(shown)
    return float(shown) if kind is float and type(shown) is int else shown


@dataclass(eq=False)
class Link:
    """A view, and the table whose rows it shows."""

    view: View
    table: LearntTable
    key_field: str | None = None
    key_argument: str | None = None
    """The argument that names the rows. With neither this nor `key_field`, the key is `fixed_key` or the content."""
    fixed_key: str | None = None
    columns: dict[str, Column] | None = None
    """None if the view shows rows exactly as they are."""
    complete: set[str] = field(default_factory=set)
    """The identities of the calls that list the whole table."""
    parent: tuple[str, str] | None = None
    """An argument and a field, if the view lists all the rows in which the field has the argument's value."""

    def key(self, call: RecordedCall, item: Any) -> str | None:
        if self.key_field:
            return as_key(as_mapping(item).get(self.key_field))
        if self.key_argument:
            return as_key(call.arguments.get(self.key_argument))
        return self.fixed_key or content_key(as_mapping(item))

    def for_the_same_lines(self, calls: Sequence[RecordedCall]) -> "Link | None":
        """Return this link for a write that answers with the same labelled lines as this link's read."""
        own = [call for call in calls if not call.seems_refused and call.reply.form == "text" and "\n" in call.text]
        values = (
            prose.structured([call.text for call in (*self.view.shown, *own)])[len(self.view.shown) :] if own else []
        )
        replies = {
            call: value
            for call, value in zip(own, values, strict=True)
            if value and value.keys() >= {*self.view.fields}
        }
        if len(self.view.fields) < 3 or not replies or self.fixed_key:
            return None
        view = View(
            calls[0].tool.name, (), {call: [value] for call, value in replies.items()}, calls, replies, is_inner=False
        )
        sample = next(self.table.samples())
        columns = self.columns or {
            name: Column(name, type(sample[name])) for name in self.view.fields if name in sample
        }
        key_field = next((name for name, column in columns.items() if column.name == self.table.key_field), None)
        argument = self.key_argument if self.key_argument in view.arguments else None
        return (
            Link(view, self.table, key_field, None if key_field else argument, columns=columns)
            if key_field or argument
            else None
        )

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        keys = set()
        for item in self.view.shown.get(call, ()):
            if item is not None and (key := self.key(call, item)):
                keys.add(key)
                yield self._sighting(key, item)
        if self.key_argument and (says_absent(call) or (self.view.is_list and call in self.view.shown)):
            named = call.arguments.get(self.key_argument)
            for value in named if isinstance(named, list) else [named]:
                if (key := as_key(value)) and key not in keys:
                    yield Sighting(self.table.name, key, None)

    def _sighting(self, key: str, item: Any) -> Sighting:
        if self.columns is None:
            return Sighting(self.table.name, key, item)
        fields = item if isinstance(item, dict) else {prose.WHOLE: item}
        row = {column.name: column.value(fields[name]) for name, column in self.columns.items() if name in fields}
        if "" in row:
            return Sighting(self.table.name, key, row[""])
        row = {name: value for name, value in row.items() if value is not UNKNOWN}
        if self.table.key_field and self.table.key_field not in row:
            row[self.table.key_field] = _converted(key, type(next(self.table.samples()).get(self.table.key_field)))
        if row.keys() >= {*self.table.fields}:
            return Sighting(self.table.name, key, {name: row[name] for name in self.table.fields})
        return Sighting(self.table.name, key, row, is_whole=False)


def naming_argument(view: View, key_field: str | None) -> str | None:
    """Return the argument that names the rows which a view shows, if there is one."""
    if key_field is None:
        varying = [name for name in view.arguments if len({repr(call.arguments[name]) for call in view.calls}) > 1]
        names = varying or view.arguments
        is_key = len(names) == 1 and all(as_key(call.arguments[names[0]]) for call in view.calls)
        return names[0] if is_key and not view.is_list else None
    for name in view.arguments:
        named = {call: call.arguments[name] for call in view.shown}
        keys = {call: {*map(as_key, value if isinstance(value, list) else [value])} for call, value in named.items()}
        if all(as_key(as_mapping(item).get(key_field)) in keys[c] for c, items in view.shown.items() for item in items):
            return name
    return None


def link_to(table: LearntTable, view: View, early: Mapping[RecordedCall, bool]) -> Link | None:
    """Find how a view shows a table, by comparing it with the table's rows before anything changed them."""
    candidates = [Link(view, table, name, naming_argument(view, name)) for name in view.fields]
    candidates += [Link(view, table, None, name) for name in [naming_argument(view, None)] if name]
    candidates += [Link(view, table)] if table.key_field is None and view.is_list else []
    best, most = None, 0.0
    for link in candidates:
        seen = {}
        for call, items in view.shown.items():
            seen |= {link.key(call, item): item for item in items if early.get(call) and item is not None}
        pairs = [(item, table.rows[key]) for key, item in seen.items() if key and table.rows.get(key) is not None]
        if len(pairs) < (_AGREEMENT * len(seen) if table.is_whole else 1) or not pairs:
            continue
        columns = _columns(pairs, is_prose=view.is_prose)
        telling = [
            c for name, c in columns.items() if name != link.key_field and c.name != table.key_field and not c.words
        ]
        is_named = link.key_field == table.key_field or are_alike(link.key_field or link.key_argument or "", table.name)
        score = len(telling) + 0.5 * is_named
        if score > most and telling and (len(pairs) > 1 or len(telling) > 1):
            is_same = sum(repr(item) == repr(row) for item, row in pairs) >= _AGREEMENT * len(pairs)
            link.columns = None if is_same else columns
            best, most = link, score
    return best or _link_by_names(table, view)


def _link_by_names(table: LearntTable, view: View) -> Link | None:
    """Link a view whose objects have the fields of the table's rows, for want of rows to compare."""
    rows = [row for row in table.samples() if isinstance(row, dict)]
    common = [name for name in table.fields if all(name in row for row in rows)]
    shared = [name for name in common if name in view.fields]
    if (
        view.is_prose
        or len(shared) < 2
        or (len(shared) < len(common) and not (len(shared) > max(3, 0.6 * len(common)) and table.key_field in shared))
    ):
        return None
    key_field = table.key_field if table.key_field in view.fields else None
    link = Link(view, table, key_field, naming_argument(view, key_field) if key_field or not view.is_list else None)
    if key_field is None and link.key_argument is None:
        named = (n for n in view.arguments if table.is_referred_to(n, (c.arguments[n] for c in view.calls), view.tool))
        link.key_argument = None if view.is_list else next(named, None)
        if link.key_argument is None and not all(content_key(row) == key for key, row in table.rows.items() if row):
            return None
    items = [item for items in view.shown.values() for item in items if isinstance(item, dict)]
    if any(list(item)[: len(common)] != common for item in items):
        link.columns = {name: Column(name, object) for name in view.fields if name in table.fields}
    return link


def _columns(pairs: Sequence[tuple[Any, Any]], *, is_prose: bool) -> dict[str, Column]:
    """Match each field of some shown objects with the field of their rows that has the same values."""
    items = [item if isinstance(item, dict) else {prose.WHOLE: item} for item, _ in pairs]
    rows = [row if isinstance(row, dict) else {"": row} for _, row in pairs]
    columns: dict[str, Column] = {}
    for name in dict.fromkeys(name for item in items for name in item):
        others = sorted(
            dict.fromkeys(f for row in rows for f in row), key=lambda f: (f != name, not are_alike(f, name))
        )
        both = {f: [(i[name], r[f]) for i, r in zip(items, rows, strict=True) if name in i and f in r] for f in others}
        free = {f: values for f, values in both.items() if values and all(c.name != f for c in columns.values())}
        found = (_same_column(name, f, values, is_prose=is_prose) for f, values in free.items())
        worded = (_worded_column(f, values) for f, values in free.items() if is_prose)
        if column := next(filter(None, found), None) or next(filter(None, worded), None):
            columns[name] = column
    return columns


def _same_column(shown: str, name: str, values: Sequence[tuple[Any, Any]], *, is_prose: bool) -> Column | None:
    kind = next((type(own) for _, own in values if own is not None), object) if is_prose else object
    agreeing = [repr(own) for value, own in values if _converted(value, kind) == own]
    is_telling = shown == name or len(set(agreeing)) > 1 or (is_prose and kind is str) or are_alike(shown, name)
    if is_telling and len(agreeing) >= _AGREEMENT * len(values):
        return Column(name, kind)
    # Prose has a word, such as "none", for an empty field.
    blanks = {value for value, own in values if own in (None, [], "") and is_scalar(value)}
    filled = [(value, own) for value, own in values if own not in (None, [], "")]
    if is_prose and len(blanks) == 1 and filled and all(_converted(value, kind) == own for value, own in filled):
        empty = next(own for _, own in values if own in (None, [], ""))
        return Column(name, kind, _Words({blanks.pop(): empty}, kind))
    return None


class _Words(dict[Any, Any]):
    """The words for empty values. Any other word stands for itself."""

    def __init__(self, words: Mapping[Any, Any], kind: type) -> None:
        super().__init__(words)
        self._kind = kind

    def __contains__(self, word: object) -> bool:
        return True

    def __missing__(self, word: Any) -> Any:
        return _converted(word, self._kind)


def _worded_column(name: str, values: Sequence[tuple[Any, Any]]) -> Column | None:
    """Match a field whose few values each have their own words."""
    if names_an_id(name) or not all(isinstance(word, str) and isinstance(own, str | bool) for word, own in values):
        return None
    meanings = defaultdict(set)
    for word, own in values:
        meanings[word].add(own)
    distinct = {own for _, own in values}
    if any(len(each) > 1 for each in meanings.values()) or not 1 < len(distinct) == len(meanings) <= len(values) / 3:
        return None
    return Column(name, type(values[0][1]), {word: each.pop() for word, each in meanings.items()})
