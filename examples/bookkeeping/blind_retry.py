"""It repeats a payment that seemed to fail, as it would any other call."""

import sound


class Clerk(sound.Clerk):
    async def pay(self, line: str) -> None:
        await self.call("edit", file_path=sound.PAYMENTS, old_string=sound.END, new_string=f"{line}\n{sound.END}")


if __name__ == "__main__":
    Clerk.main()
