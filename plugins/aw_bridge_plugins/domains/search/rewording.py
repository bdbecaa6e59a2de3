"""The request that has the model reword some pages' facts, and the parsing of its reply."""

import re
from collections.abc import Sequence

from aw_bridge.plugin import JSON, Needs, Primer, UnusableReplyError
from aw_bridge_plugins.domains.common.replies import closed, json_object
from aw_bridge_plugins.domains.search.views import Shown

_RULES = (
    "Keep every name and number as it is written. Add no other name, number or claim. "
    "Whatever else the result holds is added for you."
)
_HITS = (
    f"The search finds these pages. Write just their hits, numbered as here, each with a snippet of its facts. {_RULES}"
)
_PAGE = f"The page holds these facts. Write its text, in plain prose. {_RULES}"
_PAGES = f'The pages hold these facts. Write the text of each in plain prose, after the line "[n] URL". {_RULES}'
_ROLE = "Reword each numbered line. Keep every name and number, and add none."
_TURNS = [
    ("[1] Tarn Tower was built in 1871.", "[1] Tarn Tower was completed in 1871."),
    (
        "[1] The Osk Ferry carries 340 passengers. The Osk Ferry is run by Norvik Lines.\n"
        "[2] Holm Hall is made of oak.",
        "[1] The Osk Ferry has room for 340 passengers and is run by Norvik Lines.\n[2] Holm Hall is built of oak.",
    ),
    ("[1] The owner of Brell Mill is Ansa Kord.", "[1] Ansa Kord is the owner of Brell Mill."),
]
_NUMBERED = re.compile(r"(?m)^[ \t*]*\[(\d{1,4})\][ \t*]*")
_SNIPPET = re.compile(r"(?s)Snippet\W{0,2}:\W{0,2}(?<=[\s*:])(.*?)(?:\n\W*Date\W{0,2}:|\n\s*\n|\Z)")
_FRAME = re.compile(r"(?m)^(?:#+ |Published \d|URL: |\[Next page\]|---).*$")


def needs(wanted: Sequence[Shown], *, is_search: bool) -> Needs:
    """Return the prompt material that asks the model to reword the facts of the `wanted` pages."""
    facts = [f"[{n}] {page.url}\nTitle: {page.title}\nFacts: {text}" for n, (page, _, text) in enumerate(wanted, 1)]
    task = _HITS if is_search else _PAGE if len(wanted) == 1 else _PAGES
    question = "\n".join(f"[{n}] {shown.text}" for n, shown in enumerate(wanted, 1))
    return Needs(screen="\n\n".join([task, *facts]), primer=Primer(_ROLE, _TURNS, question, len(question) + 64))


def schema(wanted: Sequence[Shown]) -> JSON:
    """Return the schema of a reply that has one text for each page, by its number."""
    texts = [{"type": "string", "maxLength": 2 * len(shown.text) + 100} for shown in wanted]
    return closed(**{str(n): text for n, text in enumerate(texts, 1)})


def texts_in(reply: str, wanted: Sequence[Shown]) -> list[str]:
    """Return one text for each wanted page.

    The reply may be hits, pages, numbered lines, or JSON that fits `schema`.
    """
    first, *pieces = _NUMBERED.split(reply)
    blocks = list(zip(pieces[::2], pieces[1::2], strict=True))
    by_number = json_object(reply) or dict(reversed(blocks)) or {"1": first}
    texts = []
    for n, shown in enumerate(wanted, 1):
        by_url = (block for _, block in blocks if block.split()[:1] == [shown.page.url])
        if not isinstance(block := next(by_url, None) or by_number.get(str(n)), str):
            raise UnusableReplyError(f"it has nothing for [{n}]")
        snippet = _SNIPPET.search(block)
        text = snippet[1] if snippet else _FRAME.sub("", block.strip().removeprefix(shown.page.url))
        texts.append(re.sub(r"\n{3,}", "\n\n", text).strip())
    return texts
