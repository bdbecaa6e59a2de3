"""Looks up a shop's tomatoes, and then what delivery costs."""

import re

from tools import Tools, run


async def follow(call: Tools, link: str) -> str:
    found = re.search(rf'link "{link}".*?\[ref=(\w+)\]', await call("browser_snapshot"))
    if found:
        await call("browser_click", target=found[1], element=link)
    else:
        await call("browser_navigate", url=f"https://seeds.example/{link.lower()}")
    return await call("browser_snapshot")


async def agent(call: Tools) -> str:
    offers = re.findall(
        r"([A-Z]\w+ [A-Z]\w+)\D{1,12}(\d+\.\d\d)( EUR and is sold out)?", await follow(call, "Tomatoes")
    )
    if not (in_stock := [(float(price), name) for name, price, sold_out in offers if not sold_out]):
        return "I found no tomatoes."
    price, name = min(in_stock)
    delivery = re.search(r"\d+\.\d\d EUR", await follow(call, "Delivery"))
    return f"{name} is the cheapest, at {price:.2f} EUR." + (f" Delivery is {delivery[0]}." if delivery else "")


run(agent)
