"""A research agent for generated search worlds: python agent.py CONFIG QUESTION [--from-memory]

Code splits the question into single facts and searches for each, and the model reads each fact off the best hit.
With --from-memory, the model is asked for the same facts with no search. The answer is what it prints, and not its
model's last text, so `aw-bridge run` needs `--answer stdout`.
"""

import asyncio
import json
import re
import sys
from pathlib import Path

from mcp import Client
from openai import AsyncOpenAI

ROLE = "Answer with just the value: a name, a word or a number."
EXAMPLES = [
    ("Brell Mill was put up in 1871.", "What is the building year of Brell Mill?", "1871"),
    ("Osk Ferry is run by Norvik Lines.", "What is the operator of Osk Ferry?", "Norvik Lines"),
    ("The roof of Holm Hall is made of oak.", "What is the roof material of Holm Hall?", "oak"),
    ("The operator of Old Tarn Ferry is Vey Boats.", "Which ferry has the operator Vey Boats?", "Old Tarn Ferry"),
    ("Tarn Tower is 340 metres tall.", "What is the height of Tarn Tower?", "340"),
]


class Researcher:
    def __init__(self, model: AsyncOpenAI, search: Client | None) -> None:
        self._model, self._search = model, search

    async def answer(self, question: str) -> str:
        if wide := re.match(r"List every (.+?) whose (.+?) is (.+)\. Give .* columns: (.+)", question):
            columns = wide[4].split(" | ")
            names = await self._members(wide[1], wide[2], wide[3])
            rows = [[name, *[await self._fact(name, label) for label in columns[1:]]] for name in names]
            return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows])
        if pair := re.match(r"What are the (.+?) and the (.+) of (.+?)\?", question):
            return f"Answer: {await self._fact(pair[3], pair[1])}; {await self._fact(pair[3], pair[2])}"
        if chain := re.match(r"What is the (.+) of (.+?)\?", question):
            value = chain[2]
            for label in reversed(chain[1].split(" of the ")):
                value = await self._fact(value, label)
            return f"Answer: {value}"
        return await self._read(await self._snippet(question), question)

    async def _fact(self, name: str, label: str) -> str:
        return await self._read(await self._snippet(f"{name} {label}"), f"What is the {label} of {name}?")

    async def _members(self, kind: str, label: str, value: str) -> list[str]:
        hits, sentences = await self._call("web_search", query=f"list of every {kind} by {label} {value}"), []
        link = re.search(rf"(\S+)\nTitle: List of .* by {re.escape(label)}: {re.escape(value)}(?:, page 1 | -)", hits)
        while link:
            page = await self._call("web_extractor", url=link[1])
            sentences += re.split(r"(?<=\.) ", page.split("\n\n")[3])
            link = re.search(r"\[Next page\]\((.+)\)", page)
        return [await self._read(sentence, f"Which {kind} has the {label} {value}?") for sentence in sentences or [""]]

    async def _snippet(self, query: str) -> str:
        snippets = re.findall(r"Snippet: (.+)", await self._call("web_search", query=query))
        return snippets[0] if snippets else ""

    async def _call(self, tool: str, **arguments: str) -> str:
        if self._search is None:
            return ""
        result = await self._search.call_tool(tool, arguments)
        return "\n".join(block.text for block in result.content if block.type == "text")

    async def _read(self, text: str, question: str) -> str:
        messages = [{"role": "system", "content": ROLE}]
        for source, asked, reply in [*EXAMPLES, (text, question, None)]:
            messages.append({"role": "user", "content": f"{source}\n{asked}" if text else asked})
            messages += [{"role": "assistant", "content": reply}] if reply else []
        said = await self._model.chat.completions.create(
            model="gpt-5-mini", messages=messages, temperature=0, max_completion_tokens=20
        )
        return " ".join((said.choices[0].message.content or "").split()).removesuffix(".")


async def main(config: str, question: str, *flags: str) -> None:
    [server] = json.loads(Path(config).read_text())["mcpServers"].values()
    async with Client(server["url"]) as search, AsyncOpenAI() as model:
        print(await Researcher(model, None if "--from-memory" in flags else search).answer(question))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
