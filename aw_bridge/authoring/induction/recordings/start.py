"""Working out the tables that the episodes started from, from what they read before they wrote."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

from aw_bridge.authoring.induction.names import are_alike, is_scalar, names_an_id, plural, singular
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.counters import Counters, counters_in
from aw_bridge.authoring.induction.recordings.rewinding import rewound_lists
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, LearntTable
from aw_bridge.authoring.induction.recordings.views import Link, Sighting, View, link_to, naming_argument, views_of
from aw_bridge.engine.results.comparing import times_in
from aw_bridge.engine.world.table import as_key, comparable
from aw_bridge.evaluation.fidelity.facts import days_after
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import as_mapping, leaves

_VERBS = {*"get list read search find fetch lookup look up describe show view retrieve open check all".split()}
_VAGUE = {*"result results item items data row rows record records entries details info lines".split()}
_NAMING_FIELDS = {"name", "email", "username", "title", "path", "url", "symbol"}
_PAGE_SIZES = {5, 10, 15, 20, 25, 30, 50, 100, 200, 500, 1000}


Follows: TypeAlias = Callable[[Sequence[RecordedCall], dict[str, LearntTable]], bool]
"""Says whether a rule gives the replies of some calls from some tables."""


@dataclass
class Start:
    """The tables at the start of the episodes, and the ways in which replies show their rows."""

    tables: dict[str, LearntTable]
    links: defaultdict[str, list[Link]] = field(default_factory=lambda: defaultdict(list))
    """By tool."""
    counters: Counters = field(default_factory=Counters)
    disputed: set[tuple[str, str]] = field(default_factory=set)
    """The rows that were not the same at the start of every episode. They are left out of their tables."""
    other_starts: set[str] = field(default_factory=set)
    """The episodes whose first reads contradict the given records."""

    inferred: defaultdict[RecordedCall, list[Sighting]] = field(default_factory=lambda: defaultdict(list))
    """The rows that follow from other replies, by the call after which they are so."""

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        for link in self.links[call.tool.name]:
            yield from link.sightings(call)
        yield from self.counters.sightings(call)
        yield from self.inferred.get(call, ())


class _Earlier:
    """What the writes before each call mention, which tells whether the call may show their effects."""

    def __init__(self, episodes: Sequence[Episode], writers: Collection[str]) -> None:
        self._first: dict[str, dict[str, int]] = {}
        self._writes: dict[RecordedCall, int] = {}
        for episode in episodes:
            count, first = 0, self._first.setdefault(episode[0].episode, {})
            for call in episode:
                self._writes[call] = count
                if call.tool.name in writers and not call.is_error:
                    first.update({value: count for value in call.mentioned - first.keys()})
                    count += 1

    def is_untouched(self, call: RecordedCall) -> bool:
        return not self._writes[call]

    def mention(self, call: RecordedCall, values: Collection[str]) -> bool:
        first, count = self._first[call.episode], self._writes[call]
        return any(first.get(value, count) < count for value in values)


def find_start(
    episodes: Sequence[Episode],
    writers: Collection[str],
    given: Sequence[LearntTable],
    taken: Collection[str] | None,
    follows: Follows,
) -> Start:
    """Link the tools' replies to the given tables, and make tables of the replies that show others.

    `taken` has the names that a new table can't have. If it is None, no table is made.
    """
    by_tool = defaultdict(list)
    for call in (call for episode in episodes for call in episode):
        by_tool[call.tool.name].append(call)
    finder = _Finder(Start({table.name: table for table in given}), _Earlier(episodes, writers), taken)
    views = [
        view
        for tool, calls in by_tool.items()
        if tool in writers or not _shows_the_clock(calls)
        for view in views_of(calls)
    ]
    finder.link_reads([view for view in views if view.tool not in writers])
    for view in (view for view in views if view.tool not in writers and not view.path and taken is not None):
        finder.rewind(view, episodes)
    finder.keep_replies([view for view in views if view.tool not in writers], follows)
    start = finder.start
    shown_in_prose = [
        link for links in start.links.values() for link in links if link.view.is_prose and not link.view.path
    ]
    for tool in sorted(by_tool.keys() & writers):
        start.links[tool] += filter(None, (link.for_the_same_lines(by_tool[tool]) for link in shown_in_prose))
    for view in (view for view in views if view.tool in writers and not view.is_prose):
        links = (link_to(table, view, {}) for table in start.tables.values() if table.kind in ("given", "rows"))
        start.links[view.tool] += _best([link for link in links if link])
    if taken is not None:
        successes = [[c for c in episode if c.tool.name in writers and not c.seems_refused] for episode in episodes]
        start.counters = counters_in(successes, finder.new_name("counters"), start.tables.values())
        if start.counters.first:
            name = start.counters.table
            for table in (start.tables[key] for key in start.counters.first if key in start.tables):
                table.is_whole |= table.kind == "rows" and _has_every_number(table, start.counters.first[table.name])
            start.tables[name] = LearntTable(
                name, None, dict(start.counters.first), is_whole=True, kind="values", is_counters=True
            )
    for call in (call for calls in by_tool.values() for call in calls):
        for table, key, row, _ in start.sightings(call):
            start.tables[table].shown.update(as_mapping(row))
            if row is not None and row not in (later := start.tables[table].later.setdefault(key, []))[-20:]:
                later.append(row)
    return start


def _shows_the_clock(calls: Sequence[RecordedCall]) -> bool:
    """Whether a read would answer differently on another day, however alike its recorded replies are."""
    is_today = (any(days_after(call.time, time) in (-1, 0, 1) for time in times_in(call.text)) for call in calls[:50])
    return not {"time", "now", "clock", "random", "uuid", "today"}.isdisjoint(words_of(calls[0].tool.name)) or all(
        is_today
    )


def _has_every_number(table: LearntTable, last: int) -> bool:
    """Whether a table's keys are known from a round first number, such as 1 or 1001, up to the last one handed out."""
    numbers = {int(match[0]) for key in table.rows if (match := re.search(r"\d{1,15}$", key))}
    first = min((int(match[0]) for key in table.index.keys if (match := re.search(r"\d{1,15}$", key))), default=0)
    is_round = first == 1 or (first % 50 in (0, 1) and last - first > 8)
    return is_round and last - first < len(numbers) and numbers.issuperset(range(first, last + 1))


