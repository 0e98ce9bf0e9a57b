"""All that the page shows, as compact data."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from kerasect.advice import evidence, pin
from kerasect.model.outcomes import BACKEND_TITLES, DEVICE_KINDS, OUTCOMES, WORST_FIRST, DeviceKind
from kerasect.model.probe import About
from kerasect.model.record import Record
from kerasect.report import bisection
from kerasect.results.store import Store
from kerasect.results.summary import Verdict
from kerasect.scripts import about
from kerasect.scripts.faults import catalogue
from kerasect.text import shorten, version_order


class _Table:
    """Each distinct value once; cells refer to it by number."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._numbers: dict[str, int] = {}

    def __call__(self, value: Any) -> int:
        key = value if isinstance(value, str) else f"\0{json.dumps(value)}"
        if key not in self._numbers:
            self._numbers[key] = len(self.values)
            self.values.append(value)
        return self._numbers[key]


def bisected(store: Store) -> list[dict[str, Any]]:
    """Every change that stored bisections found, once, oldest first."""
    found = {}
    for result in store.bisections():
        for change, entry in zip(result.changes, result.as_dict()["changes"], strict=True):
            entry |= {
                "probe": result.probe,
                "devices": result.devices,
                "headline": bisection.headline(change),
            }
            found[
                about.probe_order(result.probe), change.date or "9", change.after.at, result.devices
            ] = entry
    return [found[key] for key in sorted(found)]


def build(
    store: Store,
    verdicts: Sequence[Verdict],
    changes: Sequence[dict[str, Any]],
    faults: Sequence[dict[str, Any]],
) -> dict[str, Any]:
    records = [verdict.record for verdict in verdicts]
    rows = sorted(
        {_row(verdict) for verdict in verdicts},
        key=lambda row: (row[0] == "keras", version_order(row[1])),
        reverse=True,
    )
    columns = list(dict.fromkeys(map(_column, sorted(records, key=_column_order))))
    labels = sorted({record.probe_label for record in records}, key=about.probe_order)
    kinds = [kind for kind in DEVICE_KINDS if any(record.devices == kind for record in records)]
    shared = _Table()
    texts = {
        name: shorten(store.text(name), 8000)
        for record in records
        for name in (record.evidence, record.lock)
    }
    places = [{key: number for number, key in enumerate(keys)} for keys in (rows, columns, labels)]
    cells = []
    for verdict in verdicts:
        r = verdict.record
        facts = {
            "Python": r.python,
            "platform": r.platform,
            "imported": r.imported,
            **r.hardware,
            "on one replica": r.control,
            "notes": "; ".join([*r.notes, *r.bounds]),
            "attempts": verdict.attempts if verdict.attempts > 1 else None,
            "date": r.date[:10],
        }
        # Split so that the many commands share their parts.
        command = [shared(part) for part in r.command.split(" --")]
        place = [
            index[key]
            for index, key in zip(places, (_row(verdict), _column(r), r.probe_label), strict=True)
        ]
        details = map(shared, (r.signature, r.observed, texts[r.evidence], texts[r.lock], facts))
        cells.append(
            [
                *place,
                kinds.index(r.devices),
                r.replicas,
                WORST_FIRST.index(verdict.outcome),
                int(r.forced),
                *details,
                command,
            ]
        )
    built_in = {record.probe for record in records if record.built_in}
    return {
        "rows": rows,
        "columns": columns,
        "probes": [_probe(label, label.partition(":")[0] in built_in) for label in labels],
        "kinds": kinds,
        "kindNames": DEVICE_KINDS,
        "outcomes": WORST_FIRST,
        "meanings": OUTCOMES,
        "shared": shared.values,
        "cells": cells,
        "changes": [
            {
                **{
                    name: change[name]
                    for name in ("probe", "devices", "release", "title", "link", "headline")
                },
                "commit": change["commit"] or change["uncovered_by"],
            }
            for change in changes
            if change["package"] == "keras"
        ],
        "reported": [vars(report) for report in about.reports()],
        "faults": faults,
        "advice": _advice(store, kinds),
        "newest": max(record.date for record in records)[:10],
    }


def _row(verdict: Verdict) -> tuple[str, str]:
    record = verdict.record
    return record.api, (record.tf_keras if record.api == "tf-keras" else record.keras) or "any"


def _column(record: Record) -> str:
    version = record.backend_version or "any"
    return (
        version if record.backend == "tensorflow" else f"{BACKEND_TITLES[record.backend]} {version}"
    )


def _column_order(record: Record) -> tuple[object, ...]:
    return list(BACKEND_TITLES).index(record.backend), version_order(record.backend_version)


def _probe(label: str, built_in: bool) -> dict[str, Any]:
    facts = evidence.meaning(label) if built_in else About()
    known = catalogue().fault_of(label) if facts.role == "feature" else None
    return {
        "label": label,
        "means": f"{known.title}. {known.effect}" if known else facts.means,
        "issue": facts.issue,
        "role": facts.role,
        "counts": facts.counts,
    }


def _advice(store: Store, kinds: Sequence[DeviceKind]) -> list[dict[str, Any]]:
    measured = {record.probe for record in store.records}
    silent = [need for need in evidence.needs(None, ()) if need in measured]
    questions = [("To avoid the faults that hit every run", silent)]
    for name, facts in about.built_in().items():
        if facts.matters_if:
            questions.append((f"If {facts.matters_if}", [*silent, name]))
    if any(evidence.meaning(name).role == "feature" for name in measured):
        title = "If you use gradient clipping, batch norm or mixed precision"
        questions.append((title, [*silent, "clipping", "batch-norm", "mixed-precision"]))
    candidates = [m for kind in kinds for m in evidence.gather(store.records, kind)]
    advice = []
    for title, needs in questions if silent else ():
        best = [choice for choice in pin.rank(candidates, needs) if not choice.gives_up][:1]
        advice += [{"title": title, **choice.as_dict()} for choice in best]
    return advice
