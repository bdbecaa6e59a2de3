"""Reading trace files as fragments, each record with the importer that recognises it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aw_bridge.engine.extension.importers import Fragment, Importer
from aw_bridge.util.documents.json_stream import JsonStream
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, as_mapping, clean_text, shorten

_MAX_KINDS_SKIPPED = 20
_LANGCHAIN_OPENINGS = ("system", "human", "ai", "constructor")


class TraceReader:
    """Reads files in any of the known formats, or only in the one called `name`."""

    def __init__(self, importers: Mapping[str, Importer], name: str | None, masker: Masker) -> None:
        self.formats: Counter[str] = Counter()
        """How many records each format had."""
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        """For each kind of thing that an importer could not read, how many records had it."""
        self._first_skipped: dict[str, str] = {}
        self._name, self._masker = name, masker
        self._known = "The known formats are:" + "".join(
            f"\n  {importer.name}: {importer.description}" for importer in importers.values()
        )
        if name is not None and name not in importers:
            raise InputError(f"There is no format {name!r}. {self._known}")
        # The most general built-in is registered first, and other people's plugins last.
        self._importers = [importers[name]] if name else list(importers.values())[::-1]
        self._envelopes = dict.fromkeys(key for importer in self._importers for key in importer.envelopes)

    def fragments(self, path: Path) -> Iterator[tuple[Fragment, JSON]]:
        """Yield a file's fragments, each with its record. Raises InputError, naming the line, if one is broken."""
        stream = JsonStream(path, self._envelopes, _is_message)
        before, unknown, first_unknown = self.formats.total(), 0, 0
        for line, value in stream:
            for importer, record in self._records(value):
                if importer is None:
                    unknown, first_unknown = unknown + 1, first_unknown or line
                    continue
                self.formats[importer.name] += 1
                found = _read(importer, record, f"{path}:{line}")
                for what in dict.fromkeys(each.what for fragment in found for each in fragment.skipped):
                    self._count_skipped(what, f"{path}:{line}")
                yield from ((fragment, record) for fragment in found)
        expected = f"not in the format {self._name}" if self._name else "in no known format"
        if self.formats.total() == before:
            if unknown:
                raise InputError(f"{path}:{first_unknown}: this is {expected}. {self._known}")
            self.notes.append(f"{path} has no records.")
        elif unknown:
            others = f", and so were {unknown - 1} more" if unknown > 1 else ""
            self.notes.append(f"{path}:{first_unknown}: this record is {expected}, so it was skipped{others}.")
        if stream.cut_line:
            self.notes.append(f"{path}:{stream.cut_line}: the last line is only half written, so it was skipped.")

    def notes_on_skipped(self) -> list[str]:
        notes = []
        for what, number in self.skipped.items():
            others = (
                f" The same goes for {number - 1} more {'record' if number == 2 else 'records'}." if number > 1 else ""
            )
            notes.append(f"{self._first_skipped[what]}: {what} can't be read, so it was left out.{others}")
        return notes

    def _count_skipped(self, what: str, place: str) -> None:
        what = shorten(self._masker.mask_likely(clean_text(what)), 120)
        if what not in self.skipped and len(self.skipped) >= _MAX_KINDS_SKIPPED:
            what = "something else"
        self.skipped[what] += 1
        self._first_skipped.setdefault(what, place)

    def _records(self, value: Any) -> Iterator[tuple[Importer | None, JSON]]:
        """Yield the records in a value, each with its importer. Envelopes are opened."""
        if isinstance(value, list) and not (value and _is_message(value[0])):
            for item in value:
                yield from self._records(item)
            return
        record = {"messages": value} if isinstance(value, list) else as_mapping(value)
        importer = next((importer for importer in self._importers if importer.recognises(record)), None)
        if importer is None and (
            inside := [v for key in self._envelopes if isinstance(v := record.get(key), list | dict)]
        ):
            yield from self._records(inside)
        else:
            yield importer, record


def _read(importer: Importer, record: JSON, place: str) -> list[Fragment]:
    try:
        return list(importer.read(record))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: this can't be read as {importer.name}: {cause}.") from None


def _is_message(value: Any) -> bool:
    """Whether a value is a chat message. A bare list of those is one conversation, and not a list of records."""
    fields = as_mapping(value)
    is_langchains = fields.get("type") in _LANGCHAIN_OPENINGS and bool(
        fields.keys() & {"additional_kwargs", "data", "lc"}
    )
    return "role" in fields or is_langchains
