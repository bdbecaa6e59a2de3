"""The `view` command, and the `--html` option of other commands."""

from collections.abc import Callable
from pathlib import Path

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import warn

_PORT = 8766


@click.command()
@options.port(_PORT)
@options.store
def view(port: int, store: str | None) -> None:
    """Browse the store's runs and episodes on a local web page, also while they are running.

    Example: aw-bridge view
    """
    from aw_bridge.reporting.viewer.app import Viewer
    from aw_bridge.wiring.options import Options
    from aw_bridge_servers.listening import listen, web_server
    from aw_bridge_servers.mcp.urls import DEFAULT_HOST, origin

    path = Options.in_force(store=store).store_path
    with Viewer(path) as viewer, listen(DEFAULT_HOST, port) as listener:
        warn(f"Open {origin(DEFAULT_HOST, listener.getsockname()[1])} to see {path}. Ctrl-C stops.")
        web_server(viewer.app, DEFAULT_HOST).run([listener])


def page_writer(path: Path | None, store: str | None) -> Callable[[str], None]:
    """Return a function that writes a run's HTML page to `path`, or does nothing if that is None.

    An unusable path is refused now, before the work starts.
    """
    if path is None:
        return lambda run: None
    from aw_bridge.reporting.viewer.one_file import MARK, write_report
    from aw_bridge.wiring.options import Options
    from aw_bridge.wiring.outputs import check_report

    def write(run: str) -> None:
        if write_report(store_path, run, path):
            warn(f"Wrote {path}.")

    check_report(path, MARK, store_path := Options.in_force(store=store).store_path)
    return write
