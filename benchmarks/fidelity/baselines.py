"""Two other ways to answer a call without its server."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import LLMToolEmulator
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from aw_bridge.engine.log.steps import Step, text_result
from aw_bridge.engine.results.comparing import masked, shown, similarity
from aw_bridge.engine.world.mcp_schema import Tool

_SLACK_TOKENS = 32


class Nearest:
    """Copies the reply of the recorded call to the same tool whose arguments are most alike.

    It has every step of the training split, and the episode's own earlier steps. Of equally near calls it takes the
    commonest reply.
    """

    def __init__(self, recorded: Sequence[Step]) -> None:
        self._by_tool: dict[tuple[str, str], list[Step]] = defaultdict(list)
        for step in recorded:
            self._by_tool[step.server, step.tool].append(step)

    def answer(self, call: Step, earlier: Sequence[Step]) -> dict[str, Any]:
        own = [step for step in earlier if (step.server, step.tool) == (call.server, call.tool)]
        steps = [*self._by_tool[call.server, call.tool], *own]
        nearness = [similarity(json.dumps(step.arguments), json.dumps(call.arguments)) for step in steps]
        best = max(nearness, default=0)
        nearest = [step for step, near in zip(steps, nearness, strict=True) if near == best]
        counts = Counter(masked(shown(step.result)) for step in nearest)
        return max(nearest, key=lambda step: counts[masked(shown(step.result))]).result if nearest else text_result("")


async def emulated(call: Step, tool: Tool, model: str, base_url: str, temperature: float) -> dict[str, Any]:
    """LangChain's emulator, with two things in its favour, and one to save time.

    It can't mark an error, so it is given the true mark, and a code fence around its reply is taken off. A reply is
    cut off at 32 tokens plus one for every two characters of the true reply, by when it can no longer match.
    """
    limit = min(len(shown(call.result)) // 2 + _SLACK_TOKENS, 1024)
    chat = ChatOpenAI(
        model=model, base_url=base_url, api_key="none", temperature=temperature, max_tokens=limit, timeout=3600
    )
    described = StructuredTool(name=tool.name, description=tool.description or "", args_schema=tool.input_schema)
    request = ToolCallRequest({"name": call.tool, "args": call.arguments, "id": "1"}, described, {}, None)
    text = (await LLMToolEmulator(model=chat).awrap_tool_call(request, None)).text.strip()
    if text.startswith("```"):
        text = text.partition("\n")[2].rpartition("```")[0] or text
    return text_result(text) | {"isError": call.is_error}
