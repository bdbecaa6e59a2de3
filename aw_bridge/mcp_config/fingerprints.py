"""Knowing a real server again by how it is launched, without keeping any of its secrets.

A fingerprint is `LABEL@DIGEST`, then `&NAME=DIGEST` for each setting that tells it from a server which is launched
the same way. Only `LABEL@*` goes by the label. Worlds keep fingerprints, so what goes into a digest must never change:
that is why this module has its own idea of a secret.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PurePath
from urllib.parse import parse_qsl, quote, urlsplit

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.util.values import digest

_HIDDEN = "*"
_FOLDER = "."
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|apikey|credential|authorization"
    r"|(?:keys?|pass|pwd?|auth|bearer|cookie|creds|sig|signature|(?<![a-z])pat)(?![a-z])",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SETTING = re.compile(r"(-{0,2}[A-Za-z][\w.-]*)(=|: ?(?!/))(.*)", re.DOTALL)
_SCRIPT = re.compile(r"\.(?:py|[cm]?[jt]s|sh|jar|rb)$")
_PACKAGE = re.compile(r"[@\w.~/][\w@./:=-]*")
_LAUNCHERS = "python node npx uv uvx pipx bun bunx deno docker podman npm pnpm tsx sh bash env".split()
_SAYS_NOTHING = {"", *"run exec tool dlx start server main __main__ index app cli src dist build www api mcp".split()}


def fingerprints(launch: Launch, others: Iterable[Launch] = (), *, strict: bool = False) -> list[str]:
    """One holds from any folder of this machine, and one from the current folder of any copy of the project.

    `strict` is for a server that may be left real: the same command with other settings may be the production one.
    """
    digests, settings = _digests(launch), _settings(launch)
    rivals = [_settings(other) for other in others if other is not launch and _digests(other)[0] == digests[0]]
    telling = {name for rival in rivals for name in {*settings, *rival} if rival.get(name) != settings.get(name)}
    telling |= settings.keys() - launch.inherited - {_FOLDER} if strict else set()
    conditions = "".join(f"&{name}={_short(settings.get(name))}" for name in sorted(telling))
    return [f"{label(launch)}@{known}{conditions}" for known in digests]


def match_score(launch: Launch, stored: Iterable[str]) -> int:
    """0 if no fingerprint fits. More for one that says more. `LABEL@*` fits whatever has that label."""
    digests, settings = _digests(launch), _settings(launch)
    best = 0
    for fingerprint in stored:
        name, _, rest = fingerprint.strip().rpartition("@")
        known, *conditions = rest.split("&")
        pairs = [condition.partition("=") for condition in conditions]
        fits = known in digests or (known == "*" and name == label(launch))
        if fits and all(_short(settings.get(key)) == value for key, _, value in pairs):
            best = max(best, 1 + (known != "*") + len(conditions))
    return best


def label(launch: Launch) -> str:
    """A name for the server: that of its script, its package or its host."""
    if launch.transport != "stdio":
        host, _, port = urlsplit(_url(launch.url)).netloc.rpartition(":")
        is_address = not re.search("[g-z]", host)
        names = [f"port-{port}"] if is_address else host.split(".")[-2::-1] or [host]
    else:
        program, *words = _words(launch, Path.cwd())
        scripts = [word for word in words if _SCRIPT.search(word)]
        packages = sorted(filter(_PACKAGE.fullmatch, words), key=lambda word: not re.search("mcp|server", word))
        not_settings = [word for word in packages if "=" not in word.partition("==")[0]]
        chosen = (scripts or not_settings) if program in _LAUNCHERS else []
        parts = [part for word in chosen for part in reversed(PurePath(_SCRIPT.sub("", word)).parts)]
        names = [*(re.split("[@:=]", part.lstrip("@"))[0] for part in parts), program]
    return slug(next((name for name in names if name not in _SAYS_NOTHING), "server"))


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:60] or "server"


def described(launch: Launch) -> str:
    """For messages."""
    return " ".join(_words(launch, Path.cwd())) if launch.transport == "stdio" else _url(launch.url)


def _digests(launch: Launch) -> list[str]:
    views = [_words(launch, None), _words(launch, Path.cwd())] if launch.transport == "stdio" else [_url(launch.url)]
    return list(dict.fromkeys(map(_short, views)))


def _short(value: object) -> str:
    return digest(value)[:8]


def _words(launch: Launch, base: Path | None) -> list[str]:
    program = re.sub(r"^python[\d.]*$", "python", re.sub(r"\.(exe|cmd)$", "", PurePath(launch.command[0]).name))
    return [program, *_arguments(launch, base)]


def _arguments(launch: Launch, base: Path | None) -> Iterator[str]:
    for before, word in pairwise(launch.command):
        if (
            re.fullmatch(r"--?[\w-]+", before)
            and _SECRET_NAME.search(before)
            and not _SCRIPT.search(word)
            and not word.startswith("--")
        ):
            yield _HIDDEN
        elif setting := _SETTING.fullmatch(word):
            name, sign, value = setting.groups()
            yield name + sign + (_HIDDEN if _SECRET_NAME.search(name) else _value(value, launch, base))
        else:
            yield _value(word, launch, base)


def _value(word: str, launch: Launch, base: Path | None) -> str:
    if re.match(r"[a-z][\w+]*://", word):
        return _url(word)
    if re.search(r"\b(?:password|pwd|token|secret|key)\s*=", word, re.IGNORECASE):  # a connection string
        return _HIDDEN
    is_path = word in (".", "..") or _SCRIPT.search(word) or ("/" in word and not word.startswith(("@", "-")))
    if not is_path:
        return _HIDDEN if _RANDOM.search(word) else word
    path = Path(os.path.realpath(Path(launch.cwd or ".", os.path.expanduser(word))))  # noqa: PTH111 (it never raises)
    for folder, mark in ((base, "."), (Path.home(), "~")) if base else ():
        if path.is_relative_to(folder := folder.resolve()):
            return _without_tokens(f"{mark}/{path.relative_to(folder).as_posix()}")
    return _without_tokens(path.as_posix())


def _without_tokens(path: str) -> str:
    return "/".join(_HIDDEN if _RANDOM.search(part) else part for part in path.split("/"))


def _url(url: str) -> str:
    scheme, _, rest = url.strip().partition("://")
    host, _, path = re.split("[?#]", re.sub(r"^[^/?#]*@|^[^/:]*:[^@]*@", "", rest))[0].partition("/")
    host = re.sub(r"^(?:localhost|0\.0\.0\.0|\[::1\])(?=:|$)", "127.0.0.1", host.lower())
    port = "" if re.search(r":\d+$", host) else {"http": ":80", "https": ":443"}.get(scheme.lower(), "")
    return f"{scheme.lower()}://{host}{port}/{_without_tokens(path.rstrip('/'))}"


def _settings(launch: Launch) -> dict[str, str]:
    """What else may tell two servers apart."""
    headers = {name.lower(): value for name, value in launch.headers.items()}
    given = dict(parse_qsl(launch.url.partition("?")[2])) | headers | launch.env
    plain = {name: value for name, value in given.items() if not _SECRET_NAME.search(name)}
    folder = {_FOLDER: _value(".", launch, Path.cwd())} if launch.transport == "stdio" else {}
    return {
        quote(name, safe="", errors="replace"): _value(value, launch, Path.cwd()) for name, value in plain.items()
    } | folder
