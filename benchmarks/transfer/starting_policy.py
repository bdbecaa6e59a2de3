"""The policy that every arm starts from. It imitates the aimless agent, so it knows only how a call is written."""

from pathlib import Path

from desk import HERE

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def teach(folder: Path) -> None:
    if (folder / "no-rl").exists():
        return
    import datasets
    import peft
    import torch
    import trl

    rows = datasets.load_dataset("json", data_files=str(folder / "recordings.jsonl"), split="train")
    config = trl.SFTConfig(
        output_dir=str(folder / "sft"),
        chat_template_path=str(HERE / "template.jinja"),
        assistant_only_loss=True,
        num_train_epochs=1,
        per_device_train_batch_size=2,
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
    trainer = trl.SFTTrainer(MODEL, config, train_dataset=rows, peft_config=adapter)
    trainer.train()
    trainer.processing_class.save_pretrained(folder / "sft")
    trainer.model.merge_and_unload().save_pretrained(folder / "sft")
    (folder / "sft").rename(folder / "no-rl")
