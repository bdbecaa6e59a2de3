"""Linking the replies of reads to tables, and making a table for the replies that fit none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from aw_bridge.authoring.induction.names import names_an_id, unused_name
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.earlier import EarlierWrites
from aw_bridge.authoring.induction.recordings.links import Link, Sighting, best_links, link_to
from aw_bridge.authoring.induction.recordings.listings import (
    listings_of,
    make_whole,
    natural_order,
    note_full_listings,
    sizes_shown,
)
from aw_bridge.authoring.induction.recordings.naming import NAMING_FIELDS, key_field_of, table_name
from aw_bridge.authoring.induction.recordings.rewinding import rewound_lists
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.views import View, content_key, naming_argument
from aw_bridge.engine.world.table import comparable
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import as_mapping, leaves

Follows: TypeAlias = Callable[[Sequence[RecordedCall], dict[str, LearntTable]], bool]
"""Says whether a rule gives the replies of some calls from some tables."""


class TableFinder:
    """The tables that have been found so far, and the links to them. `Start` describes the attributes."""

    def __init__(self, given: Sequence[LearntTable], earlier: EarlierWrites, taken: Collection[str] | None) -> None:
        self.tables = {table.name: table for table in given}
        self.links: defaultdict[str, list[Link]] = defaultdict(list)
        self.disputed: set[tuple[str, str]] = set()
        self.other_starts: set[str] = set()
        self.inferred: defaultdict[RecordedCall, list[Sighting]] = defaultdict(list)
        self._earlier, self._taken = earlier, taken

    def link_reads(self, views: Sequence[View], follows: Follows) -> None:
        """Link each view to a table. The views with the most fields come first, and make the tables."""
        for view in sorted(views, key=lambda view: (view.is_inner, -len(view.fields))):
            if any(link.view is view for link in self.links[view.tool]) or self._link(view):
                continue
            if not view.is_inner and self._taken is not None and not self._use_a_listing(view, views, follows):
                self._make_table(view)
        for table in list(self.tables.values()):
            self._settle(table)

    def rewind(self, view: View, episodes: Sequence[Episode]) -> None:
        """Make a table of the lists that a view shows only after writes, if those writes can be undone."""
        if self.links[view.tool] or self._earlier.untouched(view.shown):
            return
        if found := list(rewound_lists(view, episodes)):
            table = LearntTable(self.new_name("lists"), None, {each.key: each.first for each in found}, is_whole=False)
            self.tables[table.name] = table
            for each in found:
                for call, items in each.after.items():
                    self.inferred[call].append(Sighting(table.name, each.key, items))

    def keep_replies(self, view: View, follows: Follows) -> None:
        """Make a table of a read's whole replies, unless they follow from the other tables."""
        links = self.links[view.tool]
        is_given = self._has_given_table(view) and not links and bool(view.fields)
        is_lookup = any(link.key_argument for link in links)
        if is_given or is_lookup or follows(self._earlier.untouched(view.calls), self.tables):
            return
        if any(call.arguments for call in view.calls):
            self._keep_replies_by_argument(view)
        else:
            self._keep_only_reply(view)

    def new_name(self, name: str) -> str:
        return unused_name(name, {*self.tables, *(self._taken or ())})

    def _has_given_table(self, view: View) -> bool:
        """Whether the user wrote a table with the name that this view's table would get."""
        table = self.tables.get(table_name(view, None))
        return table is not None and table.kind == "given"

    def _link(self, view: View) -> bool:
        """Link a view to the tables that it shows, and return whether it has one."""
        early = set(self._earlier.untouched(view.shown))
        unaffected = {call for call in view.shown if not self._earlier.mention(call, call.named)}
        if len({call.identity for call in early}) < 2 and not view.is_list:
            early |= {call for call in unaffected if call.named}
        links = best_links(self.tables.values(), view, early)
        # A table that the user wrote is the one for a tool of that name, even if it has none of these rows.
        if not links and self._has_given_table(view):
            return True
        for link in links:
            # More rows may tell more fields apart.
            if link.columns and not view.is_list and (wider := link_to(link.table, view, unaffected)):
                known = {column.name for column in link.columns.values()}
                more = {name: column for name, column in (wider.columns or {}).items() if column.name not in known}
                link.columns = more | link.columns
        self.links[view.tool] += links
        for link in links:
            if link.table.kind == "rows" and link.columns is None:
                self._fill(link.table)
        return bool(links)

    def _use_a_listing(self, view: View, views: Sequence[View], follows: Follows) -> bool:
        """Make the table from a list, which shows more rows, if the view only adds derived fields to them."""
        listings = (other for other in views if other.is_list and not other.is_inner and not self.links[other.tool])
        listing = next(
            (other for other in listings if len(other.fields) > 2 and {*other.fields} < {*view.fields}), None
        )
        if view.is_list or listing is None or (table := self._make_table(listing)) is None:
            return False
        unaffected = [call for call in view.calls if not self._earlier.mention(call, call.named)]
        if any(
            follows(calls, self.tables) for calls in (unaffected, self._earlier.untouched(view.calls))
        ) and self._link(view):
            return True
        del self.tables[table.name]
        self.links[listing.tool].clear()
        return False

    def _make_table(self, view: View, listing_of: str | None = None) -> LearntTable | None:
        """Make a table of a view's objects, if they can be told apart."""
        key_field = key_field_of(view)
        argument = naming_argument(view, key_field)
        if not view.fields or not (view.is_list or argument):
            return None
        has_repeats = any(len(set(map(repr, items))) < len(items) for items in view.shown.values())
        if key_field is None and view.is_list and has_repeats:
            return None
        name = self.new_name(f"{listing_of}_listed" if listing_of else table_name(view, argument))
        table = LearntTable(name, key_field, {}, is_whole=False, listing_of=listing_of)
        return self._add(Link(view, table, key_field, argument))

    def _keep_only_reply(self, view: View) -> None:
        """Keep the reply of a tool that takes no arguments as one row of the `values` table."""
        if view.calls[0].tool.seems_to_read and len({call.text for call in view.calls}) == 1:
            return  # a recorded read will do
        table = next((table for table in self.tables.values() if table.kind == "values"), None)
        table = table or LearntTable(self.new_name("overview"), None, {}, is_whole=True, kind="values")
        self._add(Link(view, table, fixed_key=view.tool))

    def _keep_replies_by_argument(self, view: View) -> None:
        """Make a table of a tool's replies, if its only argument is a key."""
        argument = naming_argument(view, None)
        if not argument or any(len(call.arguments) != 1 for call in view.calls):
            return
        values = [call.arguments[argument] for call in view.calls]
        is_key = any(table.is_referred_to(argument, values, view.tool) for table in self.tables.values())
        if is_key or names_an_id(argument) or argument in NAMING_FIELDS:
            table = LearntTable(self.new_name(table_name(view, argument)), None, {}, is_whole=False, kind="replies")
            self._add(Link(view, table, None, argument))

    def _add(self, link: Link) -> LearntTable | None:
        """Add a link and its table, unless the link shows nothing of the table's start."""
        table = link.table
        self.links[link.view.tool].append(link)
        self._fill(table)
        has_rows = link.fixed_key in table.rows if link.fixed_key else bool(table.present_keys())
        if not (has_rows or listings_of(link, self._earlier)):
            self.links[link.view.tool].remove(link)
            return None
        self.tables[table.name] = table
        return table

    def _links_to(self, table: LearntTable) -> list[Link]:
        return [link for links in self.links.values() for link in links if link.table is table]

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
                    elif table.kind != "values" and not self._earlier.mention(call, _names_of(key, row, table)):
                        later[key].setdefault(comparable(row), row)
        if all(len(versions | first.get(key, {})) == 1 for key, versions in later.items()):
            first |= {key: versions for key, versions in later.items() if key not in first}
        self.disputed |= {(table.name, key) for key, versions in first.items() if len(versions) > 1}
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
                for call in self._earlier.untouched(link.view.calls):
                    if any(_contradicts(sighting, table) for sighting in link.sightings(call)):
                        self.other_starts.add(call.episode)
        elif not any(name == table.name for name, _ in self.disputed):
            self._find_order(table, links)
        if table.is_whole:
            for link in links:
                note_full_listings(link, listings_of(link, self._earlier))

    def _find_order(self, table: LearntTable, links: Sequence[Link]) -> None:
        """Mark a table as whole if a list has shown how many rows it has, and put its rows in order."""
        present = set(table.present_keys())
        for link in (link for link in links if not link.view.is_inner and not link.key_argument):
            listings = listings_of(link, self._earlier)
            listed = {key for keys in listings.values() for key in keys}
            if len(listed | present) not in sizes_shown(link.view, listings):
                continue
            if listed <= present:
                make_whole(table, listings)
                return
            # Every row was listed, but not every one in full, so the list gets a table of its own.
            if link.columns is not None and (own := self._make_table(link.view, listing_of=table.name)):
                self.links[link.view.tool].remove(link)
                for view in (other.view for other in links if other is not link):
                    if twin := link_to(own, view, set(self._earlier.untouched(view.shown))):
                        self.links[view.tool].append(twin)
                self._settle(own)
                return
        table.rows = {key: table.rows[key] for key in sorted(table.rows, key=natural_order)}


def _contradicts(sighting: Sighting, table: LearntTable) -> bool:
    """Whether a reply shows a row with other values than the table has."""
    own = table.rows.get(sighting.key)
    if own is None or sighting.row is None:
        return False
    shown = sighting.row if sighting.is_whole else as_mapping(own) | sighting.row
    return bool(comparable(shown) != comparable(own))


def _names_of(key: str, row: Any, table: LearntTable) -> set[str]:
    """Return the values by which a write could name a row: its key, and its texts if the key is made of them."""
    has_content_key = table.key_field is None and table.kind == "rows" and key == content_key(as_mapping(row))
    return {key} | {leaf for leaf in leaves(row) if isinstance(leaf, str) and has_content_key}
