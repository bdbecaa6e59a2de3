"""A real model that is small enough to train in a test, and an agent for it.

It has learnt to call one of the shop's two tools at random, and then to answer.
"""

import json
from contextlib import contextmanager
from functools import partial

import aiohttp
from anyio.from_thread import start_blocking_portal

from aw_bridge_servers.embedded.app import EmbeddedApp
from aw_bridge_servers.embedded.template import WITH_TOOLS
from aw_bridge_servers.listening import listen, serving
from tests.support.worlds import BY_ID

PROMPT, RESULT, BUSY = "Refund order B7.", "It is done.", "Too busy."
TOOLS = [{"name": name, "description": "", "inputSchema": BY_ID} for name in ("get_order", "refund_order")]
FUNCTIONS = [
    {"type": "function", "function": {"name": t["name"], "description": "", "parameters": BY_ID}} for t in TOOLS
]
ERROR = {"kind": "error", "message": BUSY}
LOOP = f"""
messages = [{{"role": "user", "content": task}}]
while True:
    request = {{"model": "gpt-5", "messages": messages, "tools": {FUNCTIONS}, "temperature": 0, "seed": 1}}
    reply = json.loads(post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", request))["choices"][0]["message"]
    messages.append(reply)
    if not reply.get("tool_calls"):
        break
    for made in reply["tool_calls"]:
        messages.append({{"role": "tool", "tool_call_id": made["id"], "content": call(made["function"]["name"])}})
"""
"""For plain.py. It asks for settings that would make all its rollouts alike."""


def world(tasks=1, **more):
    checks = [{"kind": "called", "tool": "refund_order", "times": 1}]
    listed = [{"id": f"t{number}", "prompt": PROMPT, "checks": checks} for number in range(tasks)]
    return {"servers": {"shop": {"tools": TOOLS}}, "tasks": listed, **more}


async def agent(assignment, forgets=False):
    messages = [{"role": "user", "content": assignment.prompt}]
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        while True:
            request = {"model": "gpt-5", "messages": messages, "tools": FUNCTIONS, "temperature": 0, "seed": 1}
            async with http.post(f"{assignment.base_url}/chat/completions", json=request) as response:
                messages.append(reply := (await response.json())["choices"][0]["message"])
            if not reply.get("tool_calls"):
                if (turn := await assignment.reply(reply["content"] or "")) is None:
                    return
                messages.append({"role": "user", "content": turn})
            for call in reply.get("tool_calls") or ():
                step = await assignment.call("shop", call["function"]["name"], {"id": "B7"})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": step.text})
            if forgets:
                messages[0] = {"role": "user", "content": "Refund."}


forgetful_agent = partial(agent, forgets=True)


def _conversation(tool, result):
    call = {"type": "function", "function": {"name": tool, "arguments": json.dumps({"id": "B7"})}}
    return [
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "Refunded 99."},
    ]


def make(folder):
    import tokenizers
    import torch
    import transformers

    torch.set_num_threads(1)
    torch.manual_seed(0)
    pieces = tokenizers.ByteLevelBPETokenizer()
    conversations = [_conversation(tool["name"], result) for tool in TOOLS for result in (RESULT, BUSY)]
    words = [json.dumps([FUNCTIONS, conversations]).replace("\\", ""), WITH_TOOLS.read_text()]
    pieces.train_from_iterator(words, 700, 1, False, ["<|im_start|>", "<|im_end|>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=WITH_TOOLS.read_text(),
    )
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes, **ends))
    batch = tokenizer.apply_chat_template(
        conversations, tools=FUNCTIONS, padding=True, return_assistant_tokens_mask=True, return_tensors="pt"
    )
    labels = batch["input_ids"].masked_fill(batch["assistant_masks"] == 0, -100)
    optimizer = torch.optim.Adam(model.parameters(), 4e-3, betas=(0.9, 0.9))
    cooling = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, 120)
    for _ in range(120):
        optimizer.zero_grad()
        model(input_ids=batch["input_ids"], labels=labels).loss.backward()
        optimizer.step()
        cooling.step()
    model.model.norm.weight.data *= 3  # sure of all but which tool to call, so that no test meets a slip
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def in_float32(folder):
    """On every processor, so that logprobs can be compared closely."""
    import torch

    from aw_bridge_servers.embedded.generator import Generator, load_model, load_tokenizer

    return Generator(load_model(str(folder), torch.float32), load_tokenizer(str(folder)))


@contextmanager
def served(folder):
    """Gives its base URL. It answers to the name of its folder."""
    with (
        listen("127.0.0.1", 0) as listener,
        start_blocking_portal() as portal,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with portal.wrap_async_context_manager(serving(EmbeddedApp(str(folder), None, in_float32), listener)):
            yield url


def logprobs_of(folder, ids):
    """Of each token after the first, from one plain pass."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        every = model(input_ids=torch.tensor([ids])).logits[0, :-1].log_softmax(-1)
    return every[range(len(ids) - 1), ids[1:]].tolist()


def sampled_only(values, mask):
    return [value for value, is_sampled in zip(values, mask, strict=True) if is_sampled]
