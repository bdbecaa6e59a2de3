"""Telling the user about the parts of a record that an importer can't read."""

import warnings
from typing import Any

from aw_bridge.plugin import JSON


def report_skipped(what: str) -> None:
    """Report something such as "a message with no role". `import` shows it once, with a count and its first line."""
    warnings.warn(what, stacklevel=2)


def checked_objects(value: Any, what: str) -> list[JSON]:
    """Return the objects in a list, or a lone object in a list of its own. Anything else is reported as `what`."""
    items = value if isinstance(value, list) else [value]
    if any(item and not isinstance(item, dict) for item in items):
        report_skipped(f"{what} that is not a JSON object")
    return [item for item in items if item and isinstance(item, dict)]
