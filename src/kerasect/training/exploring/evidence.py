"""Turning a shrunk training into a script that shows its fault with no help from kerasect."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import get_args

from kerasect.backends import BACKENDS
from kerasect.inside.traces.differences import Difference
from kerasect.model.outcomes import FAILURES
from kerasect.model.probe import ScriptProbe
from kerasect.model.record import Record
from kerasect.results.store import STDERR_FOLLOWS
from kerasect.running.measurer import Measurer
from kerasect.training.exploring.judging import Judge, Side, Verdict
from kerasect.training.exploring.scripts import Check, Symptom

_OF_KIND: dict[str, Symptom] = {
    "raises": "raises",
    "copies": "copies",
    "draws": "draws",
    "weight": "weights",
    "optimizer": "optimizer",
    "log": "results",
    "prediction": "results",
}


def symptoms(verdict: Verdict) -> dict[Symptom, Difference]:
    """Return the first difference of each symptom, the gravest first."""
    found: dict[Symptom, Difference] = {}
    for each in verdict.differences:
        if verdict.after_reload:
            found.setdefault("reload", each)
        elif each.kind == "weight" and each.several in ("NaN", "inf"):
            found.setdefault("nan", each)
        elif each.kind == "weight" and "moving_" in each.name:
            found.setdefault("statistics", each)
        elif each.kind in _OF_KIND:
            found.setdefault(_OF_KIND[each.kind], each)
    return {symptom: found[symptom] for symptom in get_args(Symptom) if symptom in found}


def script_for(
    verdict: Verdict, title: str, write: Callable[[Check], str], judge: Judge
) -> str | None:
    """Return a script that was seen to fail where the fault is, or None if none of ours does."""
    measurer = judge.measurer
    on_replicas = judge.seen.plan.across == "replicas" and not verdict.after_reload
    for check in _checks(verdict, title, judge.seen, on_replicas):
        has_numbers = check.symptom in ("weights", "statistics", "results", "trainable")
        if has_numbers and not on_replicas and check.is_random is None:
            printed = _run(measurer, write(check), judge.right, judge.seen)
            if not (expected := _clearest(*(_numbers(measurer, each) for each in printed))):
                continue
            check = replace(check, expected=expected)
        script = write(check)
        others = [] if on_replicas or verdict.after_reload else [judge.right]
        seen, *right = _run(measurer, script, judge.seen, *others)
        if seen.outcome in FAILURES and all(each.outcome == "pass" for each in right):
            is_asserted = str(seen.signature).startswith("Assert")
            if is_asserted or check.symptom in ("raises", "reload"):
                return script
    return None


def printed_line(measurer: Measurer, record: Record) -> str:
    """Return the last line that a run printed on standard output."""
    output = measurer.store.text(record.log).partition(STDERR_FOLLOWS)[0]
    return output.strip().rpartition("\n")[2]


def _checks(verdict: Verdict, title: str, side: Side, on_replicas: bool) -> Iterator[Check]:
    """The recorder makes batch norm and random draws alike on both sides, and a script cannot."""
    right, seen = (
        {word for snapshot in run.trace for word in snapshot.neutralised}
        for run in (verdict.right, verdict.seen)
    )
    backend = BACKENDS[side.cell.combination.backend]
    if "random draws" in right ^ seen and not on_replicas and not verdict.seen.failed:
        yield Check("weights", title, backend, False, is_random="random draws" in right)
    for symptom in symptoms(verdict):
        compares = symptom in ("weights", "optimizer", "results")
        if not (compares and "random draws" in right | seen):
            equal_shares = compares and on_replicas and "batch statistics" in seen
            yield Check(symptom, title, backend, on_replicas, equal_shares)
        if symptom == "nan":  # Other values may rightly differ there, as after an uneven batch.
            return
    if "weights" in symptoms(verdict) and not on_replicas:  # One side may have frozen some.
        yield Check("trainable", title, backend, False)


def _run(measurer: Measurer, script: str, *sides: Side) -> list[Record]:
    probe = ScriptProbe(
        name="a finding",
        script="finding.py",
        code={"finding.py": script.encode()},
        imports=("tensorflow",) if "import tensorflow" in script else (),
        shipped=True,
    )
    plans = measurer.plan([replace(side.cell, probe=probe, control=False) for side in sides])
    return measurer.records([(plan, 0) for plan in plans])


def _numbers(measurer: Measurer, record: Record) -> list[float]:
    if record.outcome != "pass":
        return []
    numbers: list[float] = json.loads(
        printed_line(measurer, record).replace("nan", "NaN").replace("inf", "Infinity")
    )
    return numbers


def _clearest(right: list[float], seen: list[float]) -> tuple[int, float, float] | None:
    """The place at which two lists are furthest apart, its right value, and half of that gap."""
    gaps = [abs(ours - theirs) for ours, theirs in zip(right, seen, strict=False)]
    if len(right) != len(seen) or not gaps or not all(map(math.isfinite, gaps)):
        return None
    place = gaps.index(max(gaps))
    is_beyond_rounding = gaps[place] > 1e-3 * max(map(abs, right))
    return (place, right[place], gaps[place] / 2) if is_beyond_rounding else None
