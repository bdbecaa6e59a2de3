"""Linking a view to the table whose rows it shows, and reading those rows from a reply."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import are_alike, singular
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.columns import (
    AGREEMENT,
    WHOLE_ROW,
    Column,
    Pairs,
    converted,
    matching_columns,
    shown_fields,
)
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, LearntTable, Place
from aw_bridge.authoring.induction.recordings.views import View, as_list, content_key, naming_argument, says_absent
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import as_mapping

_LEAST_LABELLED_LINES = 3
_FEW_FIELDS, _MOST_OF_THE_FIELDS = 3, 0.6


class Sighting(NamedTuple):
    """What a reply shows of a row."""

    table: str
    key: str
    row: Any
    """The row, or None if there is none."""
    is_whole: bool = True
    """If False, `row` has only some of the fields."""

    @property
    def place(self) -> Place:
        return self.table, self.key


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
        """Return the key of the row that a call shows as `item`."""
        if self.key_field:
            return as_key(as_mapping(item).get(self.key_field))
        if self.key_argument:
            return as_key(call.arguments.get(self.key_argument))
        return self.fixed_key or content_key(as_mapping(item))

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        """Yield the rows that a call shows, and those that it asked for and did not get."""
        keys = set()
        for item in self.view.shown.get(call, ()):
            if item is not None and (key := self.key(call, item)):
                keys.add(key)
                yield self._sighting(key, item)
        if self.key_argument and (says_absent(call) or (self.view.is_list and call in self.view.shown)):
            for value in as_list(call.arguments.get(self.key_argument)):
                if (key := as_key(value)) and key not in keys:
                    yield Sighting(self.table.name, key, None)

    def _sighting(self, key: str, item: Any) -> Sighting:
        if self.columns is None:
            return Sighting(self.table.name, key, item)
        fields = shown_fields(item)
        row = {column.name: column.value(fields[name]) for name, column in self.columns.items() if name in fields}
        if WHOLE_ROW in row:
            return Sighting(self.table.name, key, row[WHOLE_ROW])
        row = {name: value for name, value in row.items() if value is not UNKNOWN}
        if self.table.key_field and self.table.key_field not in row:
            row[self.table.key_field] = converted(key, type(next(self.table.samples()).get(self.table.key_field)))
        if row.keys() >= {*self.table.fields}:
            return Sighting(self.table.name, key, {name: row[name] for name in self.table.fields})
        return Sighting(self.table.name, key, row, is_whole=False)


def best_links(tables: Collection[LearntTable], view: View, early: Collection[RecordedCall]) -> list[Link]:
    """Link a view to the table that it fits best, and to that table's twin if its listing has a table of its own."""

    def closeness(link: Link) -> tuple[bool, int, bool]:
        is_named = singular(link.table.name) in f"{view.tool} {view.path}".lower()
        return link.columns is None, len(link.columns or ()), is_named

    links = [link for table in tables if table.kind in ("given", "rows") and (link := link_to(table, view, early))]
    if not links:
        return []
    best = max(links, key=closeness)
    return [best, *(link for link in links if link is not best and link.table.origin == best.table.origin)]


def link_to(table: LearntTable, view: View, early: Collection[RecordedCall]) -> Link | None:
    """Find how a view shows a table, by comparing its rows with the `early` calls, which no write has affected."""
    candidates = [Link(view, table, name, naming_argument(view, name)) for name in view.fields]
    if argument := naming_argument(view, None):
        candidates.append(Link(view, table, None, argument))
    if table.key_field is None and view.is_list:
        candidates.append(Link(view, table))
    best, best_score = None, (0, False)
    for link in candidates:
        if not (pairs := _items_with_rows(link, early)):
            continue
        columns = matching_columns(pairs, is_prose=view.is_prose)
        telling = sum(
            name != link.key_field and column.name != table.key_field and not column.words
            for name, column in columns.items()
        )
        is_named = link.key_field == table.key_field or are_alike(link.key_field or link.key_argument or "", table.name)
        # One field of one row can agree by chance.
        if telling * len(pairs) > 1 and (telling, is_named) > best_score:
            is_same = sum(repr(item) == repr(row) for item, row in pairs) >= AGREEMENT * len(pairs)
            link.columns = None if is_same else columns
            best, best_score = link, (telling, is_named)
    return best or _link_by_names(table, view)


