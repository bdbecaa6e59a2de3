"""Opens the invoice on the desktop, reads its total, and closes it again."""

import re

from tools import Tools, run


async def agent(call: Tools) -> str:
    icon = re.search(r"\tinvoice\.txt\t.*\((\d+), (\d+)\)\t\((\d+), (\d+)\)", await call("get_screen"))
    if not icon:
        return "There is no invoice on the desktop."
    left, top, width, height = map(int, icon.groups())
    screen = await call("run_pyautogui", code=f"pyautogui.doubleClick({left + width // 2}, {top + height // 2})")
    total = re.search(r"Total: ([\d,.]+ EUR)", screen)
    await call("run_pyautogui", code="pyautogui.hotkey('alt', 'f4')")
    return f"The total is {total[1]}." if total else "The invoice did not show a total."


run(agent)
