"""What the site's scripts read: the page's own data, and the evidence that it loads on demand."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from kerasect.advice.evidence import meaning
from kerasect.advice.known_faults import catalogue, headline
from kerasect.advice.ranges import family_of
from kerasect.loading import about
from kerasect.model.outcomes import BACKEND_TITLES, DEVICE_KINDS
from kerasect.model.record import Record
from kerasect.report import answers, history, states, values
from kerasect.report.contents import Contents
from kerasect.report.features import WAYS_OUT, Row, label_of
from kerasect.report.shared import Shared
from kerasect.results.summary import Verdict
from kerasect.text import shorten


def for_page(contents: Contents) -> dict[str, Any]:
    """The data that index.html holds for its grid and its two questions."""
    grid, shared = contents.grid, Shared()
    number = functools.cache(shared)
    cells = {
        kind: {
            count: [
                [number(grid.cell(row, column, kind, count)) for column in grid.columns]
                for row in grid.rows
            ]
            for count in (0, *grid.counts)
        }
        for kind in contents.kinds
    }
    pages = {
        key: {"name": seen.name, "title": seen.fault.title, "state": state}
        for seen in contents.faults
        for key, state in (
            (seen.fault.title, states.of_fault(seen.fault)),
            (seen.fault.headline, states.of_fault(seen.fault)),
            (headline(seen.fault.title, silent=True), "silent"),  # It may be so on some releases.
        )
    }
    return {
        "columns": [
            {**column._asdict(), "name": column.name, "family": family_of(column)}
            for column in grid.columns
        ],
        "rows": [_row(row, contents, shared) for row in grid.rows],
        "cells": cells,
        "counts": grid.counts,
        "kinds": contents.kinds,
        "kindNames": DEVICE_KINDS,
        "backends": BACKEND_TITLES,
        "looks": {state: look._asdict() for state, look in states.LOOKS.items()},
        "lines": grid.ranges.lines,
        "waysOut": WAYS_OUT,
        "titles": {word: need.title for word, need in catalogue().needs.items()},
        "pages": pages,
        "reported": [vars(report) for report in about.reports()],
        "answers": answers.for_page(contents.known, [v.record for v in contents.verdicts], shared),
        "shared": shared.values,
    }


def _row(row: Row, contents: Contents, shared: Shared) -> dict[str, Any]:
    labels = [*row.labels, *row.also]
    changes = {
        backend: [
            [change["headline"], change["title"], history.link(change), change["devices"]]
            for change in history.of_probes(contents.changes, labels, backend)
        ]
        for backend in BACKEND_TITLES
    }
    faults = [
        [backend, seen.fault.title]
        for seen in contents.faults
        for backend in BACKEND_TITLES
        if any(catalogue().fault_of(label, backend) is seen.fault for label in labels)
    ]
    return {
        **{name: getattr(row, name) for name in ("id", "title", "topic", "means", "main_on")},
        "labels": labels,
        "needs_no_replicas": all(meaning(label).one_device for label in labels),
        "probes": shared({backend: row.probes_on(backend) for backend in BACKEND_TITLES}),
        "changes": shared(changes),
        "faults": shared(faults),
    }


def evidence(contents: Contents) -> dict[str, Any]:
    """For each verdict: its setting, its probe, its replicas, its result and its command."""
    shared = Shared()
    places = {column: number for number, column in enumerate(contents.grid.columns)}

    @functools.cache
    def text(name: str | None) -> int:
        lines = shorten(contents.store.text(name), 8000).rstrip().splitlines()
        return shared([shared(line) for line in lines])

    cells = [
        [
            shared([places[r.release], *_setting(r), text(r.lock)]),
            shared([label_of(r), catalogue().caption(label_of(r))]),
            r.replicas,
            shared([*_result(verdict), text(r.evidence)]),
            shared(_command(r)),
        ]
        for verdict in contents.verdicts
        if (r := verdict.record).release in places
    ]
    return {"cells": cells, "shared": shared.values}


def _setting(record: Record) -> Sequence[object]:
    facts = {
        "Python": record.python,
        "Platform": record.platform,
        "Bounds": ", ".join(record.bounds),
        "Measured": record.date[:10],
        **record.hardware,
    }
    known = {name: value for name, value in facts.items() if value}
    return record.backend_version, record.devices, record.forced, known


def _result(verdict: Verdict) -> Sequence[object]:
    record = verdict.record
    pairs = values.pairs(record) if record.outcome == "fail" else []
    facts = {
        "Reason": values.reason(record),
        **{f"Right value ({pair.name})": pair.right for pair in pairs},
        **{f"Wrong value ({pair.name})": pair.wrong for pair in pairs},
        "All values": "; ".join(f"{n}: {values.shown(v)}" for n, v in record.observed.items()),
        "On one device": {"pass": "it is right", "fail": "it fails too"}.get(record.control or ""),
        "Attempts": f"{verdict.attempts}, which disagreed" if verdict.flaky else None,
        "Notes": "; ".join(record.notes),
    }
    return states.of(verdict), record.outcome, {name: v for name, v in facts.items() if v}


def _command(record: Record) -> list[str | int]:
    """With 0 for its Keras release and 1 for its backend's, so that many cells share it."""
    own = {record.release.version: 0, record.backend_version: 1}
    return [own.get(word, word) for word in record.command.split(" ")]
