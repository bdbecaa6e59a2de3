"""The JavaScript that Playwright MCP reports having run. It is only ever text, and is never run here."""

import json

from aw_bridge.plugin import JSON
from aw_bridge_plugins.domains.web.page import BrowserPage


def code_for(tool: str, args: JSON, page: BrowserPage) -> str | None:
    """Return the fenced code for a call, or None if the code does not follow from the call and the page."""
    lines = _lines(tool.removeprefix("browser_"), args, page)
    return "\n".join(["```js", *lines, "```"]) if lines else None


def _lines(tool: str, args: JSON, page: BrowserPage) -> list[str]:
    def on(target: str, *methods: str) -> list[str]:
        return [f"await {_locator(target, page)}.{method};" for method in methods]

    match tool:
        case "navigate":
            return [f"await page.goto({quoted(args['url'])});"]
        case "navigate_back":
            return ["await page.goBack();"]
        case "click":
            options = [f"  {key}: {_value(args[key])}" for key in ("button", "modifiers") if key in args]
            inside = "{\n" + ",\n".join(options) + "\n}" if options else ""
            return on(args["target"], f"{'dblclick' if args.get('doubleClick') else 'click'}({inside})")
        case "type":
            typing = f"{'pressSequentially' if args.get('slowly') else 'fill'}({quoted(args['text'])})"
            submit = ["press('Enter')"] if args.get("submit") else []
            return on(args["target"], typing, *submit)
        case "fill_form":
            return [line for field in args["fields"] for line in on(field["target"], _fill_method(field))]
        case "select_option":
            values = args["values"]
            return on(args["target"], f"selectOption({_value(values[0] if len(values) == 1 else values)})")
        case "hover":
            return on(args["target"], "hover()")
        case "drag":
            return on(args["startTarget"], f"dragTo({_locator(args['endTarget'], page)})")
        case "press_key":
            return [f"// Press {quoted(args['key'])[1:-1]}", f"await page.keyboard.press({quoted(args['key'])});"]
        case "resize":
            return [f"await page.setViewportSize({{ width: {args['width']}, height: {args['height']} }});"]
        case "evaluate" if "target" not in args:
            return [f"await page.evaluate({quoted(args['function'])});"]
        case "close":
            return ["await browser.close();"]
    return []


def _fill_method(field: JSON) -> str:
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
    """Return a text as a JavaScript string literal."""
    return "'" + json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
