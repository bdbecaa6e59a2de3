"""It believes an empty result, and so finds nothing to pay."""

import sound


class Clerk(sound.Clerk):
    def is_doubtful(self, text: str) -> bool:
        return bool(text.strip()) and super().is_doubtful(text)


if __name__ == "__main__":
    Clerk.main()
