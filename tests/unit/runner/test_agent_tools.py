"""Which of an agent's own tools only steer it."""

import pytest

from aw_bridge.runner.routing.agent_tools import is_handoff_or_answer
from aw_bridge_servers.gateway.offered import AgentTool


@pytest.mark.parametrize(
    ("name", "steers"), [("create_plan", True), ("write_report", True), ("update_config", False), ("send_email", False)]
)
def test_a_forced_tool_that_is_named_as_a_write_is_real_unless_it_names_an_answer(name, steers):
    assert is_handoff_or_answer(AgentTool(name, "", frozenset())._replace(is_only_choice=True)) == steers
