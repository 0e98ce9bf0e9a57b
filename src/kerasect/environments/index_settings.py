"""Which package indexes the user has chosen, read as uv reads them."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kerasect.errors import BadInput
from kerasect.privacy import hide_credentials

PYPI = "https://pypi.org/simple"
# Where packages come from, and how to get there. Other settings could change what is installed.
_PLACES = ("index-url", "extra-index-url", "find-links", "cache-dir")
_KEPT = (
    *_PLACES,
    *("index", "no-index", "index-strategy", "offline", "keyring-provider"),
    *("native-tls", "system-certs", "allow-insecure-host", "http-proxy", "https-proxy", "no-proxy"),
    *("python-install-mirror", "python-downloads-json-url"),
)


@dataclass(frozen=True)
class IndexSettings:
    """Where packages come from."""

    indexes: tuple[str, ...]
    """In the order in which uv asks them."""
    find_links: tuple[str, ...]
    from_pip: dict[str, str]
    """What only pip was told of, as uv's variables. uv would ignore it, so we pass it on."""
    offline: bool

    def hide(self, text: str) -> str:
        """Take the addresses of these indexes out of a message."""
        for address in (*self.indexes, *self.find_links):
            bare = re.sub(r"^\w+://(?:[^/]*@)?", "", address)
            start = bare.partition("/")[0] or bare
            if len(start) > 3 and start in text:
                scheme_and_login = r"(?:\b\w{1,20}://(?:[^/\s]*@)?)?"
                text = re.sub(rf"{scheme_and_login}{re.escape(start)}[^\s`)]*", "<index>", text)
        return hide_credentials(text)


def read() -> IndexSettings:
    variable = os.environ.get
    extra = f"{variable('UV_INDEX', '')} {variable('UV_EXTRA_INDEX_URL', '')}".split()
    default = variable("UV_DEFAULT_INDEX") or variable("UV_INDEX_URL")
    links = [link for link in variable("UV_FIND_LINKS", "").split(",") if link]
    offline = variable("UV_OFFLINE", "").lower() in ("1", "true")
    table = uv_settings()
    for entry in table.get("index", ()):
        address = f"{entry['name']}={entry['url']}" if "name" in entry else entry["url"]
        if entry.get("default"):
            default = default or address
        elif not entry.get("explicit"):
            extra.append(address)
    default = default or table.get("index-url")
    extra += table.get("extra-index-url", ())
    links += table.get("find-links", ())
    no_index = table.get("no-index", False)
    offline = offline or table.get("offline", False)
    from_pip = {} if default or no_index else _from_pip(has_links=bool(links))
    default = default or from_pip.get("UV_DEFAULT_INDEX") or PYPI
    links += filter(None, from_pip.get("UV_FIND_LINKS", "").split(","))
    indexes = () if no_index else tuple(map(_with_login, [*extra, default]))
    return IndexSettings(indexes, tuple(links), from_pip, offline)


def _with_login(address: str) -> str:
    named = re.fullmatch(r"([\w.-]+)=(.+)", address)
    if not named:
        return address
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", named[1]).upper()
    login = [
        quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")
    ]
    return named[2].replace("://", f"://{':'.join(login)}@", 1) if any(login) else named[2]


def _config_home() -> Path:
    name = "APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME"
    return Path(os.environ.get(name) or Path.home() / ".config")


def uv_settings() -> dict[str, Any]:
    """The index, login and TLS settings of the user's and the system's uv.toml, merged."""
    merged: dict[str, Any] = {}
    for path in _uv_files():
        try:
            whole = tomllib.loads(path.read_text("utf-8-sig"))
            for table in (whole.get("pip", {}), whole):
                for name in table.keys() & set(_KEPT):
                    value = _anchored(name, table[name], path.absolute().parent)
                    if isinstance(value, list):
                        merged[name] = [*merged.get(name, ()), *value]
                    merged.setdefault(name, value)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as problem:
            raise BadInput(f"Cannot read uv's settings in {path}: {problem}", "Mend it.") from None
    return merged


def _uv_files() -> list[Path]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        return []
    shared = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    shared += filter(None, [os.environ.get("PROGRAMDATA")])
    system = [path for folder in shared if os.path.lexists(path := Path(folder, "uv", "uv.toml"))]
    return [path for path in (_config_home() / "uv" / "uv.toml", *system[:1]) if path.is_file()]


def _anchored(name: str, value: Any, folder: Path) -> Any:
    """A relative path in a uv.toml starts at that file, and we pass its settings on in another."""
    if isinstance(value, list):
        return [_anchored(name, item, folder) for item in value]
    if name == "index":
        kept = {key: item for key, item in value.items() if key != "exclude-newer"}
        return kept | {"url": _anchored("index-url", value["url"], folder)}
    return str(folder / value) if name in _PLACES and "://" not in value else value


def _from_pip(has_links: bool) -> dict[str, str]:
    links = [] if has_links else _pip_setting("find-links").split()
    # pip passes over a folder that is gone, and uv would stop at it.
    present = [
        link if "://" in link else str(Path(link).expanduser().absolute())
        for link in links
        if link.startswith("http") or Path(link.removeprefix("file://")).expanduser().exists()
    ]
    found = {"UV_DEFAULT_INDEX": _pip_setting("index-url"), "UV_FIND_LINKS": ",".join(present)}
    return {name: value for name, value in found.items() if value}


def _pip_setting(option: str) -> str:
    if chosen := os.environ.get(f"PIP_{option.upper().replace('-', '_')}"):
        return chosen
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    folders = (Path("/etc/xdg/pip"), Path("/etc"), Path.home() / ".pip", _config_home() / "pip")
    chosen_file = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser(strict=False)
    if chosen_file != os.devnull:
        with contextlib.suppress(configparser.Error, UnicodeError):
            parser.read([*(folder / name for folder in folders), chosen_file])
    found = (
        parser.get(section, spelling, fallback="")
        for section in ("install", "global")
        for spelling in (option, option.replace("-", "_"))
    )
    return next(filter(None, found), "")
