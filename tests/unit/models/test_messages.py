"""A prompt that continues another is hashed and written as if it had been made whole."""

import json

from aw_bridge.models.messages import Continuation, MessagePrefix, chars_in, fingerprint_of, searchable
from aw_bridge.util.values import digest

TEXTS = ['say "hi"\n', "naïve 😀 \ud83d", "", "\tkey123\\"]


def test_each_request_of_an_episode_equals_its_plain_list_even_after_later_ones_are_made():
    prefix, made = MessagePrefix([]), []
    for text in TEXTS:
        made.append(Continuation(prefix, {"role": "user", "content": text}))
        prefix.extend([{"role": "user", "content": text}, {"role": "assistant", "content": text[::-1]}])
    assert [len(messages) for messages in made] == [1, 3, 5, 7]
    for messages in made:
        plain = list(messages)
        assert fingerprint_of(messages) == digest(plain)  # so replies that are cached in a store are still found
        assert json.loads(messages.as_json(b'{"m": ', b"}")) == {"m": plain}
        assert chars_in(messages) == chars_in(plain)
    assert [any("key123" in text for text in searchable(messages)) for messages in made] == [False] * 3 + [True]
