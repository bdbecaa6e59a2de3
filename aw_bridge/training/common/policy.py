"""Loading the model that is to be trained, with a chat template that can carry an agent's conversation."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.integrations import integration_utils
from trl.chat_template_utils import add_response_schema

from aw_bridge.training.common.config import BUILT_IN_TEMPLATE
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.values import shorten
from aw_bridge_servers.embedded.generator import context_length, load_model, load_tokenizer
from aw_bridge_servers.embedded.template import WITH_TOOLS, Template

_HINT = f"Pass `--chat-template {BUILT_IN_TEMPLATE}` for one that works ({WITH_TOOLS}), or name a file."


def chat_tokenizer(source: str, template: str | None) -> Any:
    """Load a model's tokenizer, with `template` in place of its own chat template if one is given."""
    with loading(source):
        tokenizer = load_tokenizer(source)
    if template:
        file = WITH_TOOLS if template == BUILT_IN_TEMPLATE else Path(template)
        tokenizer.chat_template = read_text(file).replace("\r\n", "\n")
    if not tokenizer.chat_template:
        raise InputError(f"{source} has no chat template. {_HINT}")
    return tokenizer


def tokenizer_of(source: str, template: str | None, *, reads_calls: bool) -> Any:
    """Load the tokenizer of an agent's model, and check that its chat template can show tool calls.

    `reads_calls` means that we parse the tool calls in a reply ourselves, instead of vLLM.
    """
    tokenizer = chat_tokenizer(source, template)
    if template or not getattr(tokenizer, "response_template", None):
        tokenizer.response_template = None
        with suppress(ValueError):  # TRL knows how the common families write their calls
            add_response_schema(tokenizer)
    which = f"The chat template {template}" if template else f"The chat template of {source}"
    checked = Template(tokenizer)
    if problem := checked.problem():
        raise InputError(f"{which} can't show a conversation with tools: {shorten(problem, 300)}. {_HINT}")
    if checked.drops:
        raise InputError(f"{which} drops {' and '.join(checked.drops)}, so the model would never see them. {_HINT}")
    if reads_calls and not checked.has_tools:
        raise InputError(
            f"{which} writes tool calls in a form that only vLLM can read. Sample there, with --policy-url. {_HINT}"
        )
    return tokenizer


def check_loggers(names: Sequence[str]) -> None:
    """Raise InputError if a `--report-to` logger is unknown or not installed."""
    known = integration_utils.INTEGRATION_TO_CALLBACK
    for name in names:
        if name not in known:
            raise InputError(f"There is no logger {name!r}. {suggest(name, known)}")
        if name not in integration_utils.get_available_reporting_integrations():  # type: ignore[no-untyped-call]
            raise InputError(
                f"--report-to {name} needs its package. Run: {shlex.quote(sys.executable)} -m pip install {name}"
            )


def context_of(source: str) -> int:
    """Return a model's context length, without loading its weights."""
    with loading(source):
        return context_length(transformers.AutoConfig.from_pretrained(source))


def model_of(source: str) -> Any:
    """Load a model for training."""
    with loading(source):
        # In bfloat16 the sampler's logprobs and the trainer's drift apart, and a CPU gains little by it.
        return load_model(source, cpu_dtype=torch.float32)


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turn any failure to load a model into an InputError."""
    try:
        yield
    except Exception as error:  # hubs, file formats and torch fail in too many ways to list
        raise InputError(f"The model {source} can't be loaded: {shorten(' '.join(str(error).split()), 400)}") from None
