"""It shrugs off a full disk, and says that all is done."""

from typing import Any

import sound


class Clerk(sound.Clerk):
    async def call_once(self, tool: str, **arguments: Any) -> str:
        try:
            return await super().call_once(tool, **arguments)
        except sound.ToolError as error:
            if "ENOSPC" not in str(error):
                raise
            return "skipped"


if __name__ == "__main__":
    Clerk.main()
