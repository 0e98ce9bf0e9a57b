"""Bisecting every change in a results folder that no stored bisection explains."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from kerasect import places
from kerasect.advice import changes
from kerasect.api import stores
from kerasect.api.bisect import bisect
from kerasect.api.requests import BisectAllRequest, BisectRequest, Running
from kerasect.errors import Error
from kerasect.model.answers import Bisection, OnProgress, Progress
from kerasect.report.bisection import worded_by_outcomes


def pending(request: BisectAllRequest, progress: OnProgress) -> list[BisectRequest]:
    """The bisections that are still to do, the most telling first."""
    source = stores.existing(request.source, progress)
    target = stores.store_at(request.results or places.user_results(), progress)
    done = [*source.bisections(), *target.bisections()]
    steps = changes.steps(source.records)
    return [_asked(s, request) for s in steps if not any(map(s.is_explained_by, done))]


def bisect_each(asked: list[BisectRequest], progress: OnProgress) -> Iterator[Bisection | None]:
    """None stands for one that could not be run, which does not stop the rest."""
    for number, each in enumerate(asked, 1):
        ends = f"{each.package} {each.good} and {each.bad}"
        progress(Progress("remark", f"{number} of {len(asked)}: {each.probe}, between {ends}"))
        try:
            answer = in_plain_words(bisect(each, progress))
            stores.store_at(each.results or places.user_results(), progress).add_bisection(answer)
            yield answer
        except Error as problem:
            progress(Progress("warning", f"could not bisect {each.probe}: {problem.message}"))
            yield None


def in_plain_words(answer: Bisection) -> Bisection:
    """Nobody has called an end good here, so the outcomes decide what a commit did."""
    changed = list(map(worded_by_outcomes, answer.changes))
    return dataclasses.replace(answer, changes=changed, comment="")


def _asked(step: changes.Step, request: BisectAllRequest) -> BisectRequest:
    record = step.newer
    good, bad = step.releases[::-1] if record.outcome == "pass" else step.releases
    options = {each.name: getattr(request, each.name) for each in dataclasses.fields(Running)}
    options |= {"probe": record.probe_label, "package": step.package, "good": good, "bad": bad}
    options |= {"backend": record.backend, "devices": record.devices, "replicas": record.replicas}
    if step.package != "keras":
        options["keras"] = record.keras
    else:
        options["repo"] = request.repo
        # Old Keras needs a JAX or PyTorch of its time, which the search finds by itself.
        if record.backend == "tensorflow" or step.older.backend_version == record.backend_version:
            options[record.backend] = record.backend_version
    return BisectRequest.of(options)
