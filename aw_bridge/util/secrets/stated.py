"""Finds the passwords that people state in a conversation."""

import re

_STATED = re.compile(
    r"""\bpass(?:word|phrase|code)
        (?:[ ](?:for|of|on)[ ]\S{1,64})?
        (?:[ ]?[:=] | [ ](?:is|was|to)(?:[ ]now)?:?) \s+
        ["'`]?([^\s"'`]{6,128})""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_A_PASSWORD = re.compile(
    r"""\D*                                # a word, as in "is incorrect"
      | \d+\+?-?(?:char|digit|day|month|year|bit).*
      | (?:sha|md|argon|base|pbkdf|utf|aes)-?\d+(?:id)?(?:-\w+)?
      | .*(?:://|\w[(\[]|@[\w-]+\.[a-z]{2}).*  # a link, code or an e-mail address
      | [$<{/~].*""",
    re.VERBOSE | re.IGNORECASE,
)


def stated_passwords(text: str) -> list[str]:
    """Return the passwords in sentences such as "my password is hunter22". Each has a digit, and is not short."""
    values = (value.rstrip(".,;:!?)") for value in _STATED.findall(text))
    return [value for value in values if len(value) >= 6 and not _NOT_A_PASSWORD.fullmatch(value)]
