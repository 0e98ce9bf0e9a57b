"""The catalogue of known faults, and the words by which users name what they need."""

from __future__ import annotations

import functools
import tomllib
from typing import Any

import msgspec

from kerasect import places
from kerasect.model.outcomes import BackendName


class Need(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A feature as a user would name it, and the signs by which code is known to use it."""

    title: str
    means: str
    probes: tuple[str, ...]
    also: tuple[str, ...] = ()
    """More probes for its row in the report's grid. They do not decide `--need`."""
    common: bool = False
    """Whether the report offers it before the rest."""
    names: tuple[str, ...] = ()
    """Classes and functions; `*` stands for any ending."""
    keywords: tuple[str, ...] = ()
    """Arguments, when they are given a value that switches them on."""
    strings: tuple[str, ...] = ()
    unless: str = ""
    """An argument that, switched on in the same call, makes the use a safe one."""

    @property
    def has_signs(self) -> bool:
        return bool(self.names or self.keywords or self.strings)


class KnownFault(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A fault in words. Which releases have it is never written here: that is measured."""

    title: str
    trigger: str
    effect: str
    silent: bool
    probes: tuple[str, ...]
    shows: str
    """A regular expression for how `audit` sees it, over a difference's kind, name and value."""
    way_round: str
    way_round_probe: str = ""
    need: str = ""
    """Empty if it hits every run on several devices."""
    backend: BackendName = "tensorflow"

    @property
    def for_users(self) -> dict[str, Any]:
        """What answers and reports say of it."""
        names = ("title", "trigger", "effect", "silent", "way_round", "need")
        return {name: getattr(self, name) for name in names}


class Catalogue(msgspec.Struct, frozen=True, dict=True):
    """All of probes/faults.toml."""

    needs: dict[str, Need]
    faults: dict[str, KnownFault]
    captions: dict[str, dict[str, str]]
    """By topic, what each probe and variant tries."""

    @functools.cached_property
    def _by_label(self) -> dict[tuple[BackendName, str], KnownFault]:
        faults = reversed(self.faults.values())
        return {(fault.backend, label): fault for fault in faults for label in fault.probes}

    def caption(self, label: str) -> str:
        return next((topic[label] for topic in self.captions.values() if label in topic), label)

    def fault_of(self, label: str, backend: BackendName = "tensorflow") -> KnownFault | None:
        """The fault that a failure of this probe, or `probe:variant`, stands for."""
        own = self._by_label.get((backend, label))
        return own or self._by_label.get((backend, label.partition(":")[0]))

    def listing(self) -> str:
        width = max(map(len, self.needs)) + 2
        return "\n".join(f"  {word:<{width}}{need.means}" for word, need in self.needs.items())


def headline(title: str, silent: bool) -> str:
    return f"{title} ({'silent' if silent else 'raises'})"


@functools.cache
def catalogue() -> Catalogue:
    text = (places.shipped("probes") / "faults.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), Catalogue)
