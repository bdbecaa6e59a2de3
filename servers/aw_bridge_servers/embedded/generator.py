"""Generating with transformers, for several requests at a time."""

import os
import sys
import threading
from collections import abc, deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import llguidance
import llguidance.hf
import psutil
import torch
import transformers

from aw_bridge.util.values import JSON
from aw_bridge_servers.embedded.kv_cache import CACHED_TOKENS, KVCache, Need
from aw_bridge_servers.embedded.protocol import BadRequestError, ChatRequest, Completion
from aw_bridge_servers.embedded.template import Template

_MAX_AT_ONCE = 16


def load_tokenizer(source: str) -> Any:
    """Load a tokenizer from a hub name or a folder."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    return transformers.AutoTokenizer.from_pretrained(source)


def load_model(source: str, cpu_dtype: Any = None) -> Any:
    """Load a model for inference, on the GPU if there is one. `cpu_dtype` overrides the type that a CPU would use."""
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.set_num_threads(_thread_count())
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = cpu_dtype if cpu_dtype and device == "cpu" else _dtype(device)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=dtype)
    is_intel = device == "cpu" and "Intel" in str(torch.cpu.get_capabilities().get("cpu_name"))
    for layer in model.modules() if is_intel and dtype == torch.float32 else ():
        if type(layer) is torch.nn.Linear:
            layer.__class__ = _FewRowsLinear
    return model.to(device).eval()


class _FewRowsLinear(torch.nn.Linear):
    """A linear layer that computes the transposed product for a few tokens.

    That is twice as fast on a Xeon. On an EPYC it is a third slower.
    """

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not 1 < inputs.numel() // self.in_features <= 128:
            return super().forward(inputs)
        result = (self.weight @ inputs.reshape(-1, self.in_features).T).T.contiguous().view(*inputs.shape[:-1], -1)
        return result if self.bias is None else result + self.bias


def context_length(config: Any) -> int:
    """Return a model's context length in tokens, from its config."""
    return int(getattr(config.get_text_config(), "max_position_embeddings", 8192))


@dataclass(eq=False)
class Job:
    """A request in the queue, with the event that cancels it and the future that gets its result."""

    request: ChatRequest
    cancelled: threading.Event = field(default_factory=threading.Event)
    result: Future[Completion] = field(default_factory=Future)


@dataclass(eq=False)
class _Running:
    job: Job
    steps: abc.Generator[Need, torch.Tensor | None, Completion]
    has_begun: bool = False
    """Whether the model has read the request's prompt."""


