"""Having a model write a design for a topic. It is asked for small pieces, which can each be checked and retried."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aw_bridge.authoring.generate.author import Author, AuthorPrompt, array_schema, text_schema
from aw_bridge.authoring.generate.search.design import ColumnDesign, Design, TableDesign, check_phrase
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON
from aw_bridge_plugins.checks.overlap import heading
from aw_bridge_plugins.domains.common.replies import closed

_ROLE = "You design the database of an invented encyclopedia. Reply with JSON like that of the earlier replies."
_SHARES = (1, 3, 9, 12, 16)
_PLAIN_COLUMNS = [("number", ""), ("category", ""), ("number", ""), ("number", "")]
_INTEGER = {"type": "integer", "minimum": 0, "maximum": 10**7}
_WORDS = {"type": "string", "pattern": "^[a-z][a-z -]{2,27}$"}
_ENTITY, _LINKED = "Velmarn", "Toskira"


def _kinds_question(topic: str) -> str:
    return f"Topic: {topic}\nName 3 to 5 kinds of thing in this topic that have names of their own, the rarest first."


def _number_question(topic: str, kind: str, other: str, known: Sequence[str]) -> str:
    return f"Topic: {topic}\nName a number that every {kind} has, with its usual range.{_other_than(known)}"


def _category_question(topic: str, kind: str, other: str, known: Sequence[str]) -> str:
    return f"Topic: {topic}\nName a category that every {kind} has, with 6 to 10 values.{_other_than(known)}"


def _role_question(topic: str, kind: str, other: str, known: Sequence[str]) -> str:
    return f"Topic: {topic}\nEvery {kind} has one {other}. What is that {other} to the {kind}?{_other_than(known)}"


def _fact_question(kind: str, label: str, value: str, name: str = _ENTITY) -> str:
    return f"Write this fact as a short sentence.\n{kind}: {name}\n{label}: {value}"


def _other_than(known: Sequence[str]) -> str:
    return f" Not: {', '.join(known)}." if known else ""


def _nouns(*singulars: str) -> JSON:
    return {"kinds": [{"singular": noun, "plural": f"{noun}s"} for noun in singulars]}


_EXAMPLES: dict[str, list[tuple[str, JSON]]] = {
    "kinds": [
        (_kinds_question("bell ringing"), _nouns("guild", "tower", "bell")),
        (_kinds_question("fairgrounds"), _nouns("workshop", "fair", "ride", "operator")),
    ],
    "number": [
        (_number_question("bell ringing", "bell", "", []), {"label": "weight in kilograms", "low": 80, "high": 4000}),
        (
            _number_question("fairgrounds", "ride", "", ["top speed"]),
            {"label": "number of seats", "low": 8, "high": 120},
        ),
        (
            _number_question("bell ringing", "guild", "", ["membership"]),
            {"label": "founding year", "low": 1600, "high": 1990},
        ),
    ],
    "category": [
        (
            _category_question("bell ringing", "tower", "", ["height"]),
            {"label": "building stone", "values": ["granite", "flint", "slate", "marble", "basalt", "chalk"]},
        ),
        (
            _category_question("fairgrounds", "ride", "", []),
            {"label": "theme", "values": ["pirates", "jungle", "circus", "dragons", "outer space", "winter"]},
        ),
    ],
    "role": [
        (_role_question("bell ringing", "bell", "tower", []), {"label": "home tower"}),
        (_role_question("fairgrounds", "ride", "workshop", ["theme"]), {"label": "builder"}),
    ],
    "fact": [
        (_fact_question("bell", "weight in kilograms", "912", "Orvath"), {"sentence": "Orvath weighs 912 kilograms."}),
        (_fact_question("ride", "builder", "Kelmund", "Draskix"), {"sentence": "Draskix was built by Kelmund."}),
        (_fact_question("tower", "building stone", "flint", "Hulmek"), {"sentence": "Hulmek is made of flint."}),
    ],
}


def _read_range(reply: JSON, other: str) -> JSON:
    low, high = reply.get("low"), reply.get("high")
    if not (isinstance(low, int) and isinstance(high, int)) or high - low < 9:
        raise ValueError("its range is so narrow that an answer can be guessed")
    return {"between": (low, high)}


def _read_choices(reply: JSON, other: str) -> JSON:
    values = reply.get("values")
    if not isinstance(values, list) or len(choices := list(dict.fromkeys(map(str, values)))) < 4:
        raise ValueError("it has so few values that an answer can be guessed")
    return {"choices": choices}


_PIECES: dict[str, tuple[Callable[[str, str, str, Sequence[str]], str], JSON, Callable[[JSON, str], JSON]]] = {
    "role": (_role_question, closed(label=_WORDS), lambda reply, other: {"link": other}),
    "number": (_number_question, closed(label=_WORDS, low=_INTEGER, high=_INTEGER), _read_range),
    "category": (_category_question, closed(label=_WORDS, values=array_schema(_WORDS, 6, 10)), _read_choices),
}
"""For each kind of column: its question, the schema of the reply, and a function that reads the column's keys."""


