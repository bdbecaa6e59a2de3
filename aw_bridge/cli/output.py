"""Printing. Results go to stdout, and everything else to stderr. Control codes in recorded text are made harmless."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from aw_bridge.util.secrets.commands import masked_command
from aw_bridge.util.values import visible


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(visible(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say(text: str = "") -> None:
    """Print a line to stdout."""
    _write(sys.stdout, text)


def warn(text: str) -> None:
    """Print a line to stderr."""
    _write(sys.stderr, text)


def say_json(value: Any) -> None:
    say(json.dumps(value, indent=2))


def say_json_list(items: Iterable[Any]) -> None:
    """Print a JSON array with one item on each line, as they come, so that a long list is never in memory."""
    before = "[\n"
    for item in items:
        sys.stdout.write(before + json.dumps(item))
        before = ",\n"
    say("[]" if before == "[\n" else "\n]")


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def command_line(*words: object, store: object = None) -> str:
    """Return an `aw-bridge` command that the user can paste into a shell."""
    return masked_command(["aw-bridge", *map(str, words), *(["--store", str(store)] if store else [])])


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 step" or "2 steps"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a client may close our stderr, which is no reason to stop serving
            warn(f"aw-bridge: {self.format(record)}")


_handler = _Handler()


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Drop repeated log messages, for a command that does the same setup many times."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count_before = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count_before

    _handler.addFilter(is_new)
    try:
        yield
    finally:
        _handler.removeFilter(is_new)


def set_up_logging() -> None:
    logging.getLogger().addHandler(_handler)
    for package in ("aw_bridge", "aw_bridge_servers"):
        logging.getLogger(package).setLevel(logging.INFO)
    # It logs tracebacks, with URLs in them, for failures that `clone` then explains without secrets.
    for noisy in ("mcp.client", "client", "mcp.shared.jsonrpc_dispatcher"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
