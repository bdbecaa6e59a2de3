"""Generating with transformers: one request at a time, reusing the key-value cache of earlier ones."""

import copy
import os
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import psutil
import torch
import transformers

from aw_bridge.engine.values import JSON
from aw_bridge_servers.embedded.protocol import BadRequestError, ChatRequest, Completion

_CACHED_TOKENS = 32_768
_CACHED_SEQUENCES = 16
_PROMPT_CHUNK = 512  # bounds memory, and how long a cancelled request keeps the model busy


@dataclass(eq=False)
class _Sequence:
    """Tokens that the model has read, and their keys and values."""

    tokens: list[int]
    cache: Any


class Generator:
    def __init__(self, model: str) -> None:
        torch.set_num_threads(_threads())
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template. Choose a chat or instruct model")
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=_dtype(self._device))
        self._model = loaded.to(self._device).eval()
        config = self._model.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", 8192)
        self._vocabulary: int = config.vocab_size
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._sequences: list[_Sequence] = []

    def generate(self, request: ChatRequest, cancelled: threading.Event) -> Completion:
        prompt = self._encode(request)
        matcher = None if request.json_schema is None else self._matcher(request.json_schema)
        sampler = torch.Generator().manual_seed(request.seed) if request.seed is not None else None
        room = self.context_length - len(prompt)
        output: list[int] = []
        stopped = False
        with torch.inference_mode():
            sequence = self._take_longest_prefix(prompt)
            cached = len(sequence.tokens)
            unread = prompt[cached:]
            while not stopped and len(output) < min(request.token_limit or room, room) and not cancelled.is_set():
                logits = self._read(sequence, unread[:_PROMPT_CHUNK])
                if unread := unread[_PROMPT_CHUNK:]:
                    continue
                token = _sample(logits if matcher is None else _masked(logits, matcher), request, sampler)
                if matcher is not None and not matcher.consume_token(token):
                    raise BadRequestError(f"response_format could not be followed: {matcher.get_error()}")
                output.append(token)
                unread = [token]
                stopped = token in self._ends or (matcher is not None and matcher.is_stopped())
                stopped = stopped or any(stop in self._decode(output) for stop in request.stops)
            self._keep(sequence)
        text = self._decode(output)
        for stop in request.stops:
            text = text.partition(stop)[0]
        return Completion(text, "stop" if stopped else "length", len(prompt), cached, len(output))

    def _encode(self, request: ChatRequest) -> list[int]:
        messages = request.as_text()
        # Not the template's own continue_final_message, which drops the white space that ends a started reply.
        start = messages.pop()["content"] if request.continue_final_message else ""
        try:
            text = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except Exception as error:  # templates raise whatever they like
            raise BadRequestError(f"The model's chat template refused these messages: {error}") from None
        prompt: list[int] = self._tokenizer.encode(text + start, add_special_tokens=False)
        if len(prompt) >= self.context_length:
            raise BadRequestError(
                f"This model's maximum context length is {self.context_length} tokens, "
                f"and the messages have {len(prompt)}."
            )
        return prompt

    def _decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def _read(self, sequence: _Sequence, tokens: list[int]) -> torch.Tensor:
        """Extend the sequence, and return the logits of the token that would come next."""
        batch = torch.tensor([tokens], device=self._device)
        result = self._model(input_ids=batch, cache=sequence.cache, use_cache=True, logits_to_keep=1)
        sequence.cache = result.cache
        sequence.tokens += tokens
        logits: torch.Tensor = result.logits[0, -1].float().cpu()
        return logits

    def _take_longest_prefix(self, prompt: list[int]) -> _Sequence:
        # The last token is always read again, for its logits.
        shared = [len(os.path.commonprefix([sequence.tokens, prompt[:-1]])) for sequence in self._sequences]  # noqa: RUF071
        if not any(shared):
            return _Sequence([], None)
        length = max(shared)
        best = self._sequences[shared.index(length)]
        surplus = len(best.tokens) - length
        if surplus > _PROMPT_CHUNK // 2:
            best = copy.deepcopy(best)  # another episode's history, which that episode will want again
        else:
            self._sequences.remove(best)
        try:
            if surplus:
                best.cache.crop(-surplus)
        except (RuntimeError, NotImplementedError, AttributeError):
            return _Sequence([], None)  # sliding-window and recurrent layers can't be rewound
        return _Sequence(prompt[:length], best.cache)

    def _keep(self, sequence: _Sequence) -> None:
        self._sequences = [*self._sequences, sequence][-_CACHED_SEQUENCES:]
        while len(self._sequences) > 1 and sum(len(kept.tokens) for kept in self._sequences) > _CACHED_TOKENS:
            del self._sequences[0]

    @cached_property
    def _grammar_tokenizer(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=self._vocabulary, eos_token=sorted(self._ends))

    def _matcher(self, schema: JSON) -> llguidance.LLMatcher:
        # Fixed white space, or a small model can spend its whole reply on it.
        options: Any = {
            "whitespace_flexible": False,
            "item_separator": ", ",
            "key_separator": ": ",
            "coerce_one_of": True,
            "lenient": True,
        }
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=options)
        matcher = llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise BadRequestError(f"The schema in response_format is not supported: {matcher.get_error()}")
        return matcher


def _masked(logits: torch.Tensor, matcher: llguidance.LLMatcher) -> torch.Tensor:
    allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
    return logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)


def _sample(logits: torch.Tensor, request: ChatRequest, sampler: torch.Generator | None) -> int:
    if request.temperature < 1e-5:
        return int(logits.argmax())
    best, tokens = logits.topk(min(request.top_k, len(logits)) if request.top_k > 0 else len(logits))
    chances = (best / request.temperature).softmax(-1)
    chances[chances.cumsum(-1) - chances >= request.top_p] = 0
    return int(tokens[torch.multinomial(chances, 1, generator=sampler)])


def _threads() -> int:
    """More threads than free cores stall each other."""
    if os.environ.get("OMP_NUM_THREADS", "").isdigit():
        return max(int(os.environ["OMP_NUM_THREADS"]), 1)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, max(psutil.cpu_count(logical=False) or usable, 2), 8)


def _dtype(device: str) -> Any:
    if device != "cpu":
        return "auto"
    # bfloat16 is faster only on processors that have instructions for it, and far slower on the others.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
