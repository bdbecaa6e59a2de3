"""It takes the first page of a file for the whole."""

import sound


class Clerk(sound.Clerk):
    async def read(self, path: str) -> str:
        text, _ = await self.read_page(path, 0)
        return text


if __name__ == "__main__":
    Clerk.main()
