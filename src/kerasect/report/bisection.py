"""A finished bisection in words."""

from __future__ import annotations

import re
from dataclasses import replace

from kerasect.model.answers import Bisection, Change
from kerasect.model.outcomes import BAD, DEVICE_KINDS, verb

STATUS = {
    "no-change": "No change was found.",
    "inconclusive": "Inconclusive: the runs do not settle it.",
}


def worded_by_outcomes(change: Change) -> Change:
    """The same change, whose verb does not depend on which end someone called good."""
    return replace(change, verb=verb(change.before.outcome, change.after.outcome))


def headline(change: Change) -> str:
    before, after = change.before, change.after
    did = change.verb or verb(before.outcome, after.outcome)
    release = f" in {change.release}" if change.release else ""
    if change.measure and change.commit:
        moved = change.measure.text.partition(", ")[0]
        return f"{change.commit[:10]} {did} it{release}: {change.measure.name} {moved}"
    if change.uncovered_by:
        which = "another" if before.outcome in BAD else "a"
        return f"{change.uncovered_by[:10]} uncovered {which} failure{release}"
    if change.commit:
        return f"{change.commit[:10]} {did} it{release or ' (no release shows this)'}"
    if change.package != "keras" and change.release and not change.candidates:
        return f"{change.package} {change.release} {did} it"
    span = f"after {_short(before.at)}, up to {_short(after.at)}"
    if change.status == "inconclusive":
        return f"Undecided; if there is a change, it probably lies {span}"
    return f"Something {span}, {did} it{release}"


def as_text(result: Bisection) -> str:
    lines = [STATUS[result.status]] if result.status in STATUS else []
    for change in result.changes:
        lines += ["", f"{result.probe}: {headline(change)}"]
        lines += [f"  {name:<11}{value}" for name, value in facts_of(change)]
        lines += [f"  {note}" for note in change.notes]
        lines += ["", hunks_of(change)] if change.hunks else []
    return "\n".join([*lines, "", *filter(None, result.notes), conditions(result)]).strip()


def facts_of(change: Change) -> list[tuple[str, str]]:
    facts = []
    if change.commit:
        facts += [
            ("title", str(change.title)),
            ("author", f"{change.author}, {str(change.date)[:10]}"),
        ]
        facts.append(("commit", change.commit_link or change.commit))
        url = (change.commit_link or "").rpartition("/commit/")[0]
        if change.pull_request and "github" in url:
            facts.append(("pull", f"{url}/pull/{change.pull_request}"))
    for name, side in (("before", change.before), ("after", change.after)):
        seen = ", ".join(f"{key}={value}" for key, value in side.observed.items())[:200]
        reason = side.message or side.signature
        state = side.outcome + (f" ({reason})" if reason else "")
        state = str(side.message) if change.measure else state
        facts.append((name, f"{_short(side.at)}: {state}" + (f"; {seen}" if seen else "")))
    if measure := change.measure:
        pairs = f"; 99.9% interval of {measure.pairs} pairs of runs" if measure.interval else ""
        facts.append(("measured", f"{measure.name}: {measure.text}{pairs}"))
    facts += [
        ("related", f"{commit[:10]} ({relation})") for commit, relation in change.relations.items()
    ]
    if moved := ", ".join(
        f"{name} {old or 'absent'} -> {new or 'absent'}"
        for name, (old, new) in change.moved.items()
    ):
        facts.append(("also moved", moved))
    if change.link:
        facts.append(("compare", change.link))
    if change.confidence:
        facts.append(("confidence", f"{min(change.confidence, 0.999):.1%}"))
    return facts


def conditions(result: Bisection) -> str:
    main = dict.fromkeys(("keras", result.backend, "tensorflow", "tf_keras", "python", "numpy"))
    held = ", ".join(f"{name} {result.held[name]}" for name in main if name in result.held)
    where = f"{result.replicas} on {DEVICE_KINDS[result.devices]}"
    where = result.shortfall or where
    return f"Held fixed: {held or 'nothing'}. Replicas: {where}. Probe runs: {result.runs}."


def hunks_of(change: Change) -> str:
    return "".join(hunk["diff"] for hunk in change.hunks or ()).rstrip()


def _short(point: str) -> str:
    return point[:10] if re.fullmatch(r"[0-9a-f]{40,}", point) else point
