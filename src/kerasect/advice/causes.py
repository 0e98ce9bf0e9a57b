"""The known causes of what an audit has found."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from kerasect.advice import evidence
from kerasect.advice.code import source
from kerasect.advice.fault_table import FaultTable
from kerasect.advice.known_faults import KnownDifference, KnownFault, catalogue
from kerasect.backends import BACKENDS
from kerasect.inside.traces.differences import Difference
from kerasect.model.record import KerasRelease, Record


def on_replicas(
    differences: Sequence[Difference],
    uses: set[str],
    code: str,
    record: Record,
    known: Sequence[Record],
) -> list[dict[str, Any]]:
    """The known faults that would show as these differences, in a feature that the script uses."""
    if not differences:
        return []
    needs = _needs(uses, code)
    table = FaultTable(evidence.gather(known, record.devices, record.backend))
    seen = list(map(_in_full, differences))
    beyond_state = [each for each in differences if each.kind not in ("optimizer", "draws")]
    moved = [_beginning(each) for each in beyond_state or differences]
    has_wrong_gradients = any(each.kind == "gradient" for each in differences)
    faults = []
    for name, fault in catalogue().on(record.backend).items():
        finding = table.of_release(record.release).of_fault(fault)
        measured = bool(finding and finding.presence != "lacks")
        # A fault that needs no feature fits any script, so it is named only where it was measured.
        possible = fault.need in needs and (measured or not finding) if fault.need else measured
        if fault.one_device:
            can_show = fault.grows_with_replicas or not fault.silent
            fits = can_show and all(re.search(fault.shows, each) for each in moved)
        else:
            can_show = not (fault.after_gradients and has_wrong_gradients)
            fits = can_show and any(re.search(fault.shows, each) for each in seen)
        if possible and fits and fault.fits_optimizer_in(uses):
            probe, _, variant = fault.probes[0].partition(":")
            faults.append(
                {
                    "fault": name,
                    "probe": probe,
                    "variant": variant or None,
                    "measured": measured,
                    "on_purpose": False,
                    "side": record.combination,
                    **fault.for_users,
                    "way_round": fault.way_round_on(record.release.version),
                },
            )
    return faults


def of_change(
    differences: Sequence[Difference],
    uses: set[str],
    code: str,
    sides: Sequence[Record],
    known: Sequence[Record],
) -> list[dict[str, Any]]:
    """The known faults and differences between Kerases that would begin as this one does."""
    if not differences:
        return []
    seen, needs = _beginning(differences[0]), _needs(uses, code)
    causes = [
        _cause(name, each, holding[0], measured=True)
        for name, each in catalogue().differences.items()
        if re.search(each.shows, seen) and uses.issuperset(each.uses)
        if len(holding := [side for side in sides if each.holds_for(side.release)]) == 1
    ]
    # One device is enough for these faults, so results from any kind of device count.
    by_devices = evidence.by_devices(known, backends=list(BACKENDS))
    table = FaultTable(each for measured in by_devices.values() for each in measured)
    for name, fault in catalogue().faults.items():
        possible = fault.one_device and fault.need in needs and fault.fits_optimizer_in(uses)
        if possible and re.search(fault.shows, seen):
            having = [_has(table, side.release, fault) for side in sides]
            if having.count(True) == 1:
                side = sides[having.index(True)]
                causes.append(_cause(name, fault, side, measured=None not in having))
    return causes


def _needs(uses: set[str], code: str) -> set[str]:
    # These come from the number of rows, which no code shows.
    of_the_data = {"short-batch", "uneven-batch"}
    if any("Conv" in name for name in uses):
        of_the_data.add("empty-convolution")
    return catalogue().needs_named(uses) | source.needs_in(code) | of_the_data


def _in_full(difference: Difference) -> str:
    where = f"in {difference.call}, step {difference.step}"
    return f"{difference.kind} {difference.name} {difference.several} {where}"


def _beginning(difference: Difference) -> str:
    return f"{difference.kind} {difference.layer_class or difference.name}"


def _has(table: FaultTable, release: KerasRelease, fault: KnownFault) -> bool | None:
    """Whether a release has a fault on one device.

    Few releases are measured on JAX and PyTorch. There the fault's own backend answers, as long as
    the two agree on every release that both have run.
    """

    def on_its_own_backend(release: KerasRelease) -> bool | None:
        return table.of_release(release._replace(backend=fault.backend)).has(fault)

    if (has := table.of_release(release).has(fault)) is not None:
        return has
    answers = [
        {row.has(fault), on_its_own_backend(each)}
        for each, row in table.releases.items()
        if each.backend == release.backend
    ]
    return None if {True, False} in answers else on_its_own_backend(release)


def _cause(
    name: str, known: KnownFault | KnownDifference, side: Record, measured: bool
) -> dict[str, Any]:
    return {
        "fault": name,
        "measured": measured,
        "on_purpose": isinstance(known, KnownDifference),
        "side": side.combination,
        "title": known.title,
        "effect": known.effect,
        "way_round": known.way_round,
    }
