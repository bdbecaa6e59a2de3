"""`--chat`: holding a conversation with a chat loop, through its stdin and its output."""

import re
from typing import TYPE_CHECKING

import anyio

from aw_bridge.runner.agents.command import AgentCommand, one_line
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.agents.output import plain
from aw_bridge.util.errors import InputError
from aw_bridge_servers.agent.process import WHOLE_BYTES, Capture

if TYPE_CHECKING:
    from aw_bridge_servers.agent.stdin_driver import StdinDriver

_TURN = "{task}"
_SETTLE_SECONDS, _MAX_SETTLE_CHECKS = 0.02, 50
_USUAL_PROMPT = re.compile(
    r"\W*(?:(?:you|user|human|me|query|input|prompt|message)\W*)?[>:\u276f\u00bb$]", re.IGNORECASE
)
_READS_TO_THE_END = (
    "The agent reads its stdin to the end before it replies, so it can't take the turns of a `user`. "
    "It has to read one line at a time."
)
_NEVER_READ = "With --chat the agent gets its task on stdin, and it ended without reading that."


class _Screen:
    """What a chat loop has printed on one stream since it was last looked at."""

    def __init__(self, stream: Capture) -> None:
        self._stream = stream
        self._seen_bytes = self._seen_chars = 0
        self._prompt = ""

    @property
    def has_news(self) -> bool:
        return self._stream.size > self._seen_bytes

    def skip_greeting(self) -> None:
        """Skip what the agent printed before the first turn. Its last line is taken for the agent's prompt."""
        self._prompt = _without_numbers(self._take().rstrip().rpartition("\n")[2])

    def take_reply(self) -> tuple[str, str]:
        """Return the new lines without the prompt, and any unfinished line that stands in the prompt's place."""
        lines, _, unfinished = self._take().rpartition("\n")
        if not unfinished.strip():
            earlier, _, last = lines.rstrip().rpartition("\n")
            return (earlier if earlier.strip() and _without_numbers(last) == self._prompt else lines).strip(), ""
        unfinished = unfinished.strip()
        if _without_numbers(unfinished) == self._prompt or _USUAL_PROMPT.fullmatch(unfinished):
            return lines.strip(), ""
        if self._prompt and unfinished.endswith(self._prompt):  # a streamed reply may lack its last line break
            return f"{lines}\n{unfinished.removesuffix(self._prompt)}".strip(), ""
        return lines.strip(), unfinished

    def _take(self) -> str:
        whole = self._stream.whole or ""
        new, self._seen_bytes, self._seen_chars = whole[self._seen_chars :], self._stream.size, len(whole)
        return plain(new)


class Chat:
    """Types each turn of the user as one line, and gives the user the agent's reply.

    The conversation takes the place of the --stdin line that has {task}. With no such line, it comes before them all.
    """

    def __init__(self, launcher: AgentLauncher, command: AgentCommand, filled: AgentCommand) -> None:
        self._launcher, self._session = launcher, launcher.session
        self._stdout, self._stderr = _Screen(launcher.stdout), _Screen(launcher.stderr)
        at = next((at for at, line in enumerate(command.stdin) if _TURN in line), None)
        self._template = _TURN if at is None else command.stdin[at]
        self._before, self._after = ([], filled.stdin) if at is None else (filled.stdin[:at], filled.stdin[at + 1 :])
        self._is_started_with_prompt = at is None and any(_TURN in word for word in command.words)
        self._owes_reply = self._is_started_with_prompt

    async def hold(self, stdin: "StdinDriver") -> None:
        """Hold the conversation, and type the other lines. Return when the agent only waits for more."""
        session, turn = self._session, self._session.conversation.open()
        if not self._is_started_with_prompt:
            for line in self._before:
                await stdin.wait_until_ready()
                await stdin.type_line(line)
            await stdin.wait_until_ready()
            await self._settle()
            self._stdout.skip_greeting()
            self._stderr.skip_greeting()
            self._launcher.replies.take_model_text()
        while turn is not None:
            if not self._owes_reply:
                self._owes_reply = True
                await stdin.type_line(self._template.replace(_TURN, one_line(turn)))
            await stdin.wait_for_reply(self._has_replied)
            if stdin.reads_to_eof:
                if session.conversation.user:
                    return session.refuse(InputError(_READS_TO_THE_END))
                return await stdin.type(self._after)
            await self._settle()
            reply, is_question = self._take_reply()
            turn = await session.conversation.respond(reply, is_question=is_question)
            # The line after an unanswered question would be taken for its answer.
            if turn is None and (is_question or session.status or not self._after):
                return None
        return await stdin.type(self._after)

    def note_exit(self, code: int, stdin: "StdinDriver") -> None:
        """Take what the agent said before it exited as its last reply."""
        conversation, session = self._session.conversation, self._session
        has_read = self._is_started_with_prompt or (self._owes_reply and not stdin.has_unread())
        if not (code or has_read or conversation.replies or session.status):
            session.refuse(InputError(_NEVER_READ + self._launcher.describe_ending()))
        elif self._owes_reply and (reply := self._take_reply()[0]):
            conversation.note_reply(reply)

    def _has_replied(self) -> bool:
        screen = self._stderr if self._launcher.replies.flag == "stderr" else self._stdout
        return screen.has_news or bool(self._launcher.replies.model.last_text)

    def _take_reply(self) -> tuple[str, bool]:
        """Return the reply to the last turn, and whether the agent has stopped at a question of its own."""
        launcher, self._owes_reply = self._launcher, False
        if max(launcher.stdout.size, launcher.stderr.size) > WHOLE_BYTES:
            self._session.end("truncated", f"it printed over {WHOLE_BYTES >> 20} MiB")
        source, model_text = launcher.replies.flag, launcher.replies.take_model_text() or ""
        printed, question = (self._stderr if source == "stderr" else self._stdout).take_reply()
        text = model_text if source == "model" else printed if source else model_text or printed
        if question and text.endswith(question):  # the model's own last line, printed without a line break
            return text, False
        return f"{text}\n{question}".strip(), question.endswith(("?", ":", ")", "]", ">"))

    async def _settle(self) -> None:
        """Wait for the output and the model replies that are still on their way when the agent asks for a line."""
        launcher, before = self._launcher, None
        for _ in range(_MAX_SETTLE_CHECKS):
            await self._session.model_requests.idle()
            await self._session.clock.pauses.idle()
            if before == (before := (launcher.stdout.size, launcher.stderr.size)):
                return
            await anyio.sleep(_SETTLE_SECONDS)


def _without_numbers(prompt: str) -> str:
    """Return a prompt without the numbers that may change in it, such as a count of turns."""
    return re.sub(r"\d+", "0", prompt.strip())
