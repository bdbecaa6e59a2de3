"""Reads the code for a parcel locker from the phone's messages."""

import re

from tools import Tools, run


async def agent(call: Tools) -> str:
    screen = await call("get_screen")
    for label in ("Messages", "Parcel"):
        if element := re.search(rf'^\[ *(\d+)\].*text="[^"]*{label}', screen, re.MULTILINE):
            screen = await call("execute_action", action_type="click", index=int(element[1]))
        if code := re.search(r"code is (\d+)", screen):
            await call("execute_action", action_type="navigate_home")
            await call("execute_action", action_type="answer", text=code[1])
            return f"The code is {code[1]}."
    return "I found no code."


run(agent)
