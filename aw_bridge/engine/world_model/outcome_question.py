"""Asking the world model whether a call failed, where its reply left that unclear."""

import re

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.results.failures import is_marked
from aw_bridge.engine.results.reading import UnclearOutcomeError
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.models.model import Message
from aw_bridge.util.values import JSON, as_code, as_mapping, parse_container, shorten

SCHEMA: JSON = {
    "type": "object",
    "properties": {"outcome": {"enum": ["failed", "succeeded"]}},
    "required": ["outcome"],
    "additionalProperties": False,
}
_ROLE = (
    "You are shown a tool call and the server's reply. Say in one word whether the call failed or succeeded. "
    "It failed if the server refused it or could not carry it out. It succeeded if the server did what was asked, "
    "also if a search found nothing, or if what was read tells of some other failure."
)
_EXAMPLES = (
    ('book_room(room="K4")', "Room K4 is already taken on that day.", "failed"),
    ('search_guests(name="Pia")', "No guests match.", "succeeded"),
    ('get_room(room="Q8")', "There is no room Q8", "failed"),
    ('cancel_booking(id="b2")', "Booking b2 is cancelled. No fee was charged.", "succeeded"),
    ('send_invoice(id="b5")', "Could not send it: the guest has no address", "failed"),
    ('read_log(name="boiler")', "Error: pressure low at 04:10\nRestarted at 04:12", "succeeded"),
    ('check_in(id="b9")', "Only paid bookings can be checked in.", "failed"),
    ('add_note(text="Lift not working")', "Added the note: Lift not working", "succeeded"),
)
_WORD = re.compile(r"\W*(fail|succe)", re.IGNORECASE)


def outcome_prompt(call: Call, unclear: UnclearOutcomeError) -> Prompt:
    """Build the prompt that asks whether a call failed. It has no history, so it is short in any episode."""
    opening = [Message(role="system", content=_ROLE)]
    for code, reply, outcome in _EXAMPLES:
        opening += [Message(role="user", content=_question(code, reply)), Message(role="assistant", content=outcome)]
    question = _question(shorten(as_code(call.tool.name, call.arguments), 400), shorten(unclear.text, 500))
    return Prompt(opening, [], agentworld.without_control_tokens(question), is_standalone=True)


def _question(code: str, reply: str) -> str:
    return f"Call: {code}\nReply: {reply}\nHas the call failed or succeeded?"


def says_it_failed(reply: str) -> bool | None:
    """Return whether the model's reply says that the call failed, or None if it does not say.

    Instead of answering in a word, a model may repeat its result, this time marked as an error.
    """
    fields = as_mapping(parse_container(reply))
    if isinstance(flag := fields.get("isError"), bool):
        return flag
    if word := _WORD.match(str(fields.get("outcome", reply))):
        return word[1].lower() == "fail"
    return is_marked(reply) or None
