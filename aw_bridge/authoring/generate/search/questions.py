"""Questions whose answers are computed from the database. Each is tried on the real index before it is kept."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aw_bridge.authoring.generate.answer_form import answer_form
from aw_bridge.authoring.generate.search.facts import FactDatabase, FactTable
from aw_bridge.authoring.generate.search.publishing import Web
from aw_bridge.authoring.generate.splits import split_of
from aw_bridge.util.values import JSON, digest
from aw_bridge_plugins.checks.overlap import AnswerTable, item_f1
from aw_bridge_plugins.domains.search.corpus import Corpus, words_of
from aw_bridge_plugins.domains.search.retrieval import HITS

SERVER = "search"
_LONGEST_VALUE = 60
_ROWS = range(3, 13)
_MISSES = 200
"""Draws in a row that give nothing new, after which a kind of question has run out."""
_NO_ANSWER = {"", "na", "none", "unknown", "tbd"}


class Lead(NamedTuple):
    """A query, and the pages that it leads to: the first as a hit, and the others by its links."""

    query: str
    urls: Sequence[str]
    name: str
    """What the pages are about."""


class Question(NamedTuple):
    subject: str
    prompt: str
    check: JSON
    answer: str
    leads: Sequence[Lead]


class Examiner:
    def __init__(self, database: FactDatabase, web: Web, corpus: Corpus, dice: random.Random) -> None:
        self._tables, self._web, self._corpus, self._dice = database.tables, web, corpus, dice
        self._entities = [(table, name) for table in database.tables.values() for name in table.rows]
        self._lists = list(web.lists)
        self._listed = {(kind, at) for kind, at, _ in web.lists}

    def tasks(self, count: int, made_by: str, test_share: float) -> list[JSON]:
        """The kinds take turns. There are fewer than `count` if the database has no more."""
        kinds: dict[str, Callable[[], Question | None]] = {
            "lookup": self._lookup,
            "hops": self._hops,
            "wide": self._wide,
        }
        tasks: dict[str, JSON] = {}
        while kinds and self._entities and len(tasks) < count:
            for kind in list(kinds)[: count - len(tasks)]:
                drawn = filter(None, (kinds[kind]() for _ in range(_MISSES)))
                usable = (q for q in drawn if q.prompt not in tasks and _can_be_passed(q) and self._can_be_found(q))
                if question := next(usable, None):
                    tasks[question.prompt] = _task(kind, question, made_by, test_share)
                else:
                    del kinds[kind]
        return list(tasks.values())

    def _lookup(self) -> Question | None:
        """Two facts that no page has together. A list's title tells one of its own, so those are the last choice."""
        table, name = self._dice.choice(self._entities)
        known = _askable(table, name)
        if len(unlisted := [at for at in known if (table.singular, at) not in self._listed]) > 1:
            known = unlisted
        places = sorted(self._dice.sample(known, min(2, len(known))))
        leads = [self._lead(table, name, at) for at in places]
        if not leads or len({lead.urls[0] for lead in leads}) < min(2, len(table.columns)):
            return None
        labels, values = [table.columns[at].label for at in places], [table.rows[name][at] for at in places]
        verb, form = "are" if len(places) == 2 else "is", answer_form(len(places))
        prompt = f"What {verb} the {' and the '.join(labels)} of {name}? {form}"
        return Question(name, prompt, {"items": values, "ordered": True}, f"Answer: {'; '.join(values)}", leads)

    def _hops(self) -> Question | None:
        """One or two links, and then any fact of where they lead."""
        table, start = self._dice.choice(self._entities)
        name, labels, leads, hops = start, list[str](), list[Lead](), self._dice.choice((1, 1, 2))
        seen, own = [start], table.rows[start]
        for hop in range(hops + 1):
            if not (known := [at for at in _askable(table, name) if hop == hops or table.columns[at].link]):
                return None
            at = self._dice.choice(known)
            labels.insert(0, table.columns[at].label)
            leads.append(self._lead(table, name, at))
            if (name := table.rows[name][at]) in seen:
                return None
            seen.append(name)
            table = self._tables.get(table.columns[at].link or "", table)
        if name in own:  # it could be had without following a link
            return None
        prompt = f"What is the {' of the '.join(labels)} of {start}? {answer_form(1)}"
        return Question(start, prompt, {"items": [name]}, f"Answer: {name}", leads)

    def _wide(self) -> Question | None:
        """A list's entities, each with two or three facts that the list does not give."""
        if not self._lists:
            return None
        kind, by, value = key = self._dice.choice(self._lists)
        table, (members, urls, is_ambiguous) = self._tables[kind], self._web.lists[key]
        if len(members) not in _ROWS or is_ambiguous:
            return None
        if not (known := sorted(set.intersection(*(set(_askable(table, name)) for name in members)) - {by})):
            return None
        places = sorted(self._dice.sample(known, min(self._dice.choice((2, 3)), len(known))))
        columns = [table.singular, *(table.columns[at].label for at in places)]
        rows = [[name, *(table.rows[name][at] for at in places)] for name in members]
        label = table.columns[by].label
        leads = [Lead(f"list of {table.plural} by {label} {value}", urls, value)]
        leads += [self._lead(table, name, at) for name in members for at in places]
        prompt = (
            f"List every {kind} whose {label} is {value}. Give a Markdown table with the columns: {' | '.join(columns)}"
        )
        answer = "\n".join(map(_table_line, [columns, ["---"] * len(columns), *rows]))
        return Question(value, prompt, {"table": {"columns": columns, "rows": rows}}, answer, leads)

    def _lead(self, table: FactTable, name: str, at: int) -> Lead:
        return Lead(f"{name} {table.columns[at].label}", [self._web.places[table.singular, name, at]], name)

    def _can_be_found(self, question: Question) -> bool:
        """A word that is on so few pages finds them all, which saves ranking them."""
        return all(
            ((word := self._web.handles.get(name, "")).isalnum() and 0 < self._corpus.count(word) <= HITS)
            or urls[0] in (page.url for page in self._corpus.search(query, HITS))
            for query, urls, name in _once(question)
        )


def _askable(table: FactTable, name: str) -> list[int]:
    """Nobody can be asked to repeat a long text to the letter."""
    values = table.rows.get(name, []) if len(name) <= 2 * _LONGEST_VALUE else []
    return [
        at
        for at, value in enumerate(values)
        if len(value) <= _LONGEST_VALUE and "".join(words_of(value)) not in _NO_ANSWER
    ]


def _can_be_passed(question: Question) -> bool:
    """A user's values may be such that an answer can't be read back, or that two rows look the same."""
    if "items" in question.check:
        return item_f1(question.check["items"], question.answer, ordered=True) == 1
    try:
        return AnswerTable(**question.check["table"]).measures(question.answer) == {"item_f1": 1, "row_f1": 1}
    except ValueError:
        return False


def _once(question: Question) -> list[Lead]:
    return list({lead.urls[0]: lead for lead in question.leads}.values())


def _table_line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _task(kind: str, question: Question, made_by: str, test_share: float) -> JSON:
    calls: list[JSON] = []
    for query, urls, _ in _once(question):
        calls.append({"server": SERVER, "tool": "web_search", "arguments": {"query": query}})
        calls += [{"server": SERVER, "tool": "web_extractor", "arguments": {"url": url}} for url in urls]
    return {
        "id": f"{kind}-{digest(question.prompt)[:10]}",
        "prompt": question.prompt,
        "checks": [{"kind": "answer", **question.check}],
        "split": split_of(question.subject, test_share),
        "made_by": made_by,
        "solution": {"calls": calls, "answer": question.answer},
    }
