"""How many tokens, and how much money, a run may spend on all its models together."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.world_model.window import DEFAULT_CHARS_PER_TOKEN
from aw_bridge.models import litellm
from aw_bridge.models.chat import cache_counts
from aw_bridge.models.model import Reply, Request
from aw_bridge.util.errors import BridgeError, BudgetError, InputError
from aw_bridge.util.values import as_mapping, to_json
from aw_bridge.wiring.options import kind_of

Prices: TypeAlias = Mapping[str, tuple[float, ...]]
"""The cost of a million tokens, by model: input, output, and optionally cache reads and cache writes."""
_NOTE = "Each start of the command has the whole budget."
_PRICE_FORMAT = "MODEL=IN,OUT, each for a million tokens, such as gpt-4o=2.5,10"


class Allowance(NamedTuple):
    """A run's limits on tokens and cost, with the prices that the user gave. None means no limit."""

    tokens: int | None
    cost: float | None
    prices: Prices

    def check(self) -> None:
        """Raise InputError if the prices are malformed, or are given without a cost limit."""
        if self.prices and self.cost is None:
            raise InputError("--price goes with --cost-budget.")
        check_prices(self.prices)


class TokenCounts(NamedTuple):
    """The tokens of model calls. `read` and `written` are the input that was read from a cache, or put in."""

    input: int
    output: int
    read: int = 0
    written: int = 0

    def cost(self, price: Sequence[float]) -> float:
        counts = max(self.input - self.read - self.written, 0), self.output, self.read, self.written
        rates = *price, price[0], price[0]  # without prices of its own, the cache costs as much as input
        return sum(count * rate for count, rate in zip(counts, rates, strict=False)) / 1e6


def token_counts(call: ModelCall) -> TokenCounts | None:
    """Return the tokens of one of the agent's model calls, or None if its provider did not count them."""
    if not call.prompt_tokens:
        return None
    response = as_mapping(call.response)
    cached = cache_counts(as_mapping(response.get("usage") or response.get("usageMetadata")))
    return TokenCounts(call.prompt_tokens, call.completion_tokens or 0, *cached)


def price_of(model: str, prices: Prices) -> tuple[float, ...] | None:
    """Look up a model's price. One that runs on this machine is free."""
    bare = model.removeprefix(litellm.PREFIX)
    for name in (model, bare, bare.partition("/")[2] if bare != model else bare):
        if name in prices:
            return prices[name]
    return (0, 0) if kind_of(model) == "local" else None


def check_prices(prices: Prices) -> None:
    for name, price in prices.items():
        is_list = isinstance(price, tuple | list) and 2 <= len(price) <= 4
        if not (is_list and all(isinstance(part, int | float) and 0 <= part < math.inf for part in price)):
            raise InputError(f"The price of {name} is two to four numbers of 0 or more, not {price!r}.")


def read_prices(texts: Iterable[str]) -> Prices:
    """Parse the values of `--price`."""
    prices = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        try:
            price_in, price_out, *cached = (float(number.strip().removeprefix("$")) for number in numbers.split(","))
        except ValueError:
            name = ""
        if not name.strip():
            raise InputError(f"{text!r} is not a price. Write {_PRICE_FORMAT}.")
        prices[name.strip()] = price_in, price_out, *cached
    return prices


class Budget:
    """Adds up what a run spends, and calls `stop` with an error once a limit is passed."""

    def __init__(self, allowance: Allowance, stop: Callable[[BridgeError], object]) -> None:
        self._allowance, self._stop = allowance, stop
        self._prices = dict(allowance.prices)
        self._tokens, self._cost = 0, 0.0
        if allowance.cost is not None:
            self._prices = litellm.listed_prices() | self._prices

    def expect(self, *models: str) -> None:
        """Raise InputError if one of these models needs a price and has none, before anything is spent."""
        for model in models if self._allowance.cost is not None else ():
            self._price(model)

    def note_reply(self, model: str, request: Request, reply: Reply | None) -> None:
        """Count a request to one of the simulator's models, such as the world model or the judge."""
        if reply and reply.prompt_tokens:
            self._spend(
                model, reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens, reply.cache_write_tokens
            )
        elif reply:
            self._spend_estimate(model, request.messages, [reply.reasoning, reply.text])

    def note_call(self, model: str, call: ModelCall) -> None:
        """Count a call that the agent made to its own model."""
        if counts := token_counts(call):
            self._spend(model, *counts)
        elif call.status == 200:
            self._spend_estimate(model, call.request, call.response)

    def _spend_estimate(self, model: str, request: object, response: object) -> None:
        """Estimate the tokens from the length of the text, since many servers report none for a stream."""
        if self._allowance.tokens or self._allowance.cost:
            self._spend(model, *(int(len(to_json(part)) / DEFAULT_CHARS_PER_TOKEN) for part in (request, response)))

    def _spend(self, model: str, prompt_tokens: int, completion_tokens: int, read: int = 0, written: int = 0) -> None:
        """Add to the totals."""
        tokens, cost, _ = self._allowance
        self._tokens += prompt_tokens + completion_tokens
        if tokens is not None and self._tokens > tokens:
            self._stop(BudgetError(f"The budget of {tokens:,} tokens is used up: {self._tokens:,} were spent. {_NOTE}"))
        if cost is None:
            return
        try:
            price = self._price(model)
        except InputError as error:
            self._stop(error)
        else:
            self._cost += TokenCounts(prompt_tokens, completion_tokens, read, written).cost(price)
        if self._cost > cost:
            self._stop(BudgetError(f"The cost budget of {cost:g} is used up: {self._cost:.4g} was spent. {_NOTE}"))

    def _price(self, model: str) -> tuple[float, ...]:
        if price := price_of(model, self._prices):
            return price
        raise InputError(f"--cost-budget needs the price of {model}. Give --price {_PRICE_FORMAT}, or {model}=0,0.")
