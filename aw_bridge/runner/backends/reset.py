"""Running the `--reset` command, which puts real servers back to their initial state."""

import os
import signal
import subprocess
import tempfile

import anyio

from aw_bridge.runner.agents.output import excerpt, plain
from aw_bridge.util.errors import InputError


async def run_reset(command: str, task: str | None, seconds: float) -> None:
    """Run the command in a shell. Raises InputError if it fails, or takes longer than `seconds`."""
    # The output goes to a file, since a server that the command leaves running would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        environment = os.environ | {"AW_BRIDGE_TASK_ID": task or ""}
        process = await anyio.open_process(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
        )
        try:
            with anyio.move_on_after(seconds):
                await process.wait()
        finally:
            if (code := process.returncode) is None:
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()
        if code != 0:
            output.seek(0)
            printed = excerpt(plain(output.read().decode(errors="replace")))
            how = f"took over {seconds:g} s (see --timeout)" if code is None else f"exited with code {code}"
            raise InputError(f"The --reset command {how}." + (f" It printed:\n{printed}" if printed else ""))