class Generator:
    """Generates completions with one model, for several requests at a time."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.context_length = context_length(model.config)
        self._tokenizer = tokenizer
        self._template = Template(tokenizer)
        self._vocabulary: int = model.config.get_text_config().vocab_size
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self.reader = KVCache(model, self._ends)

    @classmethod
    def of(cls, source: str) -> Self:
        """Load a model and its tokenizer. Raises ValueError if it has no chat template."""
        if not (tokenizer := load_tokenizer(source)).chat_template:
            raise ValueError("it has no chat template. Choose a chat or instruct model")
        return cls(load_model(source), tokenizer)

    def generate(self, request: ChatRequest, cancelled: threading.Event) -> Completion:
        """Complete one request, blocking until it is done or cancelled."""
        self.work_off(deque([job := Job(request, cancelled)]))
        return job.result.result()

    def work_off(self, waiting: deque[Job]) -> None:
        """Generate until every job has its result. Another thread may add to `waiting` meanwhile."""
        needs: dict[_Running, Need] = {}
        with torch.inference_mode():
            while needs or waiting:
                while waiting and self._has_room(needs):
                    job = waiting.popleft()
                    self._advance(_Running(job, self._generate_steps(job.request)), needs)
                try:
                    if needs:
                        self.reader.read(needs)
                except Exception as error:  # such as running out of memory, which leaves the pass half done
                    self.reader.forget()
                    while needs:
                        needs.popitem()[0].job.result.set_exception(error)
                for running in list(needs):
                    self._advance(running, needs)

    def _has_room(self, needs: dict[_Running, Need]) -> bool:
        """Whether another job may start. Prompts are read one at a time, since the next may well share a prefix."""
        if len(needs) >= (_MAX_AT_ONCE if self.reader.takes_several else 1):
            return False
        return all(each.has_begun for each in needs) and sum(len(n.tokens) for n in needs.values()) < CACHED_TOKENS

    def _advance(self, running: _Running, needs: dict[_Running, Need]) -> None:
        """Advance a job as far as the cached logits go. It stays in `needs` unless it has ended."""
        try:
            need = needs.pop(running, None) or next(running.steps)
            while not running.job.cancelled.is_set():
                if (logits := self.reader.logits_after(need.tokens)) is None:
                    needs[running] = need
                    return
                running.has_begun, need = True, running.steps.send(logits)
            running.steps.send(None)
        except StopIteration as end:
            running.job.result.set_result(end.value)
        except Exception as error:
            running.job.result.set_exception(error)

    def _generate_steps(self, request: ChatRequest) -> abc.Generator[Need, torch.Tensor | None, Completion]:
        """Generate one completion. This coroutine yields what it needs, and is sent those logits, or None to stop."""
        prompt = self._template.prompt(request)
        if (room := self.context_length - len(prompt)) <= 0:
            raise BadRequestError(
                f"This model's maximum context length is {self.context_length} tokens, "
                f"and the messages have {len(prompt)}."
            )
        matcher = None if request.json_schema is None else self._matcher(request.json_schema)
        sampler = torch.Generator().manual_seed(request.seed) if request.seed is not None else None
        limit, cached = min(request.token_limit or room, room), self.reader.known_length(prompt)
        output: list[int] = []
        logprobs: list[float] = []
        stopped = False
        while not stopped and len(output) < limit:
            if (logits := (yield Need(prompt + output, limit - len(output)))) is None:
                break
            token = _sample(logits if matcher is None else _masked(logits, matcher), request, sampler)
            if matcher is not None and not matcher.consume_token(token):
                raise BadRequestError(f"response_format could not be followed: {matcher.get_error()}")
            output.append(token)
            logprobs.append(float(logits[token] - logits.logsumexp(-1)))  # the model's own, as vLLM reports them
            stopped = token in self._ends or (matcher is not None and matcher.is_stopped())
            stopped = stopped or any(stop in self._template.decoded(output) for stop in request.stops)
        self.reader.note_reply(prompt, output)
        text = self._template.decoded(output)
        for stop in request.stops:
            text = text.partition(stop)[0]
        words, calls = self._template.read(prompt, output, text, request.offered) if request.offered else (text, [])
        pieces = [self._tokenizer.decode([token]) for token in output] if request.logprobs else []
        return Completion(words, calls, "stop" if stopped else "length", prompt, cached, output, pieces, logprobs)

    @cached_property
    def _grammar_tokenizer(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=self._vocabulary, eos_token=sorted(self._ends))

    def _matcher(self, schema: JSON) -> llguidance.LLMatcher:
        # White space is fixed, or a small model could spend its whole reply on it.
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
    if request.top_k <= 0 and request.top_p == 1:  # avoid sorting, which takes longer than a cached token
        sums = (logits.double() / request.temperature).softmax(-1).cumsum(-1)
        draw = torch.rand((), dtype=sums.dtype, generator=sampler) * sums[-1]
        return int(torch.searchsorted(sums, draw, right=True))
    best, tokens = logits.topk(min(request.top_k, len(logits)) if request.top_k > 0 else len(logits))
    probabilities = (best / request.temperature).softmax(-1)
    probabilities[probabilities.cumsum(-1) - probabilities >= request.top_p] = 0
    return int(tokens[torch.multinomial(probabilities, 1, generator=sampler)])


def _thread_count() -> int:
    """Return how many threads torch should use. More threads than free cores stall each other."""
    if os.environ.get("OMP_NUM_THREADS", "").isdigit():
        return max(int(os.environ["OMP_NUM_THREADS"]), 1)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, max(psutil.cpu_count(logical=False) or usable, 2), 8)


def _dtype(device: str) -> Any:
    if device != "cpu":
        return "auto"
    return torch.bfloat16 if has_bfloat16() else torch.float32


def has_bfloat16() -> bool:
    """Whether the device has instructions for bfloat16, which is far slower without them."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported())
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
