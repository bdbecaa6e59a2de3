"""The JavaScript that Playwright MCP says that it ran. It is only ever text."""

import json

from aw_bridge.plugin import JSON
from aw_bridge_plugins.domains.web.page import BrowserPage


def ran(tool: str, given: JSON, page: BrowserPage) -> str | None:
    """The fenced code, for the tools whose code follows from the call and the page."""
    lines = _lines(tool.removeprefix("browser_"), given, page)
    return "\n".join(["```js", *lines, "```"]) if lines else None


def _lines(tool: str, given: JSON, page: BrowserPage) -> list[str]:
    def on(target: str, *methods: str) -> list[str]:
        return [f"await {_locator(target, page)}.{method};" for method in methods]

    match tool:
        case "navigate":
            return [f"await page.goto({quoted(given['url'])});"]
        case "navigate_back":
            return ["await page.goBack();"]
        case "click":
            options = [f"  {key}: {_value(given[key])}" for key in ("button", "modifiers") if key in given]
            inside = "{\n" + ",\n".join(options) + "\n}" if options else ""
            return on(given["target"], f"{'dblclick' if given.get('doubleClick') else 'click'}({inside})")
        case "type":
            typing = f"{'pressSequentially' if given.get('slowly') else 'fill'}({quoted(given['text'])})"
            return on(given["target"], typing, *["press('Enter')"] * bool(given.get("submit")))
        case "fill_form":
            return [line for field in given["fields"] for line in on(field["target"], _filling(field))]
        case "select_option":
            values = given["values"]
            return on(given["target"], f"selectOption({_value(values[0] if len(values) == 1 else values)})")
        case "hover":
            return on(given["target"], "hover()")
        case "drag":
            return on(given["startTarget"], f"dragTo({_locator(given['endTarget'], page)})")
        case "press_key":
            return [f"// Press {quoted(given['key'])[1:-1]}", f"await page.keyboard.press({quoted(given['key'])});"]
        case "resize":
            return [f"await page.setViewportSize({{ width: {given['width']}, height: {given['height']} }});"]
        case "evaluate" if "target" not in given:
            return [f"await page.evaluate({quoted(given['function'])});"]
        case "close":
            return ["await browser.close();"]
    return []


def _filling(field: JSON) -> str:
    if field["type"] in ("checkbox", "radio"):
        return "check()" if field["value"] == "true" else "uncheck()"
    return f"{'selectOption' if field['type'] == 'combobox' else 'fill'}({quoted(field['value'])})"


def _locator(target: str, page: BrowserPage) -> str:
    if (node := page.nodes.get(target)) is None:
        return f"page.locator({quoted(target)})"
    if node.name:
        return f"page.getByRole({quoted(node.role)}, {{ name: {quoted(node.name)} }})"
    return f"page.getByText({quoted(node.text)})" if node.text else f"page.getByRole({quoted(node.role)})"


def _value(value: str | list[str]) -> str:
    return quoted(value) if isinstance(value, str) else f"[{', '.join(map(quoted, value))}]"


def quoted(text: str) -> str:
    return "'" + json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
