"""Whether a release meets a need. `pin`, `check` and the report all judge it here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import msgspec

from kerasect.advice import evidence
from kerasect.advice.evidence import UNMEASURED, Known
from kerasect.advice.fault_table import Finding
from kerasect.advice.known_faults import KnownFault, catalogue
from kerasect.backends import DEFAULT_BACKEND
from kerasect.model.outcomes import WORST_FIRST, BackendName

Look = Callable[[str], Finding | None]
"""What is known of a probe or variant on some versions."""

UNMET: dict[Known, str] = {
    "unsupported": "is not available there",
    "skipped": "could not be tested on the devices that were used",
    UNMEASURED: "was not measured there",
}
"""Why a need is not met. With any other outcome, it goes wrong."""


@functools.cache
def runs_on(label: str, backend: BackendName) -> bool:
    """Return whether a probe or variant says anything of Keras on this backend."""
    facts = evidence.meaning(label)
    return facts.runs_on(backend) and facts.env.get("KERAS_BACKEND", backend) == backend


def deciding(need: str, backend: BackendName, has_run: Callable[[str], object]) -> list[str]:
    """Return the probes that must pass for a need to be met.

    Where none of a feature's own has run, as for XLA on JAX, the whole probes among its others do.
    """
    feature = catalogue().needs.get(need)
    if feature is None:
        return [need]
    own = [label for label in feature.probes if runs_on(label, backend)]
    if any(map(has_run, own)):
        return own
    others = [label for label in feature.also if ":" not in label and runs_on(label, backend)]
    return others if any(map(has_run, others)) else own or [*feature.probes]


@functools.cache
def related(need: str) -> list[str]:
    """Return a feature's other probes. It need not have run them, but their faults count."""
    feature = catalogue().needs.get(need)
    if feature is None:
        return []
    faults = (fault for fault in catalogue().faults.values() if fault.need == need)
    labels = dict.fromkeys([*feature.also, *(label for each in faults for label in each.probes)])
    # An experiment, such as the imitation of GPUs, counts against no version.
    counted = (label for label in labels if evidence.meaning(label).role != "diagnosis")
    return [label for label in counted if label not in feature.probes]


def findings(need: str, backend: BackendName, look: Look) -> list[Finding | None]:
    """Return what bears on a need, with None for each probe that decides it and has not run."""
    labels = deciding(need, backend, look)
    more = (look(each) for each in related(need) if each not in labels and runs_on(each, backend))
    return [*map(look, labels), *(each for each in more if each and each.presence == "has")]


def outcome(need: str, backend: BackendName, look: Look) -> Known:
    """Return the worst outcome of a need's probes. It is `pass` only on these very versions."""
    found = findings(need, backend, look)
    bad = [each.verdict.outcome for each in found if each and each.verdict.outcome != "pass"]
    if bad:
        return min(bad, key=WORST_FIRST.index)
    return "pass" if all(each and each.clears for each in found) else UNMEASURED


@functools.cache
def watched(backend: BackendName) -> dict[str, str]:
    """Return each probe whose failure users are told of, with the word for its feature."""
    features = catalogue().needs.items()
    words = {label: word for word, need in features for label in need.probes}
    labels = (*evidence.watched(backend), *words)
    return {label: words.get(label, "") for label in labels if runs_on(label, backend)}


def fault_behind(finding: Finding) -> KnownFault | None:
    """Return the known fault that a failure shows. A fault of replicas explains none on one."""
    record = finding.record
    if record.replicas == 1 and not evidence.meaning(record.probe).one_device:
        return None
    fault = catalogue().fault_of(record.probe_label, record.backend)
    # What raises on most releases may give a wrong value on some.
    return msgspec.structs.replace(fault, silent=True) if fault and record.is_silent else fault


def not_looked_for(look: Look, backend: BackendName, replicas: Sequence[int]) -> list[str]:
    """Return the titles of the silent faults that could hit, and whose probes have not run."""
    return [
        fault.title
        for fault in catalogue().on(backend).values()
        if fault.silent
        and (fault.one_device or {*replicas} != {1})
        and not any(map(look, fault.probes))
    ]


def unsearched(titles: Sequence[str], features_measured: bool, whose: str = "your") -> str:
    """Return a sentence on the faults that nobody has looked for, or an empty one."""
    if not features_measured:
        return f"Faults of features, such as clipping, were not looked for on {whose} Keras."
    return f"Not looked for on {whose} Keras: {'; '.join(titles)}." if titles else ""


def is_absent(finding: Finding) -> bool:
    """Return whether the release lacks what the probe tries, or switches it off."""
    return finding.verdict.outcome == "unsupported"


def absence(need: str, finding: Finding) -> str:
    """Return a title that says that a release lacks a feature."""
    feature = catalogue().needs.get(need)
    # A variant of `parity` says only that it did not work on one replica either.
    why = "" if evidence.is_feature(finding.label) else f". {finding.record.signature}"
    return f"Not available: {feature.title if feature else need}{why}"


def way_round(need: str, backend: BackendName) -> str:
    """Return how to do without a feature, if that is known."""
    for name in (backend, DEFAULT_BACKEND):
        faults = catalogue().on(name).values()
        if ways := dict.fromkeys(each.way_round for each in faults if each.need == need):
            return " ".join(filter(None, ways))
    return ""


def shortfall(need: str, result: Known, backend: BackendName) -> str:
    """Return sentences that say why a choice does not meet a need, and what to do instead."""
    feature = catalogue().needs.get(need)
    title = feature.title if feature else catalogue().caption(need)
    return (
        f"{title}: it {UNMET.get(result, 'goes wrong there')}. {way_round(need, backend)}".strip()
    )
