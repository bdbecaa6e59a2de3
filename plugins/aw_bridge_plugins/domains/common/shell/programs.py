"""What well-known programs do to files. Any other program may do anything."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge_plugins.domains.common.shell.words import ANY_WORD, UnclearError, Word

Kind: TypeAlias = Literal["rewrite", "anything", "create", "link"]


class Effect(NamedTuple):
    """A change that a program may make at a path."""

    kind: Kind
    path: Word
    source: Word | None = None
    """What is copied, moved or linked. If `path` is a folder, only the entry of the same name in it is affected."""


_READERS = re.compile(
    r""" : | \[ | test | true | false | echo | printf | seq | expr | sleep | wait | clear | exit | read | set | shopt
       | ls | cat | tac | nl | head | tail | wc | [efz]?grep | zcat | cut | tr | rev | paste | join | comm | fold | fmt
       | column | diff | cmp | od | hexdump | strings | base64 | jq | (?:md5|sha\d+|ck)sum | stat | file | du | df
       | pwd | basename | dirname | realpath | readlink | which | whereis | type | help | printenv | locale | tty
       | whoami | id | groups | who | w | uname | hostname | arch | nproc | lscpu | lsblk | date | cal | uptime | free
       | less | more | ps | pgrep | jobs | lsof | ss | netstat | ping | dig | nslookup | host | getent """,
    re.VERBOSE,
)
_HARMLESS_SUBCOMMANDS = {
    **dict.fromkeys(("pip", "pip3"), ("list", "show", "freeze", "check")),
    "npm": ("ls", "list", "view"),
    "docker": ("ps", "images", "logs", "inspect", "version"),
    "systemctl": ("status", "is-active", "is-enabled", "list-units"),
}
_HAS_VERSION = re.compile(r"python[\d.]*|pip3?|pytest|node|npm|git|bash|make|gcc|g\+\+|java|cargo|rustc|ruby|docker")
_WRAPPERS = ("sudo", "time", "nice", "command", "builtin", "env", "timeout")
_XARGS_OPTION = re.compile(r"-[0r]|-n\d*|\d+|-I\{\}")
_GIT_READERS = {"status", "diff", "log", "show", "blame", "grep", "ls-files", "ls-tree", "rev-parse", "describe"}
_GIT_BOOKKEEPING = {"add", "commit", "branch", "tag", "fetch", "remote"}
# A line address, then printing, deleting or one substitution. Other commands, such as w and e, write or run things.
_SED_ADDRESS = r"(?:\d++(?:~\d++)?|\$|\+\d++|/(?:[^/\\\n]|\\.)*+/I?)"
_SED_PLAIN = re.compile(
    rf"""(?: [\s;{{}}]*+ (?:{_SED_ADDRESS}(?:,{_SED_ADDRESS})?)?+ [ !]*+
             (?: [pdq=NnDPGgHhx{{] | [aic][^\n]*+
               | s([/|#,:@]) (?:(?!\1)[^\\\n]|\\.)*+ \1 (?:(?!\1)[^\\\n]|\\.)*+ \1 [gpiImM\d]*+ ) )* [\s;}}]*+""",
    re.VERBOSE,
)
_MAX_SCRIPT_CHARS = 2000
_PATH_WITH_VARIABLE = re.compile(r'"?(?:~|\$PWD|\$HOME|\$\(pwd\))"?(?:/[\w./*-]*)?"?')


def effects(words: Sequence[Word]) -> list[Effect]:
    """Return what a program may do to files, given its name and arguments. Raises UnclearError if that is unknown."""
    name, arguments = program_name(words[0]), words[1:]
    texts = [word.text for word in arguments]
    if _READERS.fullmatch(name) or (texts in (["--version"], ["--help"], ["-V"]) and _HAS_VERSION.fullmatch(name)):
        return []
    if texts and texts[0] in _HARMLESS_SUBCOMMANDS.get(name, ()):
        return []
    if name not in _RULES or any(len(word.text) > _MAX_SCRIPT_CHARS for word in arguments if name != "git"):
        raise UnclearError
    # A variable could hold an option, such as sort's -o. For git, the subcommand alone decides.
    if name != "git" and any(word.is_dynamic and not _PATH_WITH_VARIABLE.fullmatch(word.text) for word in arguments):
        raise UnclearError
    return _RULES[name](arguments)


def program_name(word: Word) -> str:
    """Return the name of the standard program that a word starts, or "". `/bin/cat` is standard, and `./cat` is not."""
    folder, name = posixpath.split(word.text)
    is_plain = not word.is_dynamic and folder in ("", "/bin", "/usr/bin", "/sbin", "/usr/sbin")
    return name if is_plain else ""


def strip_wrappers(words: Sequence[Word]) -> Sequence[Word]:
    """Return the command that `sudo`, `timeout 5` or a similar wrapper would start."""
    while len(words) > 1:
        name, rest = program_name(words[0]), words[1:]
        if name in _WRAPPERS and any(word.text == "cd" for word in rest[:2]):
            return [ANY_WORD]  # with some of these wrappers `cd` changes the shell's folder, and with some not
        if name == "timeout" and len(rest) > 1 and not rest[0].is_option:
            words = rest[1:]
        elif name == "xargs":
            start = next((i for i, word in enumerate(rest) if not _XARGS_OPTION.fullmatch(word.text)), 0)
            words = [*rest[start:], ANY_WORD]
        elif name == "command" and rest[0].text in ("-v", "-V"):
            return [Word("which"), *rest[1:]]
        elif name in _WRAPPERS and name != "timeout" and not rest[0].is_option:
            words = [Word("env"), *rest[1:]] if name == "env" and "=" in rest[0].text else rest
        else:
            break
    return [Word("printenv")] if [word.text for word in words] == ["env"] else words


def _operands(arguments: Sequence[Word], flags: str, valued: str = "") -> list[Word]:
    """Return the words that are not options.

    Raises UnclearError unless every option is one of the letters in `flags`, or in `valued` and followed by a value.
    """
    operands: list[Word] = []
    words = iter(arguments)
    for word in words:
        if word.text == "--":
            operands += words
        elif not word.is_option:
            operands.append(word)
        elif word.text not in ("--force", "--recursive", "--verbose"):
            rest = word.text[1:].lstrip(flags)
            if rest and rest[0] not in valued:
                raise UnclearError
            if len(rest) == 1:
                next(words, None)
    return operands


def _affects(kind: Kind, flags: str, valued: str = "", skip: int = 0) -> Callable[[Sequence[Word]], list[Effect]]:
    """Return the rule for a program that has this kind of effect on each operand but the first `skip`."""
    return lambda arguments: [Effect(kind, word) for word in _operands(arguments, flags, valued)[skip:]]


def _reads_unless(pattern: str) -> Callable[[Sequence[Word]], list[Effect]]:
    """Return the rule for a program that only reads, unless an argument matches `pattern`."""

    def rule(arguments: Sequence[Word]) -> list[Effect]:
        if any(re.search(pattern, word.text) for word in arguments):
            raise UnclearError
        return []

    return rule


def _copy(arguments: Sequence[Word]) -> list[Effect]:
    *sources, target = _operands(arguments, "adfinprRuv") or [ANY_WORD]
    return [Effect("anything", target, source) for source in sources]


def _move(arguments: Sequence[Word]) -> list[Effect]:
    copies = _copy(arguments)
    return copies + [Effect("anything", copy.source) for copy in copies if copy.source]


def _link(arguments: Sequence[Word]) -> list[Effect]:
    operands = _operands(arguments, "sfnv")
    if len(operands) != 2:
        operands.append(Word("."))
    *sources, target = operands
    # A symbolic link's source is read from where the link is, and a hard link's from the working folder.
    folders = ("", posixpath.dirname(target.text), target.text)
    linked = [source._replace(text=posixpath.join(folder, source.text)) for source in sources for folder in folders]
    return [*(Effect("link", target, source) for source in sources), *(Effect("link", source) for source in linked)]


def _sed(arguments: Sequence[Word]) -> list[Effect]:
    scripts, files, suffix = [], [], None
    words = iter(arguments)
    for word in words:
        if in_place := re.fullmatch(r"(?:-[nErsuz]*i|--in-place=?)([\w.~-]*)", word.text):
            suffix = in_place[1]
        elif re.fullmatch(r"-[nErsuz]*e", word.text):
            scripts.append(next(words, ANY_WORD))
        elif not word.is_option:
            files.append(word)
        elif not re.fullmatch(r"-[nErsuz]+|--quiet", word.text):
            raise UnclearError
    if not scripts:
        scripts, files = files[:1], files[1:]
    if not all(_SED_PLAIN.fullmatch(script.text) for script in scripts):
        raise UnclearError
    ends = () if suffix is None else dict.fromkeys(("", suffix))
    return [Effect("rewrite", file._replace(text=file.text + end)) for file in files for end in ends]


def _find(arguments: Sequence[Word]) -> list[Effect]:
    for i, word in enumerate(arguments):
        runs = word.text in ("-exec", "-execdir", "-ok", "-okdir")
        if runs and not _READERS.fullmatch(program_name([*arguments, ANY_WORD][i + 1])):
            raise UnclearError
    return _reads_unless(r"^-(?:delete|fprint|fls)")(arguments)


def _git(arguments: Sequence[Word]) -> list[Effect]:
    texts = [word.text for word in arguments if word.text not in ("--no-pager", "-P")]
    folder = "."
    while len(texts) > 2 and (texts[0] == "-C" or (texts[0] == "-c" and texts[1].startswith(("user.", "color.")))):
        folder, texts = texts[1] if texts[0] == "-C" else folder, texts[2:]
    if texts[:2] in (["stash", "list"], ["stash", "show"]) or re.match(r"config (?:--\w+ )*user\.", " ".join(texts)):
        return []
    if texts and texts[0] in _GIT_READERS:
        return _reads_unless(r"^--output|^-O|^--open")(arguments)
    new_branch = len(texts) == 3 and texts[:2] in (["checkout", "-b"], ["switch", "-c"])
    if texts and (texts[0] in _GIT_BOOKKEEPING or new_branch):
        return []
    if texts in (["init"], ["init", "-q"]) and not any(word.is_dynamic for word in arguments):
        return [Effect("anything", Word(f"{folder}/.git"))]
    raise UnclearError


_RULES: dict[str, Callable[[Sequence[Word]], list[Effect]]] = {
    "rm": _affects("anything", "dfiIrRv"),
    "rmdir": _affects("anything", "v"),
    "unlink": _affects("anything", ""),
    "mkdir": _affects("create", "pv", "m"),
    "touch": _affects("create", "acm", "drt"),
    "tee": _affects("rewrite", "ai"),
    "truncate": _affects("rewrite", "c", "s"),
    "chmod": _affects("rewrite", "Rfv", skip=1),
    "chown": _affects("rewrite", "Rfhv", skip=1),
    "uniq": _affects("rewrite", "cdiu", "fsw", skip=1),
    "xxd": _affects("rewrite", "abipru", "cgls", skip=1),
    "cp": _copy,
    "mv": _move,
    "ln": _link,
    "sed": _sed,
    "find": _find,
    "git": _git,
    "sort": _reads_unless(r"^-[a-zA-Z]*o|^--(?:o|com)"),
    "tree": _reads_unless(r"^-[a-zA-Z]*[oR]"),
    "rg": _reads_unless(r"^--pre"),
    "awk": _reads_unless(r"(?s)^-[^Fv]|system|getline|@|\bprint.*[>|]"),
    "curl": _reads_unless(
        r"^-[a-zA-Z#]*[oODcKJ]|^--(?:out|remote|dump|cookie-jar|trace|config|stderr|etag|libcurl)|%output"
    ),
}
