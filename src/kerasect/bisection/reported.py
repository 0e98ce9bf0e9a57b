"""Comparing the error that a report quotes with what its script raises."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from kerasect.bisection.criteria import ByPrintedOutput
from kerasect.bisection.draft import DraftChange
from kerasect.bisection.target import Target
from kerasect.model.point import Point
from kerasect.results import wording
from kerasect.text import clip

_WIDTH = 160
_errors_in = functools.cache(wording.errors_in)


def errors(target: Target) -> list[str]:
    """Return the errors that the script's report quotes, the last one first."""
    return _errors_in(target.cell.probe.report)


def shows(target: Target, point: Point) -> bool:
    """Whether a point raises an error that the report quotes, or catches and prints it."""
    if not errors(target) or point not in target.records:
        return False
    record = target.record(point)
    texts = record.reason, target.evidence(record), target.store.output(record)[-20_000:]
    own = [error for text in texts for error in wording.errors_in(text)]
    return any(wording.alike(ours, theirs) for ours in own for theirs in errors(target))


def mismatch(target: Target, points: Sequence[Point]) -> str | None:
    """Return what to say if the report quotes an error, and none of these points shows it."""
    if not errors(target) or any(shows(target, point) for point in points):
        return None
    quoted = f"\n  reported: {clip(errors(target)[0], _WIDTH)}"
    failing = [point for point in points if target.seen.state(point).failed]
    if not failing:
        where = " or ".join(map(str, points)) if len(points) <= 2 else "any version that was tried"
        return f"The script does not raise the report's error on {where}.{quoted}"
    own = f"\n  on {failing[-1]}: {clip(target.record(failing[-1]).reason, _WIDTH)}"
    return f"The script raises another error than the one in the report.{quoted}{own}"


def is_unmentioned(target: Target, change: DraftChange) -> bool:
    """Whether only the script's output changes, and its report has that of neither side."""
    report, criterion = target.cell.probe.report, target.criterion
    if not (report and isinstance(criterion, ByPrintedOutput)):
        return False
    if any(run.outcome != "pass" for run in change.evidence):
        return False
    if criterion.difference.kind == "finite":
        return not re.search(r"(?i)\b(nan|inf)", report)
    texts = [*map(criterion.describe, change.evidence)]
    texts += criterion.difference.numbers if criterion.difference.kind == "value" else ()
    return not any(text in report for text in texts)
