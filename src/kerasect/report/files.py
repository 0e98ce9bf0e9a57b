"""Writing the report. The same results give the same bytes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kerasect.advice import evidence
from kerasect.model.outcomes import DEVICE_KINDS
from kerasect.model.record import FORMAT, Record
from kerasect.report import faults, grid, model, page, svg
from kerasect.results import frame, summary
from kerasect.results.store import Store
from kerasect.results.summary import Verdict
from kerasect.scripts import about
from kerasect.scripts.faults import headline
from kerasect.text import markdown_text, printable, write_whole

COLUMNS = (
    *("keras", "tensorflow", "tf_keras", "api", "python", "forced", "probe", "variant", "devices"),
    *("replicas", "outcome", "signature", "observed", "date", "id"),
)


def write(store: Store, out: Path) -> list[str]:
    nightlies = {str(record.keras) for record in store.records if ".dev" in str(record.keras)}
    # Of the nightlies only the newest is worth a row, and someone's own environment is worth none.
    stale = nightlies - {max(nightlies, key=lambda name: name.partition(".dev")[2], default="")}
    shown = [
        r for r in store.records if r.keras not in stale and r.custom != "live"
    ] or store.records
    verdicts = summary.verdicts(record for record in shown if not record.commit)
    commits = summary.verdicts(record for record in shown if record.commit)
    changes = model.bisected(store)
    known = faults.listed(shown, changes)
    texts = {
        "index.html": page.render(model.build(store, verdicts or commits, changes, known)),
        "README.md": _markdown(verdicts or commits, changes, known),
        "results.csv": _csv([*verdicts, *commits]),
        "results.json": _json([*verdicts, *commits], changes),
        "results.schema.json": (Path(__file__).parent / "site" / "results.schema.json").read_text(
            "utf-8"
        ),
        "matrix.svg": svg.render(verdicts or commits),
    }
    for name, text in texts.items():
        write_whole(out / name, text)
    return list(texts)


def _markdown(
    verdicts: Sequence[Verdict], changes: Sequence[dict[str, Any]], known: Sequence[dict[str, Any]]
) -> str:
    parts = ["# Keras and TensorFlow on several devices"]
    if known:
        parts += ["## Known faults", faults.HIDDEN, *map(_fault_in_markdown, known)]
    # A column for each of a hundred features would bury the rest; the CSV and the site have them.
    shown = [
        verdict
        for verdict in verdicts
        if verdict.outcome != "unresolvable" and not evidence.is_feature(verdict.record.probe_label)
    ]
    for table in grid.tables(shown or verdicts):
        rows = [[*map(markdown_text, row)] for row in (table.header, *table.rows)]
        rows.insert(1, ["---"] * len(table.header))
        parts += [f"## {table.title}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        parts.append("\n".join(f"- {markdown_text(note)}" for note in table.notes))
    refused = dict.fromkeys(v.record.combination for v in verdicts if v.outcome == "unresolvable")
    if refused:
        parts += ["## Unresolvable", markdown_text(", ".join(refused))]
    if changes:
        lines = (
            markdown_text(f"{change['probe']}: {change['headline']}. {change['title'] or ''}")
            for change in changes
        )
        parts += ["## Bisected", "\n".join(f"- {line}" for line in lines)]
    claims = (
        f"- {report.probe}, {' '.join(filter(None, (report.api, report.keras)))}: "
        f"{report.claim} <{report.link}>"
        for report in about.reports()
    )
    return (
        "\n\n".join(filter(None, [*parts, "## Reported by users, not measured", "\n".join(claims)]))
        + "\n"
    )


def _fault_in_markdown(fault: dict[str, Any]) -> str:
    measured = f" ({fault['way_round_passes']} passes.)" if fault["way_round_passes"] else ""
    lines = {
        "Trigger": fault["trigger"],
        "Effect": fault["effect"],
        "Way round": fault["way_round"] + measured,
        f"Seen on {DEVICE_KINDS[fault['devices']]} in": ", ".join(fault["affected"]),
        "Not seen in": ", ".join(fault["unaffected"]),
        "Bisected": "; ".join(fault["changes"]),
    }
    items = (f"- {name}: {markdown_text(text)}" for name, text in lines.items() if text)
    title = headline(markdown_text(fault["title"]), fault["silent"])
    return f"### {title}\n\n" + "\n".join(items)


def _csv(verdicts: Sequence[Verdict]) -> str:
    whole = frame.to_frame([verdict.record for verdict in verdicts])
    table = whole[list(COLUMNS)]
    table = table.assign(
        observed=table["observed"].map(json.dumps).astype("string"),
        attempts=[verdict.attempts for verdict in verdicts],
        flaky=[verdict.flaky for verdict in verdicts],
        **{name: whole[name] for name in ("options", "backend", "backend_version")},
    )
    for column in map(str, table.select_dtypes("string").columns):
        table[column] = table[column].map(_inert, na_action="ignore")
    return table.to_csv(index=False, lineterminator="\n", date_format="%Y-%m-%dT%H:%M:%SZ")


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = " ".join(printable(text).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _backend(record: Record) -> dict[str, str | None]:
    """A cell that names none is TensorFlow's."""
    named = {"backend": record.backend, "backend_version": record.backend_version}
    return {} if record.backend == "tensorflow" else named


def _json(verdicts: Sequence[Verdict], changes: Sequence[dict[str, Any]]) -> str:
    cells = [
        {
            **{name: getattr(v.record, name) for name in COLUMNS},
            "attempts": v.attempts,
            "flaky": v.flaky,
            **({"options": v.record.options} if v.record.options else {}),
            **_backend(v.record),
        }
        for v in verdicts
    ]
    lists = {
        "cells": cells,
        "changes": changes,
        "reported": [vars(report) for report in about.reports()],
    }
    # A line for each item, so that git shows what changed.
    body = (
        f'"{name}":[\n'
        + ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
        + "\n]"
        for name, items in lists.items()
    )
    return f'{{"$schema":"results.schema.json","format":{FORMAT},\n' + ",\n".join(body) + "}\n"
