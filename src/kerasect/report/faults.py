"""The known faults, each with the releases on which it was measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kerasect.advice import evidence
from kerasect.advice.evidence import Measured
from kerasect.model.outcomes import BACKEND_TITLES, DEVICE_KINDS, FAULTY
from kerasect.model.record import Record
from kerasect.scripts.faults import KnownFault, catalogue
from kerasect.text import version_order

HIDDEN = (
    "A release is in neither list if it was not measured, or if it fails `parity` with no feature "
    "at all, which hides the faults of features."
)


def listed(records: Sequence[Record], changes: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that some release has, silent ones first. Kinds of device are never mixed."""
    kind = min((record.devices for record in records), key=list(DEVICE_KINDS).index)
    by_backend: dict[str, dict[str, list[Measured]]] = {}
    for backend in BACKEND_TITLES:
        releases = by_backend.setdefault(backend, defaultdict(list))
        for m in sorted(evidence.gather(records, kind, backend), key=_oldest_first):
            releases[m.own_version if m.api == "keras" else f"tf-keras {m.own_version}"].append(m)
    found = []
    for fault in catalogue().faults.values():
        releases = by_backend[fault.backend]
        has = {name: _has(fault, measured) for name, measured in releases.items()}
        if affected := [name for name in has if has[name]]:
            ways = [m.outcome(fault.way_round_probe) for name in affected for m in releases[name]]
            found.append(
                {
                    **fault.for_users,
                    "devices": kind,
                    "affected": affected,
                    "unaffected": [name for name in has if has[name] is False],
                    "way_round_passes": fault.way_round_probe if "pass" in ways else "",
                    "changes": list(
                        dict.fromkeys(c["headline"] for c in changes if c["probe"] in fault.probes)
                    ),
                }
            )
    return sorted(found, key=lambda fault: not fault["silent"])


def _oldest_first(m: Measured) -> tuple[Any, ...]:
    return m.api, version_order(m.own_version)


def _has(fault: KnownFault, same_keras: Sequence[Measured]) -> bool | None:
    """None if nothing was measured, or if another fault hides this one."""
    outcomes = {
        m.outcome(label)
        for m in same_keras
        for label in fault.probes
        if evidence.is_attributable(label, m)
    } - {"broken"}
    return True if outcomes & {*FAULTY} else False if "pass" in outcomes else None
