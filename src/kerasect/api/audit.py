"""Auditing a training script: does it train the same on replicas, or on another Keras?"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from kerasect.advice import causes
from kerasect.api import session, sides, stores
from kerasect.api.probes import Loader
from kerasect.api.requests import AuditRequest
from kerasect.api.session import Session
from kerasect.backends import BACKENDS
from kerasect.inside.traces.comparing import Comparison
from kerasect.loading import user_project
from kerasect.model import commands
from kerasect.model.answers import Audit, OnProgress, Progress
from kerasect.model.cell import Cell
from kerasect.model.outcomes import AuditStatus
from kerasect.model.probe import AuditPlan, ScriptProbe
from kerasect.pinfiles import dependencies
from kerasect.text import clip
from kerasect.training import runs
from kerasect.training.runs import Reference, Run

_SHOWN = 10
_OWN_REPLICAS = re.compile(r"^[^#\n]*\b(MirroredStrategy|DataParallel)\(", re.MULTILINE)
_Judged = tuple[AuditStatus, Comparison, Run, Run]
"""The status, the comparison, the run that was taken to be right, and the other."""


def audit(request: AuditRequest, progress: OnProgress) -> Audit:
    """Run a script on two sides, and return where its training first differs."""
    replicas = sides.replicas(request)
    loaded, _ = Loader(request, progress).load(request.script)
    script = _in_its_project(runs.recorded(loaded, AuditPlan(request.steps)), progress)
    with session.opened(request, progress) as opened:
        if not (request.axes or any(dict(script.installs.under_test).values())):
            progress(Progress("remark", "Auditing the newest Keras; name yours with --keras."))
        asked = sides.versions(request, script, opened)
        devices = opened.devices([replicas], asked.backend)
        (cell,) = opened.cells(asked, [(script, [None])], devices, [replicas])
        compare = _against_another if request.against else _against_one_replica
        status, found, right, seen = compare(request, cell, script, opened)
        store = opened.measurer.store
    known = stores.all_records(request.results, progress)
    if request.against:
        uses, records = right.uses | seen.uses, [right.record, seen.record]
        faults = causes.of_change(found.differences, uses, script.text, records, known)
    else:
        faults = causes.on_replicas(found.differences, seen.uses, script.text, seen.record, known)
    failed = next((run.record for run in (seen, right) if run.failed), None)
    if any(each.kind != "raises" for each in found.differences):
        failed = None  # What follows a difference proves nothing.
    return Audit(
        status=status,
        differences=found.differences[:_SHOWN],
        faults=faults,
        steps=found.steps,
        compared=list(dict.fromkeys(f"{each.call} at {each.at}" for each in found.compared)),
        replicas=replicas,
        devices=cell.devices,
        versions=seen.record.combination,
        against=right.record.combination if request.against else None,
        neutralised=sorted({word for each in seen.trace for word in each.neutralised}),
        notes=list(dict.fromkeys(found.notes)),
        traceback=_own_lines(store.text(failed.evidence), script) if failed else [],
        command=_next_command(cell, right, seen) if status == "differs" and not faults else None,
        records=[right.record.id, seen.record.id],
    )


def _against_one_replica(
    request: AuditRequest,
    cell: Cell,
    script: ScriptProbe,
    opened: Session,
) -> _Judged:
    backend, count = BACKENDS[cell.combination.backend], cell.replicas
    sides.require_replicas(backend)
    has_own = bool(_OWN_REPLICAS.search(script.text))

    def on(replicas: int, claimed: int) -> Cell:
        supplies = replicas > 1 and not has_own
        plan = AuditPlan(request.steps, "replicas", replicas, claimed, supplies)
        return replace(cell, probe=runs.recorded(script, plan))

    opened.progress(Progress("step", f"running it on 1 replica and on {count}"))
    several, one = runs.measure(opened.measurer, [on(count, count), on(1, 1)])
    status, found = Reference(opened.measurer, on(1, 1), one, "on one replica").judge(several)
    # Shared draws show on the replicas alone, and say nothing of the rest of the training.
    only_draws = all(each.kind == "draws" for each in found.differences)
    is_undecided = only_draws and not (found.steps and found.is_whole)
    second = None
    if has_own and several.failed and not (several.steps or one.steps):
        second = on(0, 1)  # Some faults need only a strategy, of any size.
    elif "num_replicas_in_sync" in several.uses and is_undecided:
        second = on(1, count)  # It may size its batch by that.
    if second:
        (one,) = runs.measure(opened.measurer, [second])
        status, found = Reference(opened.measurer, second, one, "on one replica").judge(several)
    if second == on(1, count):
        found.notes.append(
            f"Both runs were told that num_replicas_in_sync is {count}, so that they get equal "
            "batches. A wrong use of that number outside a step is not seen.",
        )
    if has_own:
        return status, found, one, several
    if any(each.call == "loop" for each in one.steps):
        why = "A loop of its own cannot be spread over replicas for it. Try --against."
        return "inconclusive", Comparison(notes=[why]), one, one
    found.notes.append(f"kerasect gave it {backend.replicas_come_from}.")
    return status, found, one, several


def _against_another(
    request: AuditRequest,
    cell: Cell,
    script: ScriptProbe,
    opened: Session,
) -> _Judged:
    other = sides.against(request, str(request.against), cell, opened)
    opened.progress(Progress("step", f"running it as it is, and with {request.against}"))
    seen, right = runs.measure(opened.measurer, [cell, other])
    reference = Reference(opened.measurer, other, right, f"with {request.against}")
    return *reference.judge(seen), right, seen


def _in_its_project(script: ScriptProbe, progress: OnProgress) -> ScriptProbe:
    """The script with the pins of the files beside it, or of the Keras project that it is in."""
    root = dependencies.root_of(Path(script.folder)) if script.folder else None
    found = dependencies.read(root, with_tests=False) if root else None
    if not found:
        return script
    uses_keras = any(entry.project in ("keras", "tensorflow") for entry in found.entries)
    if found.name == "keras" or not (uses_keras or root == Path(str(script.folder)).resolve()):
        return script
    files = ", ".join(os.path.relpath(file) for file in found.files)
    progress(Progress("remark", f"Packages and versions that no flag names come from {files}."))
    return user_project.in_project(script, found, script.backend)


def _own_lines(evidence: str, script: ScriptProbe) -> list[str]:
    """The frames of a traceback that lie in the user's files, each with its line of code."""
    frames = re.findall(r'^ +File "([^"]+)", line (\d+).*\n +(.*)', evidence, re.MULTILINE)
    own = [frame for frame in frames if frame[0] in script.code]
    names = (f"{file}:{line}: {clip(code, 100)}" for file, line, code in own)
    return list(dict.fromkeys(names))


def _next_command(cell: Cell, right: Run, seen: Run) -> str | None:
    """The bisection that finds the commit, if both sides are releases of one Keras."""
    ends = [run.record.release for run in (right, seen)]
    if ends[0] == ends[1] or ends[0][:2] != ends[1][:2] or ends[0].version[0] != ends[1].version[0]:
        return None
    flags = {"measure": "training", "good": ends[0].version, "bad": ends[1].version}
    flags[seen.record.backend] = str(seen.record.backend_version)
    return commands.line("bisect", cell.probe.spelling, flags, cell.options)
