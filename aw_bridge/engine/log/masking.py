"""What is stored of an episode, and what its models are sent, without secrets."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from aw_bridge.engine.log.model_calls import ModelCall, without_tokens
from aw_bridge.engine.log.steps import Step
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON

_Record = TypeVar("_Record", bound=BaseModel)
_NOT_TEXT = ("type", "mimeType", "data", "blob")
"""Base64 can look like a key by chance, and masking that would break an image."""


def masked_record(record: _Record, masker: Masker) -> _Record:
    """A simulated step, a verdict or a reply without the known secrets."""
    if not (masker.secrets or masker.ordinary_secrets) or not masker.may_be_in(record.model_dump_json()):
        return record
    return record.model_validate(masker.known(record.model_dump()))


def masked_real_step(step: Step, masker: Masker) -> Step:
    """A real server's step without all that is likely to be secret, and without what is worked out from it again."""
    changed: JSON = {
        "arguments": masker.likely(step.arguments),
        "true_arguments": masker.likely(step.true_arguments),
        "result": _result(step.result, masker),
        "true_result": step.true_result and _result(step.true_result, masker),
        "strikes": [strike.model_copy(update={"note": masker.likely(strike.note)}) for strike in step.strikes],
    }
    return step.model_copy(update=changed | {"turn": None, "changes": [], "memory": {}})


def masked_call(call: ModelCall, mask: Callable[[Any], Any]) -> ModelCall:
    """Token ids can't be masked, so a call whose text held a secret loses them."""
    fields = call.model_dump(exclude={"tokens"})
    clear = {name: mask(value) for name, value in fields.items()}
    if all(clear[name] == fields[name] for name in ("request", "response")):
        return ModelCall(**clear, tokens=call.tokens)
    if isinstance(clear["response"], dict):
        clear["response"] = without_tokens(clear["response"])
    return ModelCall(**clear)


class MaskedModel(Model):
    """A model that is never sent a known secret."""

    def __init__(self, model: Model, masker: Masker) -> None:
        self.name, self.address = model.name, model.address
        self._model, self._masker = model, masker

    async def complete(self, request: Request) -> Reply:
        if self._masker.may_be_in(*(message["content"] for message in request.messages)):
            messages = [message | {"content": self._masker.known(message["content"])} for message in request.messages]
            request = replace(request, messages=messages)
        return await self._model.complete(request)

    async def context_length(self) -> int | None:
        return await self._model.context_length()


def _result(result: JSON, masker: Masker) -> JSON:
    blocks = [_block(block, masker) for block in result["content"]]
    return {key: blocks if key == "content" else masker.likely(item) for key, item in result.items()}


def _block(block: JSON, masker: Masker) -> JSON:
    masked = {key: item if key in (*_NOT_TEXT, "resource") else masker.likely(item) for key, item in block.items()}
    if "resource" in block:
        resource = block["resource"]
        masked["resource"] = _block(resource, masker) if isinstance(resource, dict) else masker.likely(resource)
    return masked