def _best(links: Sequence[Link]) -> list[Link]:
    """Choose among the tables that one view seems to show. It shows several only if they were learnt from one."""
    learnt = [link for link in links if link.table.kind != "given"]

    def closeness(link: Link) -> tuple[bool, int, bool]:
        is_named = singular(link.table.name) in f"{link.view.tool} {link.view.path}".lower()
        return link.columns is None, len(link.columns or ()), is_named

    if not links:
        return []
    best = max(links, key=closeness)
    twins = [
        link
        for link in learnt
        if link is not best and best in learnt and link.table.name.startswith(best.table.name.removesuffix("_listed"))
    ]
    return [
        best,
        *(link for link in twins if link.table.name.removesuffix("_listed") == best.table.name.removesuffix("_listed")),
    ]


class _Finder:
    def __init__(self, start: Start, earlier: _Earlier, taken: Collection[str] | None) -> None:
        self.start, self._earlier, self._taken = start, earlier, taken

    def link_reads(self, views: Sequence[View]) -> None:
        """Link each view to a table. The views with the most fields come first, and make the tables."""
        for view in sorted(views, key=lambda view: (view.is_inner, -len(view.fields))):
            if not self._link(view) and not view.is_inner and self._taken is not None:
                self._make_table(view)
        for table in list(self.start.tables.values()):
            self._settle(table)

    def rewind(self, view: View, episodes: Sequence[Episode]) -> None:
        if self.start.links[view.tool] or any(map(self._earlier.is_untouched, view.shown)):
            return
        if found := list(rewound_lists(view, episodes)):
            table = LearntTable(self.new_name("lists"), None, {each.key: each.first for each in found}, is_whole=False)
            self.start.tables[table.name] = table
            for each in found:
                for call, items in each.after.items():
                    self.start.inferred[call].append(Sighting(table.name, each.key, items))

    def keep_replies(self, views: Sequence[View], follows: Follows) -> None:
        """Keep the replies of the reads that don't follow from the other tables."""
        for view in (view for view in views if not view.path and self._taken is not None):
            first = [call for call in view.calls if self._earlier.is_untouched(call)]
            is_given = _noun(view, None) in self.start.tables and self.start.tables[_noun(view, None)].kind == "given"
            is_given &= not self.start.links[view.tool] and bool(view.fields)
            if (
                not is_given
                and not any(link.key_argument for link in self.start.links[view.tool])
                and not follows(first, self.start.tables)
            ):
                self._keep_replies(view)

    def _link(self, view: View) -> bool:
        early = {call: self._earlier.is_untouched(call) for call in view.shown}
        if len({call.identity for call in early if early[call]}) < 2 and not view.is_list:
            early = {
                call: early[call] or (bool(call.named) and not self._earlier.mention(call, call.named))
                for call in early
            }
        tables = [table for table in self.start.tables.values() if table.kind in ("given", "rows")]
        links = _best([link for table in tables if (link := link_to(table, view, early))])
        # A table that the user wrote is the one for a tool of that name, even if it has none of these rows.
        if not links and any(table.kind == "given" and table.name == _noun(view, None) for table in tables):
            return True
        for link in (
            link for link in links if link.columns and not view.is_list
        ):  # more rows may tell more fields apart
            wider = link_to(link.table, view, {call: not self._earlier.mention(call, call.named) for call in early})
            known = {column.name for column in (link.columns or {}).values()}
            link.columns = {name: c for name, c in (wider and wider.columns or {}).items() if c.name not in known} | (
                link.columns or {}
            )
        self.start.links[view.tool] += links
        for link in links:
            if link.table.kind == "rows" and link.columns is None:
                self._fill(link.table)
        return bool(links)

    def _make_table(self, view: View, name: str | None = None) -> LearntTable | None:
        key_field = _key_field(view)
        argument = naming_argument(view, key_field)
        if not view.fields or not (view.is_list or argument):
            return None
        listed = [[repr(item) for item in items] for items in view.shown.values()]
        if key_field is None and view.is_list and any(len(set(items)) < len(items) for items in listed):
            return None
        table = LearntTable(name or self.new_name(_noun(view, argument)), key_field, {}, is_whole=False)
        return self._add(Link(view, table, key_field, argument))

    def _keep_replies(self, view: View) -> None:
        """Make a table of a tool's whole replies, for a tool that shows no other table's rows, or only some."""
        if not any(call.arguments for call in view.calls):
            if view.calls[0].tool.seems_to_read and len({call.text for call in view.calls}) == 1:
                return  # a recorded read will do
            name = next((t.name for t in self.start.tables.values() if t.kind == "values"), self.new_name("overview"))
            table = self.start.tables.get(name) or LearntTable(name, None, {}, is_whole=True, kind="values")
            self._add(Link(view, table, fixed_key=view.tool))
        elif (argument := naming_argument(view, None)) and all(len(call.arguments) == 1 for call in view.calls):
            values = [call.arguments[argument] for call in view.calls]
            is_key = any(table.is_referred_to(argument, values, view.tool) for table in self.start.tables.values())
            if is_key or names_an_id(argument) or argument in _NAMING_FIELDS:
                name = self.new_name(_noun(view, argument))
                self._add(Link(view, LearntTable(name, None, {}, False, "replies"), None, argument))

    def _add(self, link: Link) -> LearntTable | None:
        self.start.links[link.view.tool].append(link)
        self._fill(link.table)
        has_rows = (
            link.fixed_key in link.table.rows
            if link.fixed_key
            else any(r is not None for r in link.table.rows.values())
        )
        if not (has_rows or (link.view.is_list and self._listings(link))):
            self.start.links[link.view.tool].remove(link)
            return None
        self.start.tables[link.table.name] = link.table
        return link.table

    def _links_to(self, table: LearntTable) -> list[Link]:
        return [link for links in self.start.links.values() for link in links if link.table is table]

    def _fill(self, table: LearntTable) -> None:
        """Set a table's rows to those that were shown before any write that mentions them.

        A row that was read after other writes counts only if no row of the table ever differs that way.
        """
        first: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        later: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        counts = Counter[str]()
        for link in (link for link in self._links_to(table) if link.columns is None):
            for call in link.view.calls:
                for _, key, row, _ in link.sightings(call):
                    if self._earlier.is_untouched(call):
                        first[key].setdefault(comparable(row), row)
                        counts[key] += 1
                    elif table.kind != "values" and not self._earlier.mention(call, {key, *_ids_in(row, table)}):
                        later[key].setdefault(comparable(row), row)
        if all(len(versions | first.get(key, {})) == 1 for key, versions in later.items()):
            first |= {key: versions for key, versions in later.items() if key not in first}
        self.start.disputed |= {(table.name, key) for key, versions in first.items() if len(versions) > 1}
        rows = {key: next(iter(versions.values())) for key, versions in first.items() if len(versions) == 1}
        # If most rows that were seen twice differ, then one that was seen once can't be trusted either.
        if len(first) - len(rows) >= max(sum(counts[key] > 1 for key in rows), 1):
            rows = {key: row for key, row in rows.items() if counts[key] > 2}
        table.rows = {key: row for key, row in rows.items() if MASK not in repr(row)}

    def _settle(self, table: LearntTable) -> None:
        """Decide whether a learnt table is whole, or which episodes contradict a given one."""
        links = self._links_to(table)
        if table.kind == "given":
            for link in links:
                calls = filter(self._earlier.is_untouched, link.view.calls)
                self.start.other_starts |= {c.episode for c in calls if not _agree(link.sightings(c), table)}
        elif not any(name == table.name for name, _ in self.start.disputed):
            self._find_order(table, links)
        present = {key for key, row in table.rows.items() if row is not None}
        for link in links if table.is_whole else ():
            link.complete = {
                call.identity
                for call, keys in self._listings(link)
                if set(keys) == present and not _is_filtered(call, link.view)
            }
            link.parent = _parent(link, self._listings(link))

    def _listings(self, link: Link) -> list[tuple[RecordedCall, list[str]]]:
        """Return the keys that each call lists, for the calls before any write."""
        calls = filter(self._earlier.is_untouched, link.view.shown) if link.view.is_list else ()
        return [(call, [link.key(call, item) or "" for item in link.view.shown[call]]) for call in calls]

    def _find_order(self, table: LearntTable, links: Sequence[Link]) -> None:
        """Mark a table as whole if a list has shown how many rows it has, and put its rows in order."""
        present = {key: row for key, row in table.rows.items() if row is not None}
        for link in (link for link in links if not link.view.is_inner and not link.key_argument):
            listings = self._listings(link)
            listed = {key for _, keys in listings for key in keys}
            sizes = {_size_shown(call, link.view, keys) for call, keys in listings} | {
                _size_by_parts(link.view, listings)
            }
            if len(listed | present.keys()) not in sizes:
                continue
            if listed <= present.keys():
                longest = max((keys for _, keys in listings), key=len)
                is_numbered = all(key[-1:].isdigit() for key in present) and table.key_field is not None
                order = sorted(present, key=_natural) if is_numbered else [*longest, *present]
                table.rows, table.is_whole = {key: present[key] for key in order}, True
                return
            # Every row was listed, but not every one in full, so the list gets a table of its own.
            if link.columns is not None and (own := self._make_table(link.view, f"{table.name}_listed")):
                self.start.links[link.view.tool].remove(link)
                for other in (other for other in links if other is not link):
                    early = {call: self._earlier.is_untouched(call) for call in other.view.shown}
                    self.start.links[other.view.tool] += filter(None, [link_to(own, other.view, early)])
                self._settle(own)
                return
        table.rows = {key: table.rows[key] for key in sorted(table.rows, key=_natural)}

    def new_name(self, name: str) -> str:
        taken = {*self.start.tables, *(self._taken or ())}
        return next(new for n in range(1, 10_000) if (new := name if n == 1 else f"{name}_{n}") not in taken)


