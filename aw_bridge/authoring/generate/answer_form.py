"""How a generated task asks for an answer that an `items` check can read."""

import re


def answer_form(values: int) -> str:
    """Return the sentence that asks for a final line with this many values."""
    blanks = "; ".join(["..."] * values)
    return f'End with a line "Answer: {blanks}".'


def without_form(prompt: str) -> str:
    """Remove the sentence of `answer_form` from the end of a prompt."""
    return re.sub(r' End with a line "Answer: [.; ]+"\.$', "", prompt)
