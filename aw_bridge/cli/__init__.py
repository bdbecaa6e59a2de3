"""The `aw-bridge` command. Commands import what they need when they run, so that `--help` stays quick."""

import contextlib
import gc
import os
import sys
import traceback

import click

from aw_bridge.cli import (
    bench,
    clone,
    compare,
    completion,
    domains,
    episodes,
    export,
    fidelity,
    generate,
    importing,
    model,
    record,
    replay,
    run_command,
    serve,
    stress,
    swap,
    train,
    view,
)
from aw_bridge.cli.output import set_up_logging, warn
from aw_bridge.util.errors import BridgeError, first_cause

_BUG, _INTERRUPTED = 70, 130


@click.group(
    commands=[
        swap.swap,
        clone.clone,
        run_command.run,
        stress.stress,
        replay.replay,
        compare.compare,
        compare.baseline,
        view.view,
        record.record,
        importing.import_,
        fidelity.fidelity,
        bench.bench,
        generate.generate,
        export.export,
        train.train,
        serve.serve,
        record.proxy,
        domains.domains,
        episodes.episodes,
        model.model,
        completion.completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="aw-bridge")
def cli() -> None:
    """Run your agent, unchanged, against simulated tools.

    Start with: aw-bridge clone -o world.yaml -- python agent.py {task}
    """


def main() -> None:
    """Run the command line of this process, and exit with its code."""
    gc.set_threshold(100_000)  # imports make hardly any garbage, and some clients start a server for each call
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Run a command and return its exit code."""
    set_up_logging()
    try:
        return int(cli.main(arguments, "aw-bridge", standalone_mode=False) or 0)
    except BaseException as error:
        return _report_error(error)


def _report_error(error: BaseException) -> int:
    """Print an error as the user should see it, and return the exit code."""
    cause = first_cause(error)
    match cause:
        case SystemExit():
            raise error
        case click.ClickException():
            cause.show()
            return cause.exit_code
        case BridgeError():
            warn(f"error: {cause}")
            return cause.exit_code
        case KeyboardInterrupt() | click.Abort():
            return _INTERRUPTED
        case BrokenPipeError():
            # The reader left, as `head` does. Without this, Python complains again when it flushes at exit.
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        case OSError(filename=str()):
            warn(f"error: {cause.filename}: {cause.strerror}.")
            return BridgeError.exit_code
    warn(f"{''.join(traceback.format_exception(error))}This is a bug in aw-bridge.")
    return _BUG
