"""Shell completion, in a real bash."""

from tests.support.processes import AW_BRIDGE, run
from tests.support.real import looked_up, recorded


def test_completion_in_bash():
    recorded("first", looked_up("B7"))
    script = """
        PATH=$(dirname "$1"):$PATH; eval "$(aw-bridge completion bash)"
        complete_() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            _aw_bridge_completion aw-bridge; echo "${COMPREPLY[@]}"
        }
        complete_ aw-bridge str; complete_ aw-bridge run world.yaml --ht; complete_ aw-bridge episodes show fi
    """
    assert run("bash", "-c", script, "bash", AW_BRIDGE[0]).stdout.split() == ["stress", "--html", "first"]
