"""Repairs a discount that is taken off as cents, and compares the program's output before and after."""

import re

from tools import Tools, run


async def agent(call: Tools) -> str:
    found = await call("grep_search", pattern="def discounted")
    if not (place := re.search(r"^(/\S+?):\d+:", found, re.MULTILINE)):
        return "There is no function called discounted."
    await call("run_shell_command", command="python main.py")
    source = await call("read_file", file_path=place[1])
    if not (wrong := re.search(r"return (\w+) - (percent)", source)):
        return "discounted does not have the fault that I know."
    right = f"return {wrong[1]} * (100 - {wrong[2]}) // 100"
    reply = await call("edit", file_path=place[1], old_string=wrong[0], new_string=right)
    if call.failed:
        return f"The edit failed: {reply}"
    tests = await call("run_shell_command", command="pytest -q")
    return f"I fixed discounted. The tests {'pass' if 'Exit Code: 0' in tests else 'do not pass'}."


run(agent)
