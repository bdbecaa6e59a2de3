"""Recognising a real server by how it is launched, without storing any of its secrets.

A fingerprint is `LABEL@DIGEST`, followed by `&NAME=DIGEST` for each setting that distinguishes the server from another
with the same command. The label is only matched in the form `LABEL@*`. Worlds store fingerprints, so the input of a
digest must never change. That is why this module has its own definition of a secret.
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
_GENERIC_NAMES = {"", *"run exec tool dlx start server main __main__ index app cli src dist build www api mcp".split()}


def fingerprints(launch: Launch, others: Iterable[Launch] = (), *, strict: bool = False) -> list[str]:
    """Return a server's fingerprints, with the settings that distinguish it from the `others`.

    A command gets up to two. One matches from any folder of this machine, and the other from the current folder of any
    copy of the project.

    `strict` includes all of the server's own settings. It is for a server that may be left real, since the same command
    with other settings may start the production server.
    """
    digests, settings = _digests(launch), _settings(launch)
    similar = [_settings(other) for other in others if other is not launch and _digests(other)[0] == digests[0]]
    differing = {name for peer in similar for name in {*settings, *peer} if peer.get(name) != settings.get(name)}
    differing |= settings.keys() - launch.inherited - {_FOLDER} if strict else set()
    conditions = "".join(f"&{name}={_short_digest(settings.get(name))}" for name in sorted(differing))
    return [f"{label(launch)}@{known}{conditions}" for known in digests]


def match_score(launch: Launch, stored: Iterable[str]) -> int:
    """Return 0 if none of the stored fingerprints matches the launch, and a higher score for a more specific match.

    `LABEL@*` matches any server with that label.
    """
    digests, settings = _digests(launch), _settings(launch)
    best = 0
    for fingerprint in stored:
        name, _, rest = fingerprint.strip().rpartition("@")
        known, *conditions = rest.split("&")
        pairs = [condition.partition("=") for condition in conditions]
        fits = known in digests or (known == "*" and name == label(launch))
        if fits and all(_short_digest(settings.get(key)) == value for key, _, value in pairs):
            best = max(best, 1 + (known != "*") + len(conditions))
    return best


def label(launch: Launch) -> str:
    """Derive a name for a server from its script, its package or its host."""
    if launch.transport != "stdio":
        host, _, port = urlsplit(_normalize_url(launch.url)).netloc.rpartition(":")
        is_address = not re.search("[g-z]", host)
        names = [f"port-{port}"] if is_address else host.split(".")[-2::-1] or [host]
    else:
        program, *words = _normalize_command(launch, Path.cwd())
        scripts = [word for word in words if _SCRIPT.search(word)]
        packages = sorted(filter(_PACKAGE.fullmatch, words), key=lambda word: not re.search("mcp|server", word))
        not_settings = [word for word in packages if "=" not in word.partition("==")[0]]
        chosen = (scripts or not_settings) if program in _LAUNCHERS else []
        parts = [part for word in chosen for part in reversed(PurePath(_SCRIPT.sub("", word)).parts)]
        names = [*(re.split("[@:=]", part.lstrip("@"))[0] for part in parts), program]
    return slug(next((name for name in names if name not in _GENERIC_NAMES), "server"))


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:60] or "server"


def describe_launch(launch: Launch) -> str:
    """Describe a launch for use in messages, with its secrets hidden."""
    is_command = launch.transport == "stdio"
    return " ".join(_normalize_command(launch, Path.cwd())) if is_command else _normalize_url(launch.url)


def _digests(launch: Launch) -> list[str]:
    if launch.transport != "stdio":
        return [_short_digest(_normalize_url(launch.url))]
    return list(dict.fromkeys(_short_digest(_normalize_command(launch, base)) for base in (None, Path.cwd())))


def _short_digest(value: object) -> str:
    return digest(value)[:8]


def _normalize_command(launch: Launch, base: Path | None) -> list[str]:
    """Return the command's words with secrets hidden and paths normalised. Paths are absolute if `base` is None."""
    program = re.sub(r"^python[\d.]*$", "python", re.sub(r"\.(exe|cmd)$", "", PurePath(launch.command[0]).name))
    return [program, *_normalize_arguments(launch, base)]


def _normalize_arguments(launch: Launch, base: Path | None) -> Iterator[str]:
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
            yield name + sign + (_HIDDEN if _SECRET_NAME.search(name) else _normalize_value(value, launch, base))
        else:
            yield _normalize_value(word, launch, base)


def _normalize_value(word: str, launch: Launch, base: Path | None) -> str:
    if re.match(r"[a-z][\w+]*://", word):
        return _normalize_url(word)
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


def _normalize_url(url: str) -> str:
    scheme, _, rest = url.strip().partition("://")
    host, _, path = re.split("[?#]", re.sub(r"^[^/?#]*@|^[^/:]*:[^@]*@", "", rest))[0].partition("/")
    host = re.sub(r"^(?:localhost|0\.0\.0\.0|\[::1\])(?=:|$)", "127.0.0.1", host.lower())
    port = "" if re.search(r":\d+$", host) else {"http": ":80", "https": ":443"}.get(scheme.lower(), "")
    return f"{scheme.lower()}://{host}{port}/{_without_tokens(path.rstrip('/'))}"


def _settings(launch: Launch) -> dict[str, str]:
    """Return the settings that may distinguish servers with one command or URL, leaving out the secret ones."""
    headers = {name.lower(): value for name, value in launch.headers.items()}
    given = dict(parse_qsl(launch.url.partition("?")[2])) | headers | launch.env
    plain = {name: value for name, value in given.items() if not _SECRET_NAME.search(name)}
    folder = {_FOLDER: _normalize_value(".", launch, Path.cwd())} if launch.transport == "stdio" else {}
    return {
        quote(name, safe="", errors="replace"): _normalize_value(value, launch, Path.cwd())
        for name, value in plain.items()
    } | folder
