"""People publish records, so nothing in them may identify a person or a machine."""

from __future__ import annotations

import contextlib
import functools
import getpass
import json
import os
import re
import socket
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from kerasect import places

SECRET_NAME = re.compile(r"TOKEN|PASSW|SECRET|CREDENTIAL|API_?KEY|ACCESS_KEY|_KEY$", re.IGNORECASE)
# The short name under which a probe reaches its own temporary folder.
_TEMPORARY = re.compile(r"/tmp/kerasect-[0-9a-f]{12}")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_IN_QUERY = re.compile(r"([?&][\w-]*(?:token|key|signature|password)=)[^&\s]+", re.I)
# By its last word, so that --max-tokens and --tokenizer are left alone.
_SECRET_FLAG = re.compile(
    r"(?:token|passw(?:or)?d|passphrase|pwd|secret|credentials?|auth"
    r"|(?:api|access|secret|private|wandb)[-_]?key|^--key)$",
    re.IGNORECASE,
)
_KNOWN_TOKEN = re.compile(
    r"\b(?:hf_|gh[pousr]_|github_pat_|sk-|xox[abp]-)[\w-]{20,}|\bAKIA\w{16}\b"
)
MASK = "***"
_INSTALLED = re.compile(
    r"<cache>[/\\](?:environments|layers)[/\\][\w.-]+[/\\]files(?:[/\\][\w./\\]*site-packages)?"
)
# These are words too, and identify nobody.
_COMMON_NAMES = {"root", "user", "admin", "runner", "ubuntu", "test", "localhost", "keras", "tf"}


def hide_credentials(text: str) -> str:
    text = _SECRET_IN_QUERY.sub(r"\1***", _LOGIN_IN_URL.sub("***@", text))
    text = _KNOWN_TOKEN.sub(MASK, text)
    for name in filter(_is_secret, os.environ):
        if len(value := os.environ.get(name, "")) >= 6 and not value.isdigit():
            text = text.replace(value, "***")
    return text


@functools.cache
def _is_secret(variable: str) -> bool:
    return bool(SECRET_NAME.search(variable))


def mask_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the arguments with the values of flags like --token masked, and those values."""
    masked, secrets = [], []
    for before, word in zip(["", *arguments], arguments, strict=False):
        name, equals, value = word.partition("=")
        if before.startswith("-") and _SECRET_FLAG.search(before) and not word.startswith("--"):
            name, equals, value = "", "", word
        elif not (equals and _SECRET_FLAG.search(name)):
            masked.append(word)
            continue
        masked.append(f"{name}{equals}{MASK}")
        secrets.append(value)
    return masked, secrets


def spellings(text: str) -> set[str]:
    """How a name may be printed: plainly, in JSON, by `repr` as text or bytes, or in a URL."""
    found = set()
    for form in {text, *(unicodedata.normalize(name, text) for name in ("NFC", "NFD"))}:
        raw = os.fsencode(form)
        found |= {form, json.dumps(form)[1:-1], repr(form)[1:-1], ascii(form)[1:-1]}
        found |= {repr(raw)[2:-1], quote(raw), quote(raw, safe="")}
    return found


class Scrubber:
    """Takes folders, user and host names, and credentials out of a text."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        """Paths inside `folders` are made relative to them."""
        known = {
            **{f"{folder}{os.sep}": "" for folder in folders},
            **{
                f"{Path('~', folder.relative_to(Path.home()))}{os.sep}": ""
                for folder in folders
                if Path.home() in folder.parents
            },
            str(Path.home()): "~",
            sys.base_prefix: "<python>",
            str(places.PACKAGE): "<kerasect>",
            str(places.cache()): "<cache>",
        }
        self._known = {
            spelling: new
            for old, new in known.items()
            if len(old) > 3
            for spelling in spellings(old)
        }
        choices = "|".join(
            re.escape(old) + (r"(?!\w)" if self._known[old] else "")
            for old in sorted(self._known, key=len, reverse=True)
        )
        self._places = re.compile(rf"(?:(?<!\w)|(?<=\\[nrt])|(?<=%\w\w))(?:{choices})")
        host = socket.gethostname()
        names = {host: "<host>", host.partition(".")[0]: "<host>"}
        with contextlib.suppress(KeyError, OSError):
            names[getpass.getuser()] = "<user>"
        self._names = {
            spelling: mask
            for name, mask in names.items()
            if len(name) > 2 and name.lower() not in _COMMON_NAMES
            for spelling in spellings(name)
        }

    def __call__(self, text: str, secrets: Iterable[str] = ()) -> str:
        for secret in secrets:
            # A very short value would be found everywhere.
            for spelling in spellings(secret) if len(secret) > 3 else ():
                text = text.replace(spelling, MASK)
        text = self._places.sub(lambda match: self._known[match[0]], hide_credentials(text))
        text = _TEMPORARY.sub("<tmp>", _INSTALLED.sub("<site-packages>", text))
        for name, mask in self._names.items():
            if name in text:
                text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", mask, text)
        return text
