"""The `local:` back end, which finds the shared process or starts it."""

import logging
import subprocess
import sys
import threading

import anyio

from aw_bridge.models import chat
from aw_bridge.models.openai_compatible import Endpoint, OpenAICompatible, Response
from aw_bridge.models.retry import TransientError
from aw_bridge.util.errors import ModelError
from aw_bridge.util.locks import Locks
from aw_bridge.util.values import JSON, shorten
from aw_bridge_servers.embedded.discovery import LOAD_FAILED, LocalModel, idle_seconds

logger = logging.getLogger(__name__)


class Embedded(OpenAICompatible):
    """A client of the embedded model. It starts the model's process if none is running."""

    def __init__(self, name: str) -> None:
        self._local = LocalModel.named(name)
        idle_seconds()  # a bad value is better reported here than in the shared process's log
        super().__init__(self._local.source, Endpoint(""), self._local.identity)
        self._connecting = anyio.Lock()
        self._connected = False

    async def context_length(self) -> int | None:
        # There is no time limit here, since the answer comes only when the model has loaded.
        if self._listed is None:
            try:
                self._listed = (await self.served_models()).get(self.served_name, {})
            except TransientError:
                return None
        return await super().context_length()

    async def send(self, path: str, body: JSON | None = None) -> Response:
        async with self._connecting:
            if not self._connected:
                await self._connect()
        try:
            return await super().send(path, body)
        except TransientError:
            self._connected = False  # it went idle and exited, or it died: the retry starts another
            raise

    def failure(self, response: Response) -> ModelError:
        if response.status == LOAD_FAILED:
            return ModelError(chat.error_message(response.text))
        return super().failure(response)

    async def _connect(self) -> None:
        child: subprocess.Popen[bytes] | None = None
        while not await self._is_healthy():
            if child and child.returncode:
                log = self._local.file(".log")
                tail = shorten(log.read_text(errors="replace").strip()[-2000:], 600)
                raise ModelError(f"the embedded model's process failed (exit {child.returncode}). From {log}: {tail}")
            if (child is None or child.returncode == 0) and not self._is_running():
                child = self._start()
            await anyio.sleep(0.1)
        self._connected = True

    def _is_running(self) -> bool:
        locks = Locks(self._local.file(".lock"))
        if free := locks.try_acquire("serving"):
            locks.release("serving")
        return not free

    async def _is_healthy(self) -> bool:
        # The lock comes first: a dead process's port may by now be some other program's.
        if not self._is_running() or (address := self._local.address()) is None:
            return False
        self.endpoint = Endpoint(address.base_url, address.key)
        try:
            return (await super().send("health")).status == 200
        except TransientError:
            return False

    def _start(self) -> subprocess.Popen[bytes]:
        log = self._local.file(".log")
        logger.info("Starting the embedded model %s. The first start downloads it. Log: %s", self._local.source, log)
        with log.open("wb") as output:
            # It gets its own session and none of our pipes, or the MCP client would kill it with us, or wait for it.
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "aw_bridge_servers.embedded", self._local.source, self._local.identity],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                start_new_session=True,
            )
        threading.Thread(target=child.wait, daemon=True).start()
        return child