def _read_column(reply: JSON, taken: Sequence[str], values: Callable[[JSON, str], JSON], other: str) -> ColumnDesign:
    if not isinstance(label := reply.get("label"), str) or heading(label) in map(heading, taken):
        raise ValueError("its label is missing or taken")
    return ColumnDesign(label=label, **values(reply, other))


class Designer:
    """Asks the author for a topic's tables, then for each of their columns, and for a sentence for each column."""

    def __init__(self, author: Author, topic: str, seed: int, on_progress: Callable[[str], object]) -> None:
        self._author, self._topic, self._seed, self._on_progress = author, topic, seed, on_progress
        self._asked = 0

    async def design(self) -> Design:
        schema = closed(kinds=array_schema(closed(singular=_WORDS, plural=_WORDS), 3, len(_SHARES)))
        try:
            kinds = await self._ask("kinds", _kinds_question(self._topic), schema, _read_kinds)
        except UnusableReplyError as error:
            raise self._failure("the tables", str(error)) from None
        tables: list[TableDesign] = []
        for (singular, plural), share in zip(kinds, _SHARES, strict=False):
            self._on_progress(f"Designing the table of {plural}")
            columns = await self._columns(singular, [table.singular for table in tables[-2:]])
            names = ["{word}", f"{{word}} {singular.title()}"]
            tables.append(TableDesign(singular=singular, plural=plural, share=share, names=names, columns=columns))
        return Design(topic=self._topic, made_by=self._author.model.name, tables=tables)

    async def _columns(self, kind: str, linked: Sequence[str]) -> list[ColumnDesign]:
        """Design a table's columns. An unusable column is left out, but an unusable link is named after its table."""
        columns: list[ColumnDesign] = []
        for piece, other in [*(("role", other) for other in reversed(linked)), *_PLAIN_COLUMNS]:
            taken = [column.label for column in columns]
            ask, schema, values = _PIECES[piece]
            read = partial(_read_column, taken=[kind, *taken], values=values, other=other)
            column = await self._try_ask(piece, ask(self._topic, kind, other, taken), schema, read)
            if other and not column and heading(other) not in map(heading, taken):
                column = ColumnDesign(label=other, link=other)
            if column:
                columns.append(await self._add_sentence(kind, column))
        if len(columns) < 2:
            raise self._failure(f"the columns of {kind}", "fewer than two were usable")
        return columns

    async def _add_sentence(self, kind: str, column: ColumnDesign) -> ColumnDesign:
        """Add a sentence template to a column, unless the model gives no usable one.

        The model is asked to write one concrete example, so it needs no template notation.
        """
        value = _LINKED if column.link else str(sum(column.between) // 2 + 1) if column.between else column.choices[0]

        def read(reply: JSON) -> str:
            sentence = " ".join(str(reply.get("sentence")).split())
            for field, example in (("{it}", _ENTITY), ("{value}", value)):
                sentence, found = re.subn(rf"(?<!\w){re.escape(example)}(?!\w)", field, sentence)
                if found != 1:
                    raise ValueError(f"it does not have {example} once")
            rest = re.sub(r"\{(?:it|value)\}", "it", sentence)
            # It is said of every row, so any other fact in it would be the same for all of them.
            if re.search(r"[\d{}]|\s[A-Z]|[.;!?]\s", rest) or not rest.endswith(".") or len(rest.split()) > 16:
                raise ValueError("it is not one sentence with this fact alone")
            return sentence

        question = _fact_question(kind, column.label, value)
        sentence = await self._try_ask("fact", question, closed(sentence=text_schema(140)), read)
        return column.model_copy(update={"sentences": [sentence]}) if sentence else column

    async def _ask(self, piece: str, question: str, schema: JSON, read: Callable[[JSON], Any]) -> Any:
        self._asked += 1
        prompt = AuthorPrompt(_ROLE, _EXAMPLES[piece], question, schema)
        return await self._author.ask(prompt, read, self._seed, self._asked)

    async def _try_ask(self, piece: str, question: str, schema: JSON, read: Callable[[JSON], Any]) -> Any:
        try:
            return await self._ask(piece, question, schema, read)
        except UnusableReplyError:
            return None

    def _failure(self, what: str, cause: str) -> ModelError:
        advice = "Try another --seed or a stronger model, or write a --design."
        return ModelError(f"{self._author.model.name} could not design {what}: {cause}. {advice}")


def _read_kinds(reply: JSON) -> list[tuple[str, str]]:
    kinds: list[tuple[str, str]] = []
    given = reply.get("kinds")
    for kind in given if isinstance(given, list) else ():
        if isinstance(kind, dict) and all(isinstance(kind.get(key), str) for key in ("singular", "plural")):
            pair = check_phrase(kind["singular"]), check_phrase(kind["plural"])
            if not set(map(heading, pair)) & {heading(name) for known in kinds for name in known}:
                kinds.append(pair)
    if len(kinds) < 3:
        raise ValueError("it names fewer than three kinds that differ")
    return kinds
