"""Heuristics for which files and pieces of text are secret. They err on the side of hiding."""

import re
from fnmatch import fnmatchcase

MASK = "[redacted]"
SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf"),
    *(".htpasswd", ".git-credentials", ".dockercfg", ".s3cfg", ".boto", ".vault-token", "kubeconfig", ".*_history"),
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".password-store", ".secrets", "secrets", "gcloud"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.pem", "*.key", "*.p12", "*.pfx", "*.p8", "*.ppk"),
    *("*.jks", "*.keystore", "*.kdbx", "*.tfstate", "*.tfstate.*", "*.tfvars", "*.secret", "*.token"),
)
_DATA_FILE = re.compile(
    r"(?:.*[._-])?(?:secrets?|credentials?|passwords?|tokens?|service[_-]?account|api[_-]?keys?)(?:[._-][\w-]+)?"
    r"\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv|properties|xml|enc)"
    r"|\.?(?:secret|credentials?|passwords?|token|api[_-]?key)"
)
TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_TOKEN = re.compile(
    r"""-----BEGIN[ A-Z]{0,30}PRIVATE[ ]KEY(?s:.*?)(?:-----END[ A-Z]{0,30}PRIVATE[ ]KEY[ A-Z]{0,10}-----|\Z)
      | (?:\b|(?<=\\[nrt]))
        (?: (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35,} | gh[pousr]_\w{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
          | xox[abeprs]-[\w-]{16,} | [sr]k_live_\w{16,} | sk-(?=[\w-]{0,80}\d)[\w-]{20,} | hf_[A-Za-z0-9]{30,}
          | npm_[A-Za-z0-9]{36,} | pypi-AgE[\w-]{30,} | eyJ[\w-]{10,500}\.eyJ[\w-]{10,}(?:\.[\w-]*)? )""",
    re.VERBOSE,
)
_IN_URL = re.compile(
    r"(://[^\s/:@]{1,64}:)(?![$<{%*]|pass(?:word)?@)[^\s/@]{4,128}(?=@(?!localhost|127\.0\.0\.1|[\w.]*example\.))"
)
# A long value of letters and digits under a name such as API_KEY. Code that only passes a key along does not match.
_SETTING = re.compile(
    r"""((?:secret|token|passw(?:or)?d|(?:api|access|secret|private)[_-]?key)\\?["']?[ ]{0,4}[:=][ ]{0,4}\\?["']?)
        (?=[\w+/=-]{0,200}\d)(?=[\w+/=-]{0,200}[a-z])[\w+/=-]{16,}+(?![(\[]|\.\w)""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_NAME = (
    r"(?:passw(?:or)?d|secret|authorization|(?:api|access|secret|private)[_-]?key|(?:access|auth|refresh)[_-]?token)"
)
SURELY_SECRET = re.compile(f"{_SECRET_NAME}$", re.IGNORECASE)
"""Matches field names whose value is always a secret. A bare `key` or `token` may just identify a record or a page."""
_IN_JSON = re.compile(rf'({_SECRET_NAME}"\s*:\s*")(?:[^"\\]|\\.)++(?=")', re.IGNORECASE)
_IN_ANY_URL = re.compile(r"(://[^\s/:@]{0,64}:)(?![$<{*])[^\s/@]{1,128}(?=@)")
_BEARER = re.compile(r"\b((?i:Bearer |Authorization: Basic ))(?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{15,}[\w=]")
_OTHER_KEYS = re.compile(r"\b(?:sk-[\w-]{32,}|[sr]k_test_\w{16,})")
_CLUES = (
    *"key secret token passw authorization bearer :// akia asia aiza eyj xox sk- k_live_ k_test_".split(),
    *"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ npm_ pypi-".split(),
)
"""Every match of the patterns in `without_tokens` has one of these in lower case. A new pattern needs its clue here."""


def has_secret_name(name: str) -> bool:
    """Whether a file or a folder has a name that usually holds secrets, such as `.env` or `.ssh`."""
    name = name.lower()
    if name.endswith(TEMPLATE_SUFFIXES):
        return False
    return any(fnmatchcase(name, pattern) for pattern in SECRET_FILES) or _DATA_FILE.fullmatch(name) is not None


def holds_secret(text: str) -> bool:
    """Whether a text seems to contain a key, a token or a password."""
    return bool(_TOKEN.search(text) or _IN_URL.search(text) or _SETTING.search(text))


def without_tokens(text: str, mask: str) -> str:
    """Replace everything that looks like a key, a token or a password with `mask`."""
    if text.isascii() and not any(map(text.lower().__contains__, _CLUES)):  # this is much quicker than the patterns
        return text
    text = _OTHER_KEYS.sub(mask, _TOKEN.sub(mask, text))
    for labelled in (_IN_ANY_URL, _IN_JSON, _SETTING, _BEARER):
        text = labelled.sub(lambda found: found[1] + mask, text)
    return text