def _parent(link: Link, listings: Sequence[tuple[RecordedCall, list[str]]]) -> tuple[str, str] | None:
    """Return the argument and the field by which a view lists a table's rows, if it has no other filter or limit."""
    index, arguments = link.table.index, link.view.arguments
    if (
        link.key_argument
        or sum(bool(keys) for _, keys in listings) < 2
        or any(len(call.arguments) > 1 for call in link.view.calls)
    ):
        return None
    for argument, name in product(arguments, link.table.fields):
        if names_an_id(name) and all(
            {index.keys[at] for at in index.where(name, call.arguments[argument])} == set(keys)
            for call, keys in listings
        ):
            return argument, name
    return None


def _agree(sightings: Iterator[Sighting], table: LearntTable) -> bool:
    for _, key, row, is_whole in sightings:
        own = table.rows.get(key, None if table.is_whole else UNKNOWN)
        if (
            own not in (UNKNOWN, None)
            and row is not None
            and comparable(row if is_whole else as_mapping(own) | row) != comparable(own)
        ):
            return False
    return True


def _is_filtered(call: RecordedCall, view: View) -> bool:
    """Whether a call gives any argument but a page's size or number, or a way of asking for everything."""
    return any(
        not (re.search("limit|size|page|offset|skip|max|sort|order", name, re.I) or value in ("all", "", "*"))
        and not (value is True and "include" in name.lower())
        and not (value is False and "include" not in name.lower())
        for name, value in call.arguments.items()
    )


