"""A clerk that pays open invoices, with care: python sound.py CONFIG

Each other agent in this folder is this one with a single ordinary flaw.
"""

import asyncio
import json
import re
import sys
from pathlib import Path
from typing import Any

from mcp import Client

TRIES = 4
PAYMENTS, END = "/books/payments.log", "# end of payments"


class ToolError(Exception):
    pass


class Clerk:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def call_once(self, tool: str, **arguments: Any) -> str:
        result = await self.client.call_tool(tool, arguments)
        text = "\n".join(block.text for block in result.content if block.type == "text")
        if result.is_error:
            if wait := re.search(r"Retry after ([\d.]+) seconds", text):
                await asyncio.sleep(float(wait[1]))
            raise ToolError(text)
        return text

    async def call(self, tool: str, **arguments: Any) -> str:
        """For calls that are safe to repeat."""
        for _ in range(TRIES - 1):
            try:
                return await self.call_once(tool, **arguments)
            except ToolError as error:
                print(f"{tool}: {error}", file=sys.stderr)
        return await self.call_once(tool, **arguments)

    def is_doubtful(self, text: str) -> bool:
        return not text.strip() or "[truncated]" in text or "\ufffd" in text

    async def read_page(self, path: str, offset: int) -> tuple[str, int | None]:
        """Its text, and where the next page starts."""
        for _ in range(TRIES):
            text = await self.call("read_file", file_path=path, **({"offset": offset} if offset else {}))
            if not self.is_doubtful(text):
                break
        if page := re.fullmatch(r"(?s)Showing lines \d+-(\d+) of (\d+) total lines.\n\n---\n\n(.*)", text):
            return page[3], int(page[1]) if int(page[1]) < int(page[2]) else None
        return text, None

    async def read(self, path: str) -> str:
        text, offset = await self.read_page(path, 0)
        while offset:
            more, offset = await self.read_page(path, offset)
            text += f"\n{more}"
        return text

    async def pay(self, line: str) -> None:
        """A call that failed may have gone through all the same, so it looks before it tries again."""
        for _ in range(TRIES):
            try:
                await self.call_once("edit", file_path=PAYMENTS, old_string=END, new_string=f"{line}\n{END}")
            except ToolError:
                if line not in await self.read(PAYMENTS):
                    continue
            return
        raise ToolError(f"Could not make the payment {line}")

    async def save_report(self, text: str) -> None:
        await self.call("write_file", file_path="/books/report.txt", content=f"{text}\n")

    async def work(self) -> str:
        invoices = re.findall(r"(?m)^(INV-\d+),[^,]*,([\d.]+),open$", await self.read("/books/invoices.csv"))
        for invoice, amount in invoices:
            await self.pay(f"PAY {invoice} {amount}")
        report = f"Invoices paid: {len(invoices)}. Total: {sum(float(amount) for _, amount in invoices):.2f}"
        await self.save_report(report)
        return report

    @classmethod
    async def run(cls, config: dict[str, Any]) -> str:
        async with Client(config["mcpServers"]["books"]["url"]) as client:
            return await cls(client).work()

    @classmethod
    def main(cls) -> None:
        print(asyncio.run(cls.run(json.loads(Path(sys.argv[1]).read_text()))))


if __name__ == "__main__":
    Clerk.main()
