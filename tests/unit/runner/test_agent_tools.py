"""Which of an agent's own tools only steer it."""

import pytest
from pydantic.alias_generators import to_camel

from aw_bridge.runner.routing.agent_tools import is_handoff_or_answer
from aw_bridge_servers.gateway.gemini_translation import chat_reply
from aw_bridge_servers.gateway.offered import AgentTool, called_names, offered_tools
from aw_bridge_servers.gateway.translation import chat_request


@pytest.mark.parametrize(
    ("name", "steers"), [("create_plan", True), ("write_report", True), ("update_config", False), ("send_email", False)]
)
def test_a_forced_tool_that_is_named_as_a_write_is_real_unless_it_names_an_answer(name, steers):
    assert is_handoff_or_answer(AgentTool(name, "", frozenset())._replace(is_only_choice=True)) == steers


@pytest.mark.parametrize("spell", [str, to_camel])
def test_geminis_tools_are_read_in_either_spelling(spell):
    declaration = {"name": "refund", spell("parameters_json_schema"): {"properties": {"id": {}}}}
    request = {
        "tools": [{spell("function_declarations"): [declaration]}, {spell("google_search"): {}}],
        spell("tool_config"): {spell("function_calling_config"): {"mode": "ANY"}},
    }
    assert offered_tools(chat_request("gemini", request)) == [AgentTool("refund", "", frozenset({"id"}), True, True)]
    reply = {"candidates": [{"content": {"parts": [{spell("function_call"): {"name": "refund"}}]}}]}
    assert called_names(chat_reply(reply)) == {"refund"}
