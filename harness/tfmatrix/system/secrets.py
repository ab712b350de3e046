"""The one list of what a credential looks like, and the functions that hide them."""

import os
import re
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")

HIDDEN = "[hidden]"
SECRET_NAME = r"token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|account)[_-]?key"
SECRET_VARIABLE = re.compile(rf"{SECRET_NAME}|(?:^|_)(?:auth|key|pass|pat)$", re.IGNORECASE)
# A shorter value, such as `true`, is no credential and would blank out ordinary words.
SHORTEST_SECRET = 8
QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
VALUE = rf"(?:{QUOTED}|\S+)"
# A URL that was taken for a path has lost one of its slashes.
URL_START = r"(?:://|(?:(?<=http)|(?<=https)):[/\\](?![/\\]))"
# Each pattern is tried only on text that has one of its clues, in any case. Most logs have none.
URL_CLUES = ("://", "http:", "https:")
TOKEN_CLUES = (*(f"gh{c}_" for c in "pousr"), "github_pat_", "glpat-", "pypi-ag", "npm_", "hf_", "xox", "akia", "asia")
NAME_CLUES = ("token", "secret", "passw", "passphrase", "credent", "key")
# Each begins with a literal or is bounded, so that a flood of text takes linear time.
PATTERNS = [
    (clues, re.compile(pattern), replacement)
    for clues, pattern, replacement in (
        (["private key"], r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)", HIDDEN),
        # A URL's user and password. The password may hold an @, or a slash that should have been escaped.
        (URL_CLUES, rf"({URL_START})[^/\s]{{1,8000}}@", r"\1"),
        (URL_CLUES, rf"""({URL_START})[\w.-]{{1,255}}:(?!\d*[/\\])[^\s@'"]{{1,255}}@""", r"\1"),
        (URL_CLUES, rf"""({URL_START}[^\s?'"]{{1,2000}})\?[^\s'"`)]+""", r"\1"),
        # conda puts a token in a channel's path. Outside a URL, only its shape tells it from a folder's name.
        (["/t/"], rf"""({URL_START}[^/\s][^\s'"]{{0,2000}}?)/t/[\w-]+(?=/)""", r"\1"),
        (["/t/"], r"/t/(?=[a-zA-Z-]{0,200}\d)[a-zA-Z\d-]{20,200}/", f"/t/{HIDDEN}/"),
        (
            TOKEN_CLUES,
            r"(?:gh[pousr]_|github_pat_|glpat-|pypi-Ag|\b(?:npm_|hf_|xox[a-z]-|AKIA|ASIA))[\w-]{16,}",
            HIDDEN,
        ),
        (["eyj"], r"\beyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]+", HIDDEN),
        (["author"], r"""(?i)(authorization["']? ?[:=] *["']?(?:[a-z]+ )?)[^\s'"]+""", rf"\1{HIDDEN}"),
        (["bearer"], r"(?i)(\bbearer )[\w.~+/=-]{8,}", rf"\1{HIDDEN}"),
        (NAME_CLUES, rf"(?i)((?:{SECRET_NAME})=|--[\w-]{{0,30}}(?:{SECRET_NAME}) +){VALUE}", rf"\1{HIDDEN}"),
        (NAME_CLUES, rf"(?i)((?:[_-](?:{SECRET_NAME})|password): +){VALUE}", rf"\1{HIDDEN}"),
        # In quotes, so that a tool's JSON still parses.
        (NAME_CLUES, rf"""(?i)((?:{SECRET_NAME})["']\s*:\s*)(?:{QUOTED}|\w[^\s,}}]*)""", rf'\1"{HIDDEN}"'),
    )
]
ALL_CLUES = {clue for clues, _, _ in PATTERNS for clue in clues}


def redact(text: str) -> str:
    """Remove whatever looks like a credential: tokens, keys, and the passwords and query strings of URLs."""
    if found := set(filter(text.casefold().__contains__, ALL_CLUES)):
        for clues, pattern, replacement in PATTERNS:
            if not found.isdisjoint(clues):
                text = pattern.sub(replacement, text)
    return text


class SecretHider:
    """Redacts text for people to read, and also hides the values of this process's secret variables.

    A program's output is only redacted while a check reads it, since such a value may be an ordinary word.
    """

    def __init__(self) -> None:
        values = {value for name, value in os.environ.items() if SECRET_VARIABLE.search(name)}
        self._values = sorted((value for value in values if len(value) >= SHORTEST_SECRET), key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return redact(text)

    def data(self, value: Any) -> Any:
        """Hide the secrets in every string of a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.data(each) for each in value]
        if isinstance(value, dict):
            return {self.data(name): self.member(name, each) for name, each in value.items()}
        return value

    def member(self, name: str, value: Any) -> Any:
        """Hide the secrets in the value that a mapping has under this name."""
        return self.data(value)


def without_secrets(model: Model) -> Model:
    """A copy of a model, such as a check's report, with the secrets hidden in all its text."""
    return model.model_validate(SecretHider().data(model.model_dump()))
