"""Regular expressions that users write. They run on RE2, which never backtracks, so that no text can make one hang."""

from typing import Any


def compile_re2(pattern: str) -> Any:
    """Compile a pattern for use on UTF-8 bytes. Raises ValueError, with the reason, if RE2 can't read it."""
    import re2  # slow to import, and few worlds need it

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"this is no RE2 pattern, which has no look-around or back-reference ({reason})") from None
