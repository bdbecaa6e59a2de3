"""The weights: loading them for a stage, saving them merged, and scoring them as they would be served."""

import gc
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import accelerate
import peft
import torch

from aw_bridge.engine.results.comparing import Comparison
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.models.model import Reply
from aw_bridge.training.common import policy
from aw_bridge.training.common.trainer_thread import StoppedError
from aw_bridge.training.world_model.data import Transition, observation_in
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import derive_seed
from aw_bridge_servers.embedded.generator import Generator, load_model
from aw_bridge_servers.embedded.protocol import ChatRequest

_Item = TypeVar("_Item")


class ModelWeights:
    """Loads, saves and scores the model. Under `accelerate launch`, each process has one with the whole model."""

    def __init__(self, base: str, template: str | None, stopping: threading.Event) -> None:
        if "true" in (os.environ.get(f"ACCELERATE_USE_{name}", "").lower() for name in ("FSDP", "DEEPSPEED")):
            raise InputError(
                "FSDP and DeepSpeed are not supported. Launch with --multi_gpu, on GPUs that hold the model."
            )
        state = accelerate.PartialState(cpu=not torch.cuda.is_available())
        self.rank: int = state.process_index
        self.processes: int = state.num_processes
        self._device = state.device
        self.tokenizer = policy.chat_tokenizer(base, template)
        self.context_length = policy.context_of(base)
        self._base, self._stopping = base, stopping

    def gather(self, items: Sequence[_Item]) -> list[_Item]:
        """Wait for the other processes, and return the items of all of them. With no items, this is a barrier."""
        self._claim_device()
        return list(accelerate.utils.gather_object(list(items)))

    def model(self, adapter: Path | None) -> Any:
        """Load the base model for training, with an earlier stage's adapter if one is given."""
        if adapter and not (adapter / "adapter_config.json").exists():
            raise InputError(
                f"{adapter} is gone, and training goes on from it. Name its folder's model as a new --base."
            )
        self._free_memory()
        model = policy.model_of(self._base)
        return peft.PeftModel.from_pretrained(model, adapter, is_trainable=True) if adapter else model

    def save(self, adapter: Path, folder: Path) -> None:
        """Save the model with the adapter merged in. The config comes last, so half a model is never served."""
        with tempfile.TemporaryDirectory(prefix="merging-", dir=folder) as draft:
            self.model(adapter).merge_and_unload().save_pretrained(draft)
            self.tokenizer.save_pretrained(draft)
            (folder / "config.json").unlink(missing_ok=True)
            for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == "config.json"):
                shutil.move(file, folder / file.name)

    def predictions(
        self, source: str, steps: Sequence[Transition], style: PromptStyle, token_limit: Callable[[Transition], int]
    ) -> list[Comparison | None]:
        """Predict each step with the model at `source`, and compare it with the real result. None is unusable."""
        if not steps:
            return []
        self._free_memory()
        with policy.loading(source):
            generator = Generator(load_model(source), self.tokenizer)
        found = []
        for step in steps[self.rank :: self.processes]:
            request = {
                "model": source,
                "messages": step.messages,
                "max_tokens": token_limit(step),
                "seed": derive_seed(step.key),
            }
            output = generator.generate(ChatRequest.model_validate(step.sampling | request), self._stopping)
            if self._stopping.is_set():
                raise StoppedError
            observation = observation_in(Reply(output.text, finish_reason=output.finish_reason), style)
            found.append(None if observation is None else step.compared(observation))
        return self.gather(found)

    def _free_memory(self) -> None:
        self._claim_device()
        gc.collect()  # a trainer and its model refer to each other
        torch.cuda.empty_cache()

    def _claim_device(self) -> None:
        """Select this process's GPU for the current thread, since each thread starts on the first GPU."""
        if self._device.type == "cuda" and self._device.index is not None:
            torch.cuda.set_device(self._device)
