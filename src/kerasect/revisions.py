"""The declared revisions by which a stored result is known to be current."""

from __future__ import annotations

import functools
import tomllib
from typing import Any, Literal

from kerasect import places
from kerasect.text import digest


@functools.cache
def _declared() -> dict[str, Any]:
    return tomllib.loads((places.shipped("probes") / "revisions.toml").read_text("utf-8"))


def of_code(part: Literal["probekit", "measuring", "resolving", "recording"]) -> int:
    """The revision of a part of kerasect that can change a result."""
    return int(_declared()["code"][part])


def probe_hash(name: str, variant: str | None) -> str:
    """The identity of a built-in probe's variant. It changes only when a revision is raised."""
    declared = _declared()
    own = declared["variants"].get(name, {}).get(variant, 1)
    revisions = [of_code("probekit"), declared["probes"][name], own]
    first: str | None = declared["first-hashes"].get(name)
    return first if first and set(revisions) == {1} else digest(name, revisions)