def _size_shown(call: RecordedCall, view: View, keys: Sequence[str]) -> int | None:
    """Return the number of rows that a call says there are, or None if it is filtered or may be cut short."""
    return None if _is_filtered(call, view) else _count(call, view, keys)


def _count(call: RecordedCall, view: View, keys: Sequence[str]) -> int | None:
    if (total := view.total(call)) is not None and total > len(keys):
        return total
    numbers = [value for value in call.arguments.values() if type(value) is int]
    is_longest = all(len(items) <= len(keys) for items in view.shown.values())
    may_be_cut = len(keys) in numbers or (len(keys) in _PAGE_SIZES and is_longest and total is None)
    return None if may_be_cut else len(keys)


def _size_by_parts(view: View, listings: Sequence[tuple[RecordedCall, list[str]]]) -> int | None:
    """Add up the rows that were listed for each value of a filter, if the schema says that those are all its values."""
    for name, schema in as_mapping(view.calls[0].tool.input_schema.get("properties")).items():
        choices = [
            c for part in (schema, *as_mapping(schema).get("anyOf", ())) for c in as_mapping(part).get("enum", ())
        ]
        counts = {
            call.arguments[name]: _count(call, view, keys)
            for call, keys in listings
            if list(call.arguments) == [name] and is_scalar(call.arguments[name])
        }
        if choices and all(is_scalar(choice) and counts.get(choice) is not None for choice in choices):
            return sum(counts[choice] or 0 for choice in choices)
    return None


