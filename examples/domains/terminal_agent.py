"""Finds out why the nightly backup fails, points it at a folder that exists, and runs it."""

import difflib
import re

from tools import Tools, run


async def agent(call: Tools) -> str:
    await call("bash", command="tail -n 1 logs/backup.log")
    settings = await call("bash", command="cat backup.conf")
    if not (target := re.search(r"^TARGET=/var/(\w+)", settings, re.MULTILINE)):
        return "backup.conf names no folder in /var."
    folders = re.findall(r"\w+", await call("bash", command="ls /var"))
    if not (meant := difflib.get_close_matches(target[1], folders, 1)):
        return f"No folder in /var is named like {target[1]}."
    await call("bash", command=f"sed -i s/{target[1]}/{meant[0]}/ backup.conf")
    await call("bash", command="cat backup.conf")
    return await call("bash", command="bash backup.sh")


run(agent)
