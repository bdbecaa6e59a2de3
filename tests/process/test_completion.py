"""Shell completion, in a real bash."""

from tests.support.agents import refund_world
from tests.support.processes import AW_BRIDGE, run
from tests.support.real import looked_up, recorded


def test_completion_in_bash():
    recorded("first", looked_up("B7"))
    refund_world()
    script = """
        PATH=$(dirname "$1"):$PATH; eval "$(aw-bridge completion bash)"
        complete_() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            _aw_bridge_completion aw-bridge; echo "${COMPREPLY[@]}"
        }
        complete_ aw-bridge str; complete_ aw-bridge run world.yaml --ht; complete_ aw-bridge episodes show fi
        complete_ aw-bridge run world.yaml --task re; complete_ aw-bridge run missing.yaml --task re
        complete_ aw-bridge stress world.yaml --faults error,lost
    """
    offered = run("bash", "-c", script, "bash", AW_BRIDGE[0]).stdout.split()
    assert offered == ["stress", "--html", "first", "refund", "error,lost_reply"]
