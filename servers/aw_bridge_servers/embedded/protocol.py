"""The part of vLLM's Chat Completions API that the embedded model serves."""

import secrets
import time
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.embedded import tools as tool_text
from aw_bridge_servers.gateway.translation import with_parsed_arguments


class BadRequestError(Exception):
    """A request can't be served. The client gets a 400 with this message."""


class TextPart(BaseModel):
    """A text part of a message's content."""

    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    """A message of a chat request."""

    role: str
    content: str | list[TextPart] | None = None
    tool_calls: list[JSON] | None = None
    tool_call_id: str | None = None
    name: str | None = None

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(part.text for part in self.content or ())

    def as_given(self) -> JSON:
        """Return the message for a chat template that supports tools."""
        calls = with_parsed_arguments(self.tool_calls or ())
        more = {"tool_calls": calls, "tool_call_id": self.tool_call_id, "name": self.name}
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": self.text} | {name: value for name, value in more.items() if value}

    def as_text(self) -> JSON:
        """Return the message for a chat template without tools, with calls and results written as plain text."""
        if self.role == "tool":
            return {"role": "user", "content": tool_text.result_as_text(self.text)}
        return {"role": self.as_given()["role"], "content": self.text + tool_text.as_text(self.tool_calls or ())}


class NamedSchema(BaseModel):
    """The `json_schema` of a response format."""

    schema_: JSON = Field(alias="schema")


class ResponseFormat(BaseModel):
    """The format that a reply has to follow."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class ChatRequest(BaseModel):
    """The body of a request for a chat completion."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    temperature: float = Field(default=1, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)
    top_k: int = 0
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    stop: str | list[str] | None = None
    response_format: ResponseFormat | None = None
    continue_final_message: bool = False
    stream: bool = False
    n: int = 1
    logprobs: bool = False
    return_token_ids: bool = False
    tools: list[JSON] = []
    tool_choice: Literal["auto", "none", "required"] | JSON = "auto"

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.n != 1:
            raise ValueError("the embedded model does not support n")
        if self.must_call and not self.offered:
            raise ValueError("tool_choice asks for a tool that is not in tools")
        return self

    @property
    def offered(self) -> list[JSON]:
        """The tools that the model is shown, after `tool_choice` is applied."""
        if isinstance(self.tool_choice, dict):
            name = as_mapping(self.tool_choice.get("function")).get("name")
            return [tool for tool in self.tools if as_mapping(tool.get("function")).get("name") == name]
        return [] if self.tool_choice == "none" else self.tools

    @property
    def must_call(self) -> bool:
        """Whether the reply has to be a tool call."""
        return self.tool_choice not in ("auto", "none")

    def as_text(self) -> list[JSON]:
        """Return the messages for a chat template without tools. The system message then describes the tools."""
        messages = [message.as_text() for message in self.messages]
        if self.offered:
            own = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
            messages.insert(0, {"role": "system", "content": "\n\n".join([*own, tool_text.offer(self.offered)])})
        return messages

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def stops(self) -> list[str]:
        return [stop for stop in ([self.stop] if isinstance(self.stop, str) else self.stop or []) if stop]

    @property
    def json_schema(self) -> JSON | None:
        """The schema that the reply has to fit, or None if it is free text."""
        if self.must_call:
            return tool_text.schema(self.offered)
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        return wanted.json_schema.schema_ if wanted.json_schema else {"type": "object"}


class Completion(NamedTuple):
    """A generated reply, with its tokens."""

    text: str
    calls: list[JSON]
    finish_reason: str
    prompt: list[int]
    cached_tokens: int
    output: list[int]
    pieces: list[str]
    """Each token of the output as text, if logprobs were asked for."""
    logprobs: list[float]

    def as_response(self, request: ChatRequest) -> JSON:
        """Return the body of the response to `request`."""
        message: JSON = {"role": "assistant", "content": self.text}
        choice: JSON = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        if self.calls:
            message |= {"content": self.text or None, "tool_calls": self.calls}
            choice["finish_reason"] = "tool_calls"
        if request.logprobs:
            pairs = zip(self.pieces, self.logprobs, strict=True)
            choice["logprobs"] = {"content": [{"token": t, "logprob": p, "top_logprobs": []} for t, p in pairs]}
        response = {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "choices": [choice],
            "usage": {
                "prompt_tokens": len(self.prompt),
                "completion_tokens": len(self.output),
                "total_tokens": len(self.prompt) + len(self.output),
                "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
            },
        }
        if request.return_token_ids:
            response["prompt_token_ids"], choice["token_ids"] = self.prompt, self.output
        return response
