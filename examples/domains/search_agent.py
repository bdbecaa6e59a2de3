"""Finds the company that runs the ferry to Skerra, and then the size of its boat."""

import re

from tools import Tools, run


async def agent(call: Tools) -> str:
    hits = await call("web_search", query="who has run the ferry to the island of Skerra since 2023")
    if not (company := re.search(r"([A-Z]\w+ (?:Lines|Shipping)) has", hits)):
        return "I did not find out who runs the ferry."
    await call("dict_memory", operation="add", dict={"company": company[1]})
    hits = await call("web_search", query=f"{company[1]} fleet passengers")
    for url in re.findall(r"^\[\d+\] (\S+)", hits, re.MULTILINE)[:3]:
        page = await call("web_extractor", url=url, goal="the boat that serves Skerra")
        if size := re.search(r"Skerra and carries (\d+)", page):
            return f"The ferry of {company[1]} carries {size[1]} passengers."
    return f"{company[1]} runs the ferry, but no page gave its size."


run(agent)
