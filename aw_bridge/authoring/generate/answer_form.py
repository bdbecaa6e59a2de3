"""How a generated task asks for an answer that an `items` check can read."""

import re


def answer_form(values: int) -> str:
    blanks = "; ".join(["..."] * values)
    return f'End with a line "Answer: {blanks}".'


def without_form(prompt: str) -> str:
    return re.sub(r' End with a line "Answer: [.; ]+"\.$', "", prompt)
