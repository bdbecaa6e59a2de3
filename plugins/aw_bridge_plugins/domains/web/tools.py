"""Playwright MCP's tools."""

import json

from aw_bridge.plugin import JSON, Tool
from aw_bridge_plugins.domains.common.tools import array, boolean, by_name, integer, number, record, string, tool

_REF = string("The element's ref in the snapshot, such as e7, or a selector.")
_TARGET = {"target": _REF}
_ELEMENT = {"element": string("The element, in words.")}
_FILE = {"filename": string("Save the result in this file.")}
_PATHS = {"paths": array(string(), "Absolute paths.")}


def _choice(*values: str) -> JSON:
    return string(enum=list(values))


def _or_null(*values: str) -> JSON:
    return {"anyOf": [_choice(*values), {"type": "null"}]}


_FIELD = {"name": string(), "type": _choice("textbox", "checkbox", "radio", "combobox", "slider"), "value": string()}
TOOLS = by_name(
    tool("browser_navigate", "Go to a URL.", {"url": string()}),
    tool("browser_navigate_back", "Go back one page.", {}),
    tool(
        "browser_snapshot",
        "Return the page's accessibility tree, with the refs that actions take.",
        {},
        _TARGET | _FILE | {"depth": number("How many levels to show."), "boxes": boolean("Add each element's box.")},
        reads=True,
    ),
    tool(
        "browser_find",
        "Search the snapshot, and show each match in its surroundings.",
        {},
        {"text": string("Case is ignored."), "regex": string("In place of text."), "maxResults": number()} | _FILE,
        reads=True,
    ),
    tool(
        "browser_click",
        "Click an element.",
        _TARGET,
        _ELEMENT
        | {"doubleClick": boolean(), "button": _choice("left", "right", "middle")}
        | {"modifiers": array(_choice("Alt", "Control", "ControlOrMeta", "Meta", "Shift"))},
    ),
    tool(
        "browser_type",
        "Type text into a field.",
        _TARGET | {"text": string()},
        _ELEMENT | {"submit": boolean("Press Enter afterwards."), "slowly": boolean("One key at a time.")},
    ),
    tool("browser_fill_form", "Fill several fields.", {"fields": array(record(_TARGET | _FIELD, _ELEMENT))}),
    tool("browser_select_option", "Choose from a list.", _TARGET | {"values": array(string())}, _ELEMENT),
    tool("browser_press_key", "Press a key.", {"key": string("Such as Enter, ArrowDown or a.")}),
    tool("browser_hover", "Move the pointer over an element.", _TARGET, _ELEMENT),
    tool(
        "browser_drag",
        "Drag one element to another.",
        {"startTarget": _REF, "endTarget": _REF},
        {"startElement": string(), "endElement": string()},
    ),
    tool(
        "browser_drop", "Drop files or data on an element.", _TARGET, _ELEMENT | _PATHS | {"data": {"type": "object"}}
    ),
    tool("browser_file_upload", "Answer an open file chooser. Without paths, cancel it.", {}, _PATHS),
    tool("browser_handle_dialog", "Accept or dismiss an open dialog.", {"accept": boolean()}, {"promptText": string()}),
    tool(
        "browser_wait_for",
        "Wait for some seconds, or for a text to come or go.",
        {},
        {"time": number(), "text": string(), "textGone": string()},
        reads=True,
    ),
    tool(
        "browser_tabs",
        "List tabs, or open, close or select one.",
        {"action": _choice("list", "new", "close", "select")},
        {"index": number(), "url": string(), "isolatedContext": string()},
    ),
    tool(
        "browser_evaluate",
        "Evaluate JavaScript on the page or on an element.",
        {"function": string("Such as () => document.title")},
        _TARGET | _ELEMENT | _FILE,
    ),
    tool("browser_run_code_unsafe", "Run a function that takes Playwright's page.", {}, {"code": string()} | _FILE),
    tool(
        "browser_take_screenshot",
        "Save a picture of the page. To act on the page, use browser_snapshot.",
        {"scale": _choice("css", "device") | {"default": "css"}},
        _TARGET | _ELEMENT | _FILE | {"type": _choice("png", "jpeg", "webp"), "fullPage": boolean()},
        reads=True,
    ),
    tool(
        "browser_console_messages",
        "Return the console's messages.",
        {"level": _choice("error", "warning", "info", "debug") | {"default": "info"}},
        {"all": boolean("Also from earlier pages.")} | _FILE,
        reads=True,
    ),
    tool(
        "browser_network_requests",
        "List the page's requests.",
        {"static": boolean("Include images, fonts and scripts.", default=False)},
        {"filter": string("A regular expression for the URL."), "all": boolean("Also from earlier pages.")} | _FILE,
        reads=True,
    ),
    tool(
        "browser_network_request",
        "Show one request, by its number in the list.",
        {"index": integer(minimum=1)},
        {"part": _choice("request-headers", "request-body", "response-headers", "response-body")} | _FILE,
        reads=True,
    ),
    tool("browser_resize", "Resize the window.", {"width": number(), "height": number()}),
    tool(
        "browser_emulate_media",
        "Set the media features that the page sees. Null resets one.",
        {},
        {
            "colorScheme": _or_null("light", "dark"),
            "reducedMotion": _or_null("reduce", "no-preference"),
            "forcedColors": _or_null("active", "none"),
            "contrast": _or_null("more", "no-preference"),
            "media": _or_null("screen", "print"),
        },
    ),
    tool("browser_close", "Close the page.", {}),
)
_OLD_NAMES = {"ref": "target", "startRef": "startTarget", "endRef": "endTarget"}


def with_new_names(arguments: JSON) -> JSON:
    """Rename `ref` arguments to `target`.

    Earlier versions of Playwright MCP, and agents written for them, use `ref`.
    """
    renamed = {
        key if _OLD_NAMES.get(key) in arguments else _OLD_NAMES.get(key, key): value for key, value in arguments.items()
    }
    if isinstance(fields := renamed.get("fields"), list):
        renamed["fields"] = [with_new_names(field) if isinstance(field, dict) else field for field in fields]
    return renamed


def uses_new_names(tool: Tool) -> bool:
    """Whether a tool's schema uses the new argument names, such as `target`."""
    listed = json.dumps(tool.input_schema)
    return any(f'"{name}":' in listed for name in _OLD_NAMES.values())


def targets(arguments: JSON) -> list[str]:
    """Return the refs and the selectors of all the elements that a call acts on."""
    named = [arguments.get(key) for key in _OLD_NAMES.values()]
    named += [field["target"] for field in arguments.get("fields", ())]
    return [target for target in named if isinstance(target, str)]