def _items_with_rows(link: Link, early: Collection[RecordedCall]) -> Pairs:
    """Pair the objects that some calls show with their rows. There are no pairs if a whole table lacks too many."""
    seen: dict[str | None, Any] = {}
    rows = link.table.rows
    for call, items in link.view.shown.items():
        if call in early:
            seen |= {link.key(call, item): item for item in items if item is not None}
    pairs = [(item, rows[key]) for key, item in seen.items() if key and rows.get(key) is not None]
    return [] if link.table.is_whole and len(pairs) < AGREEMENT * len(seen) else pairs


def _link_by_names(table: LearntTable, view: View) -> Link | None:
    """Link a view whose objects have the fields of the table's rows, for want of rows to compare."""
    rows = [row for row in table.samples() if isinstance(row, dict)]
    common = [name for name in table.fields if all(name in row for row in rows)]
    shared = [name for name in common if name in view.fields]
    has_all = len(shared) == len(common) > 1
    has_most = len(shared) > max(_FEW_FIELDS, _MOST_OF_THE_FIELDS * len(common)) and table.key_field in shared
    if view.is_prose or not (has_all or has_most):
        return None
    key_field = table.key_field if table.key_field in view.fields else None
    link = Link(view, table, key_field, naming_argument(view, key_field))
    if key_field is None and link.key_argument is None:
        link.key_argument = None if view.is_list else _referring_argument(view, table)
        if link.key_argument is None and not all(content_key(row) == key for key, row in table.rows.items() if row):
            return None
    items = [item for items in view.shown.values() for item in items if isinstance(item, dict)]
    if any(list(item)[: len(common)] != common for item in items):
        link.columns = {name: Column(name, object) for name in view.fields if name in table.fields}
    return link


def _referring_argument(view: View, table: LearntTable) -> str | None:
    for name in view.arguments:
        if table.is_referred_to(name, (call.arguments[name] for call in view.calls), view.tool):
            return name
    return None


def links_of_a_receipt(tables: Collection[LearntTable], view: View) -> list[Link]:
    """Link a write's reply that has the key of the row which the call names, and a few of that row's fields."""
    for table in tables if not view.is_list and not view.is_inner else ():
        argument = _referring_argument(view, table)
        key_field = next((name for name in (table.key_field, argument) if name in view.fields), None)
        shared = [name for name in view.fields if name in table.fields and name != key_field]
        if argument and key_field and shared and naming_argument(view, key_field) == argument:
            # A payment's `amount` is not its invoice's.
            own = [name for name in shared if name not in view.arguments or table.is_category((name,))]
            columns = {name: Column(name, object) for name in own}
            return [Link(view, table, key_field, argument, columns=columns)] if own else []
    return []


def link_with_same_lines(read: Link, calls: Sequence[RecordedCall]) -> Link | None:
    """Link a write that answers with the same labelled lines as a read does to that read's table."""
    table, fields = read.table, read.view.fields
    own = [call for call in calls if not call.seems_refused and call.reply.form == "text" and "\n" in call.text]
    if not own or len(fields) < _LEAST_LABELLED_LINES or read.fixed_key:
        return None
    values = prose.structured([call.text for call in (*read.view.shown, *own)])[-len(own) :]
    replies = {call: value for call, value in zip(own, values, strict=True) if value and value.keys() >= {*fields}}
    if not replies:
        return None
    shown = {call: [value] for call, value in replies.items()}
    view, sample = View(calls[0].tool.name, (), shown, calls, replies, is_inner=False), next(table.samples())
    columns = read.columns or {name: Column(name, type(sample[name])) for name in fields if name in sample}
    if key_field := next((name for name, column in columns.items() if column.name == table.key_field), None):
        return Link(view, table, key_field, columns=columns)
    if read.key_argument in view.arguments:
        return Link(view, table, None, read.key_argument, columns=columns)
    return None
