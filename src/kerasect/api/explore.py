"""Exploring: which drawn trainings go wrong on replicas, or against another Keras?"""

from __future__ import annotations

import functools
import os
import re
import textwrap
from dataclasses import replace

import msgspec

from kerasect import revisions
from kerasect.advice import causes
from kerasect.api import session, sides, stores
from kerasect.api.requests import ExploreRequest
from kerasect.api.session import Session
from kerasect.backends import BACKENDS
from kerasect.errors import BadInput, Error, Unavailable
from kerasect.model.answers import Exploration, Finding, OnProgress, Progress
from kerasect.model.cell import Cell
from kerasect.model.probe import AuditPlan, ScriptProbe
from kerasect.model.record import Record
from kerasect.text import digest, write_whole
from kerasect.training.exploring import evidence, scripts
from kerasect.training.exploring.drawing import Drawer
from kerasect.training.exploring.explorer import Explorer, Found
from kerasect.training.exploring.judging import STEPS, Judge, Side
from kerasect.training.exploring.parts import INPUTS, LABELS, Api, Part, features

_THIRDS = ("jax", "tf-keras", "tensorflow")


def explore(request: ExploreRequest, progress: OnProgress) -> Exploration:
    """Draw and judge trainings, and write a script for each distinct fault as it is found."""
    replicas = sides.replicas(request)
    if not (seed := request.seed or "0").isdecimal():
        raise BadInput(f"--seed {seed} is not a seed.", "Give a whole number, from 0 up.")
    if request.against and replicas > 1:
        raise BadInput("--against compares trainings on one device.", "Leave out --replicas.")
    nearest = next(each for each in (request.out, *request.out.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"--out: {nearest} is not a folder that you can write to.", "Name another.")
    with session.opened(request, progress) as opened:
        judge = judge_for(request, replicas, opened)
        api, surveys = survey(judge, opened)
        write = functools.partial(scripts.write, api=api, replicas=max(replicas, 2))
        drawer = Drawer(api, int(seed))
        explorer = Explorer(drawer, judge, write, progress)
        findings = _Findings(request, judge, api, opened)
        for found in explorer.explore(request.models):
            findings.add(found)
    classes = features(Part(offer.role, offer.path) for offer in api.offers)
    offered = drawer.offered()
    return Exploration(
        models=explorer.drawn,
        compared=explorer.drawn - explorer.inconclusive.total(),
        findings=[each for each in findings.by_cause.values() if each.script],
        unconfirmed=[each for each in findings.by_cause.values() if not each.script],
        versions=surveys[0].combination,
        against=surveys[1].combination if request.against else None,
        replicas=replicas,
        devices=judge.seen.cell.devices,
        seed=int(seed),
        classes=(len(classes & drawer.compared.keys()), len(classes) + len(api.unbuilt)),
        features=(len(offered & drawer.compared.keys()), len(offered)),
        unbuilt=api.unbuilt,
        inconclusive=dict(explorer.inconclusive.most_common()),
        ignored=sorted(judge.ignored),
    )


def judge_for(request: ExploreRequest, replicas: int, opened: Session) -> Judge:
    """Return the judge for the two sides that a request names."""
    probe = _survey_probe()
    asked = sides.versions(request, probe, opened)
    devices = opened.devices([replicas], asked.backend)
    (cell,) = opened.cells(asked, [(probe, [None])], devices, [replicas])
    if request.against:
        other = sides.against(request, request.against, cell, opened)
        right = Side(other, AuditPlan(STEPS), f"with {request.against}")
        return Judge(opened.measurer, right, Side(cell, AuditPlan(STEPS), "here"))
    sides.require_replicas(BACKENDS[asked.backend])
    one = Side(cell, AuditPlan(STEPS, "replicas"), "on one replica")
    several = Side(cell, AuditPlan(STEPS, "replicas", replicas, replicas, True), "on replicas")
    return Judge(opened.measurer, one, several)


def _survey_probe() -> ScriptProbe:
    """It names the revision, so that a stored survey is made anew when that is raised."""
    call = f"survey.main({INPUTS}, {LABELS})  # {revisions.of_code('recording')}"
    script = f"from _kerasect.training import survey\n\n{call}"
    return ScriptProbe(name="survey", script="s.py", code={"s.py": script.encode()}, shipped=True)


def survey(judge: Judge, opened: Session) -> tuple[Api, list[Record]]:
    """Return what both sides offer, and the record of each side's survey."""
    opened.progress(Progress("step", "reading the API"))
    measurer = opened.measurer
    cells: list[Cell] = [judge.seen.cell]
    cells += [judge.right.cell] if judge.right.cell is not judge.seen.cell else []
    records = measurer.records([(plan, 0) for plan in measurer.plan(cells)])
    for record in records:
        if record.outcome != "pass":
            kind = BadInput if record.outcome in ("unresolvable", "broken") else Unavailable
            raise kind(f"The API of {record.combination} cannot be read: {record.reason}.")
    apis = (msgspec.json.decode(evidence.printed_line(measurer, r), type=Api) for r in records)
    return functools.reduce(Api.shared_with, apis), records


class _Findings:
    """Groups what was found by its cause, and writes a script for the first of each group."""

    def __init__(self, request: ExploreRequest, judge: Judge, api: Api, opened: Session) -> None:
        self._request, self._judge, self._api, self._opened = request, judge, api, opened
        self._records = stores.all_records(request.results, opened.progress)
        self.by_cause: dict[object, Finding] = {}

    def add(self, found: Found) -> None:
        """Take in a shrunk training."""
        symptom, difference = next(iter(evidence.symptoms(found.verdict).items()))
        parts = [str(part) for part in found.training]
        known, title = self._known(found)
        names = frozenset(part.name for part in found.training)
        cause = known or (symptom, difference.name if difference.kind == "raises" else names)
        first = self.by_cause.get(cause)
        if first and first.script:
            first.also.append(parts)
            return
        needs = f"With {' and '.join(parts)}" if parts else "In any training"
        where = "after saving and loading" if symptom == "reload" else self._where()
        said = f"{needs}, {where}, {difference.text}."
        script = evidence.script_for(
            found.verdict, _docstring(said), self._writer(found), self._judge
        )
        path = self._keep(script, known or "_".join(parts) or symptom) if script else None
        self.by_cause[cause] = Finding(
            script=path,
            known=known,
            title=title,
            parts=parts,
            also=[first.parts, *first.also] if first else [],
            difference=difference,
            third=self._third(found) if symptom in ("weights", "statistics", "results") else None,
        )
        if path:
            self._opened.progress(Progress("remark", f"found: {path}"))

    def _writer(self, found: Found) -> functools.partial[str]:
        replicas = max(self._judge.seen.cell.replicas, 2)
        return functools.partial(scripts.write, found.training, self._api, replicas)

    def _where(self) -> str:
        return (
            "on one device"
            if self._request.against
            else f"on {self._judge.seen.cell.replicas} replicas"
        )

    def _known(self, found: Found) -> tuple[str | None, str | None]:
        verdict = found.verdict
        uses = (
            verdict.seen.uses
            | verdict.right.uses
            | {str(p).partition("=")[0] for p in found.training}
        )
        code = self._writer(found)()
        if self._request.against and not verdict.after_reload:
            records = [verdict.right.record, verdict.seen.record]
            faults = causes.of_change(verdict.differences, uses, code, records, self._records)
        else:
            faults = causes.on_replicas(
                verdict.differences, uses, code, verdict.seen.record, self._records
            )
        return (faults[0]["fault"], faults[0]["title"]) if faults else (None, None)

    def _keep(self, script: str, words: str) -> str:
        """The name holds a hash of the text, so no other file is ever replaced."""
        stem = re.sub(r"\W+", "_", words).strip("_").lower()[:40]
        path = self._request.out / f"{stem}_{digest(script)[:6]}.py"
        if not path.exists():
            write_whole(path, script)
        return str(path)

    def _third(self, found: Found) -> str | None:
        """Train it on one device of a third side, the first that can be installed."""
        judge = self._judge
        for name in _THIRDS:
            try:
                cell = sides.against(self._request, name, judge.seen.cell, self._opened)
                if cell.combination == judge.right.cell.combination:
                    continue
                third = Side(replace(cell, replicas=1), AuditPlan(STEPS), f"with {name}")
                with_right, with_seen = judge.agrees(third, self._writer(found)())
            except Error:
                continue
            other = self._request.against or "one replica"
            if with_right and not with_seen:
                return f"{name} trains as {other} does, so this side is wrong."
            if with_seen and not with_right:
                return f"{name} trains as this side does, so {other} is the odd one out."
        return None


def _docstring(sentence: str) -> str:
    text = sentence.replace("\\", "/").replace('"', "'")
    return (
        textwrap.fill(text, 96, break_on_hyphens=False)
        + "\n\nThis script fails for as long as that is so.\n"
    )
