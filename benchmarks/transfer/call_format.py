"""The checkpoint that every arm starts from. It learns from an agent that picks tools at random, so it knows how a
call is written and nothing of which to make."""

import json
import random
import subprocess
from functools import partial
from pathlib import Path

import anyio
import desk
from tickets import FORMAT

import aw_bridge

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


async def aimless(assignment: aw_bridge.Assignment) -> str:
    """A refund is given the last id that it has seen, which is the ticket's until it has read that."""
    dice, last_id = random.Random(assignment.task), assignment.task
    for _ in range(dice.choice([1, 2, 2, 3, 3, 4])):
        if dice.random() < 0.5:
            await assignment.call("desk", "refund", {"order": last_id})
        else:
            step = await assignment.call("desk", "get_ticket", {"ticket": assignment.task})
            last_id = json.loads(step.text)["order"]
    return "Done."


def record(folder: Path) -> None:
    """The same episodes also show the world model how the real server words its answers."""
    store = folder / "format.db"
    with desk.real_server(folder) as config:
        clone = ["clone", config, "-o", folder / "cloned.yaml", "--force"]
        subprocess.run(desk.aw_bridge_command(*clone), check=True)
        world = desk.world(folder, FORMAT)
        anyio.run(partial(aw_bridge.run, world, aimless, real=True, config=config, seed=0, store=store))
        subprocess.run(desk.aw_bridge_command(*clone, "--from-episodes", "--store", store), check=True)
    export = ["export", "--format", "chat", "-o", folder / "format.jsonl", "--store", store]
    subprocess.run(desk.aw_bridge_command(*export), check=True)


def teach(folder: Path) -> None:
    import datasets
    import peft
    import torch
    import trl

    from aw_bridge_servers.embedded.template import WITH_TOOLS

    def as_langchain_lists_them(row: dict) -> dict:
        for tool in row["tools"]:
            tool["function"]["parameters"] = {"type": "object"} | tool["function"]["parameters"]
        return {"tools": json.dumps(row["tools"])}

    rows = datasets.load_dataset("json", data_files=str(folder / "format.jsonl"), split="train")
    config = trl.SFTConfig(
        output_dir=str(folder / "sft"),
        chat_template_path=str(WITH_TOOLS),
        assistant_only_loss=True,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        learning_rate=1e-3,
        warmup_steps=3,
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        model_init_kwargs={"dtype": torch.float32},
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=0,
    )
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    trainer = trl.SFTTrainer(MODEL, config, train_dataset=rows.map(as_langchain_lists_them), peft_config=adapter)
    trainer.train()
    trainer.processing_class.save_pretrained(folder / "sft")
    trainer.model.merge_and_unload().save_pretrained(folder / "sft")
    (folder / "sft").rename(folder / "no-rl")
