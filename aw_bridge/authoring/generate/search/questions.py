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
_MAX_MISSES = 200
"""After this many draws in a row that give nothing new, a kind of question counts as exhausted."""
_NO_ANSWER = {"", "na", "none", "unknown", "tbd"}


class Lead(NamedTuple):
    """A query and the pages that it leads to. The first page is a search hit, and the others are linked from it."""

    query: str
    urls: Sequence[str]
    name: str
    """What the pages are about."""


class Question(NamedTuple):
    """A question, with its check, its answer and the searches that find the answer."""

    subject: str
    prompt: str
    check: JSON
    answer: str
    leads: Sequence[Lead]


class QuestionWriter:
    """Draws random questions of three kinds from a database: `lookup`, `hops` and `wide`."""

    def __init__(self, database: FactDatabase, web: Web, corpus: Corpus, rng: random.Random) -> None:
        self._tables, self._web, self._corpus, self._rng = database.tables, web, corpus, rng
        self._entities = [(table, name) for table in database.tables.values() for name in table.rows]
        self._lists = list(web.lists)
        self._listed = {(kind, at) for kind, at, _ in web.lists}

    def tasks(self, count: int, made_by: str, test_share: float) -> list[JSON]:
        """Make `count` tasks, taking the kinds in turn. There are fewer if the database has no more."""
        kinds: dict[str, Callable[[], Question | None]] = {
            "lookup": self._lookup,
            "hops": self._hops,
            "wide": self._wide,
        }
        tasks: dict[str, JSON] = {}
        while kinds and self._entities and len(tasks) < count:
            for kind in list(kinds)[: count - len(tasks)]:
                drawn = filter(None, (kinds[kind]() for _ in range(_MAX_MISSES)))
                usable = (q for q in drawn if q.prompt not in tasks and _can_be_passed(q) and self._can_be_found(q))
                if question := next(usable, None):
                    tasks[question.prompt] = _task(kind, question, made_by, test_share)
                else:
                    del kinds[kind]
        return list(tasks.values())

    def _lookup(self) -> Question | None:
        """Ask for two facts that no page has together. Listed facts are the last choice, as a title reveals them."""
        table, name = self._rng.choice(self._entities)
        known = _askable_columns(table, name)
        if len(unlisted := [at for at in known if (table.singular, at) not in self._listed]) > 1:
            known = unlisted
        places = sorted(self._rng.sample(known, min(2, len(known))))
        leads = [self._lead(table, name, at) for at in places]
        if not leads or len({lead.urls[0] for lead in leads}) < min(2, len(table.columns)):
            return None
        labels, values = [table.columns[at].label for at in places], [table.rows[name][at] for at in places]
        verb, form = "are" if len(places) == 2 else "is", answer_form(len(places))
        prompt = f"What {verb} the {' and the '.join(labels)} of {name}? {form}"
        return Question(name, prompt, {"items": values, "ordered": True}, f"Answer: {'; '.join(values)}", leads)

    def _hops(self) -> Question | None:
        """Ask for a fact about the entity that is one or two links away from another."""
        table, start = self._rng.choice(self._entities)
        name, labels, leads, hops = start, list[str](), list[Lead](), self._rng.choice((1, 1, 2))
        seen, own = [start], table.rows[start]
        for hop in range(hops + 1):
            if not (known := [at for at in _askable_columns(table, name) if hop == hops or table.columns[at].link]):
                return None
            at = self._rng.choice(known)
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
        """Ask for a table of the entities on a list, each with two or three facts that the list does not give."""
        if not self._lists:
            return None
        kind, by, value = key = self._rng.choice(self._lists)
        table, (members, urls, is_ambiguous) = self._tables[kind], self._web.lists[key]
        if len(members) not in _ROWS or is_ambiguous:
            return None
        if not (known := sorted(set.intersection(*(set(_askable_columns(table, name)) for name in members)) - {by})):
            return None
        places = sorted(self._rng.sample(known, min(self._rng.choice((2, 3)), len(known))))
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
        return Lead(f"{name} {table.columns[at].label}", [self._web.fact_urls[table.singular, name, at]], name)

    def _can_be_found(self, question: Question) -> bool:
        """Whether each query finds its page. A search is skipped if the entity's rarest word is on few enough pages."""
        return all(
            ((word := self._web.handles.get(name, "")).isalnum() and 0 < self._corpus.count(word) <= HITS)
            or urls[0] in (page.url for page in self._corpus.search(query, HITS))
            for query, urls, name in _distinct_leads(question)
        )


def _askable_columns(table: FactTable, name: str) -> list[int]:
    """Return the columns that can be asked about. An agent can't be expected to repeat a long text exactly."""
    values = table.rows.get(name, []) if len(name) <= 2 * _LONGEST_VALUE else []
    return [
        at
        for at, value in enumerate(values)
        if len(value) <= _LONGEST_VALUE and "".join(words_of(value)) not in _NO_ANSWER
    ]


def _can_be_passed(question: Question) -> bool:
    """Whether the reference answer passes the check. Imported values may be unreadable, or make two rows look alike."""
    if "items" in question.check:
        return item_f1(question.check["items"], question.answer, ordered=True) == 1
    try:
        return AnswerTable(**question.check["table"]).measures(question.answer) == {"item_f1": 1, "row_f1": 1}
    except ValueError:
        return False


def _distinct_leads(question: Question) -> list[Lead]:
    return list({lead.urls[0]: lead for lead in question.leads}.values())


def _table_line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _task(kind: str, question: Question, made_by: str, test_share: float) -> JSON:
    calls: list[JSON] = []
    for query, urls, _ in _distinct_leads(question):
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
