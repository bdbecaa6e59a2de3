"""Removes secrets from what is stored of an episode, and from what its models are sent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall, without_tokens
from aw_bridge.engine.log.steps import Step
from aw_bridge.models.messages import searchable
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON

_Record = TypeVar("_Record", bound=BaseModel)
_NOT_TEXT = ("type", "mimeType", "data", "blob")
"""The fields of a block that are never masked. Base64 can look like a key, and masking it would break an image."""


def masked_record(record: _Record, masker: Masker) -> _Record:
    """Mask the known secrets in a simulated step, a verdict or a reply."""
    if not (masker.secrets or masker.ordinary_secrets) or not masker.may_be_in([record.model_dump_json()]):
        return record
    return record.model_validate(masker.mask_known(record.model_dump()))


def masked_real_step(step: Step, masker: Masker) -> Step:
    """Mask the likely secrets in a real server's step, and drop the fields that are derived again when it is read."""
    changed: JSON = {
        "arguments": masker.mask_likely(step.arguments),
        "true_arguments": masker.mask_likely(step.true_arguments),
        "result": _masked_result(step.result, masker),
        "true_result": step.true_result and _masked_result(step.true_result, masker),
        "strikes": [strike.model_copy(update={"note": masker.mask_likely(strike.note)}) for strike in step.strikes],
    }
    return step.model_copy(update=changed | {"turn": None, "changes": [], "memory": {}})


def masked_call(call: ModelCall, mask: Callable[[Any], Any]) -> ModelCall:
    """Apply `mask` to a model call. Token ids can't be masked, so a call whose text held a secret loses them."""
    fields = call.model_dump(exclude={"tokens"})
    masked = {name: mask(value) for name, value in fields.items()}
    if all(masked[name] == fields[name] for name in ("request", "response")):
        return ModelCall(**masked, tokens=call.tokens)
    if isinstance(masked["response"], dict):
        masked["response"] = without_tokens(masked["response"])
    return ModelCall(**masked)


def masked_side_call(call: SideCall, mask: Callable[[Any], Any], masker: Masker) -> SideCall:
    """Apply `mask` to a request. Its response loses only known secrets, since base64 vectors can look like keys."""
    return masked_record(call.model_copy(update={"request": mask(call.request)}), masker)


class MaskedModel(Model):
    """Wraps a model so that it is never sent a known secret."""

    def __init__(self, model: Model, masker: Masker) -> None:
        self.name, self.address = model.name, model.address
        self._model, self._masker = model, masker

    async def complete(self, request: Request) -> Reply:
        if self._masker.may_be_in(searchable(request.messages)):
            messages = [
                message | {"content": self._masker.mask_known(message["content"])} for message in request.messages
            ]
            request = replace(request, messages=messages)
        return await self._model.complete(request)

    async def context_length(self) -> int | None:
        return await self._model.context_length()


def _masked_result(result: JSON, masker: Masker) -> JSON:
    blocks = [_masked_block(block, masker) for block in result["content"]]
    return {key: blocks if key == "content" else masker.mask_likely(item) for key, item in result.items()}


def _masked_block(block: JSON, masker: Masker) -> JSON:
    masked = {key: item if key in (*_NOT_TEXT, "resource") else masker.mask_likely(item) for key, item in block.items()}
    if "resource" in block:
        resource = block["resource"]
        masked["resource"] = (
            _masked_block(resource, masker) if isinstance(resource, dict) else masker.mask_likely(resource)
        )
    return masked