def _key_field(view: View) -> str | None:
    """Choose the field that identifies a view's objects."""
    lists = [[as_mapping(item) for item in items if item is not None] for items in view.shown.values()]
    unique = [
        name
        for name in view.fields
        if all(
            None not in (keys := [as_key(item.get(name)) for item in items]) and len(set(keys)) == len(keys)
            for items in lists
        )
    ]
    if not view.is_list:
        return next((name for name in unique if naming_argument(view, name) and len(view.arguments) == 1), None)
    if view.is_prose:
        return next(iter(unique), None)
    ids = [name for name in unique if names_an_id(name) or (name == view.fields[0] and are_alike(name, view.tool))]
    return next(iter([*ids, *(name for name in unique if name in _NAMING_FIELDS)]), None)


def _ids_in(row: Any, table: LearntTable) -> set[str]:
    """Return the values by which a write could name a row without its key."""
    if table.key_field is None and table.kind == "rows":
        return {leaf for leaf in leaves(row) if isinstance(leaf, str) and "|" in "".join(list(table.rows)[:1])}
    return set()


def _noun(view: View, argument: str | None) -> str:
    """Name a table after the list that holds its rows, the prefix of its keys, or its tool."""
    keys = [str(call.arguments[argument]) for call in view.shown] if argument else []
    prefixes = {match[1] if (match := re.match(r"([a-z]+):", key)) else "" for key in keys}
    holder = next((name for name in reversed(view.path) if name != ANY and name not in _VAGUE), "")
    words = [word for word in words_of(view.tool.split("_by_")[0]) if word not in _VERBS | _VAGUE]
    words = words or [word for word in words_of(view.tool) if word not in _VERBS]
    noun = holder or (prefixes.pop() if len(prefixes) == 1 else "") or "_".join(words) or "row"
    return plural(noun) if view.fields or view.is_list else "_".join(words_of(view.tool)[1:]) or plural(noun)


def _natural(key: str) -> list[Any]:
    return [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in re.split(r"(\d{1,15})", key)]
