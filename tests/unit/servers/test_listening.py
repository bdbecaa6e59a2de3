"""Serving an app beside other work."""

import anyio
import pytest

from aw_bridge_servers.listening import listen, serving

pytestmark = pytest.mark.anyio


async def test_a_request_that_the_shutdown_cuts_off_is_no_crash_and_a_crash_is(caplog):
    reached, ended = anyio.Event(), anyio.Event()

    async def app(scope, receive, send):
        if scope["path"] == "/crash":
            raise ZeroDivisionError
        try:
            reached.set()
            await anyio.sleep_forever()
        finally:
            ended.set()

    async def get(path):
        async with await anyio.connect_tcp(*listener.getsockname()) as client:
            await client.send(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            await (client.receive() if path == "/crash" else reached.wait())

    with listen("127.0.0.1", 0) as listener:
        async with serving(app, listener):
            await get("/crash")
            await get("/slow")
    await ended.wait()
    assert [record.exc_info and record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
