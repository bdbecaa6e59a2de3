"""Commands that we print for the user to paste. They often end up in a CI log."""

import os
import shlex
from collections.abc import Sequence
from itertools import pairwise

from aw_bridge.util.secrets.masker import Masker


def masked_command(words: Sequence[str]) -> str:
    """Join words for a shell, without the keys that the user typed or that their shell expanded."""
    masker = Masker()
    masker.add_variables(os.environ.items())
    for before, word in pairwise(words):
        if before == "--header" or word.startswith("--header="):
            name, _, value = word.removeprefix("--header=").partition(":")
            masker.add_headers([(name, value)])
    return shlex.join(
        masker.mask_likely(word, before if before.startswith("--") and not word.startswith("-") else "")
        for before, word in pairwise(["", *words])
    )
