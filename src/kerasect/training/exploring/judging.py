"""Running drawn trainings on two sides, many to a process, and judging them as `audit` does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kerasect.inside.traces.comparing import compare
from kerasect.inside.traces.differences import Difference, DifferenceKind
from kerasect.inside.traces.readings import ReadingKind
from kerasect.inside.traces.snapshots import Snapshot
from kerasect.model.cell import Cell
from kerasect.model.outcomes import AuditStatus
from kerasect.model.probe import AuditPlan, ScriptProbe
from kerasect.running.measurer import Measurer
from kerasect.text import digest
from kerasect.training import runs
from kerasect.training.runs import Reference, Run

STEPS = 4
_MOST_IN_A_PROCESS = 12
_MAIN = "import keras\nfrom _kerasect import training\n\ntraining.run_each(__file__, {names})\n"
_READINGS: dict[DifferenceKind, tuple[ReadingKind, ...]] = {
    "weight": ("update", "statistics", "optimizer"),
    "copies": ("update", "statistics", "optimizer"),
    "optimizer": ("optimizer",),
    "log": ("log",),
}
"""What cannot be looked at any more once every training differs in some kind of value."""


@dataclass(frozen=True)
class Side:
    """Where trainings run."""

    cell: Cell
    plan: AuditPlan
    words: str
    """It in a sentence, as in "on one replica"."""

    def cell_for(self, scripts: Sequence[str]) -> Cell:
        """The cell that records these scripts, one after another."""
        code = {f"model_{digest(script)[:8]}.py": script for script in scripts}
        main = _MAIN.format(names=[*code])
        files = {name: text.encode() for name, text in (code | {"main.py": main}).items()}
        imports = ("tensorflow",) if any("import tensorflow" in each for each in scripts) else ()
        probe = ScriptProbe(
            name="drawn models",
            script="main.py",
            code=files,
            imports=imports,
            shipped=True,
            audit=self.plan,
        )
        return replace(self.cell, probe=probe, control=False)


@dataclass(frozen=True)
class Verdict:
    """What came of one training."""

    status: AuditStatus
    differences: list[Difference]
    right: Run
    seen: Run
    reason: str = ""
    """Why it is inconclusive."""
    after_reload: bool = False
    """Whether it is the reloaded model that differs, from the one that was saved."""


@dataclass
class Judge:
    """Holds the runs of one side to those of another. No script runs twice on a side."""

    measurer: Measurer
    right: Side
    seen: Side
    ignored: set[DifferenceKind] = field(default_factory=set)
    """The kinds of difference that have been found already, and would hide others."""
    _runs: dict[tuple[str, str], Run] = field(default_factory=dict)

    def judge(self, scripts: Sequence[str], is_quick: bool = True) -> list[Verdict]:
        """Return a verdict on each script. A quick one has not measured the rounding noise."""
        if len(scripts) > self.measurer.executor.slots:  # Otherwise a core would wait.
            self._run(scripts, [self.right])
        else:
            self._run(scripts, [self.right, self.seen])
        self._run([s for s in scripts if not self._runs[self.right.words, s].failed], [self.seen])
        return [self._verdict(script, is_quick) for script in scripts]

    def agrees(self, third: Side, script: str) -> tuple[bool, bool]:
        """Return whether a third side trains as the right side does, and as the other does."""
        self._run([script], [third])
        reference = self._reference(third, script, is_quick=True)
        right, seen = (self._visible(side, script) for side in (self.right, self.seen))
        return reference.judge(right)[0] == "same", reference.judge(seen)[0] == "same"

    def _verdict(self, script: str, is_quick: bool) -> Verdict:
        right = self._visible(self.right, script)
        seen = right if right.failed else self._visible(self.seen, script)
        alone = right if self.seen.plan.across == "replicas" else seen
        is_ours = self.seen.plan.across == "replicas" or not right.failed
        if is_ours and "load_model(" in script and (lost := _lost_by_reload(alone)):
            return Verdict("differs", lost, alone, alone, after_reload=True)
        if right.failed or not right.steps:
            return Verdict("inconclusive", [], right, seen, str(right.record.reason))
        status, found = self._reference(self.right, script, is_quick).judge(seen)
        if status != "differs" and seen.failed:  # The script is ours, and has no fault of its own.
            return Verdict("differs", [runs.stop_of(seen)], right, seen)
        return Verdict(status, found.differences, right, seen, " ".join(found.notes))

    def _reference(self, side: Side, script: str, is_quick: bool) -> Reference:
        cell, run = side.cell_for([script]), self._visible(side, script)
        return Reference(self.measurer, cell, run, side.words, is_quick)

    def _visible(self, side: Side, script: str) -> Run:
        run = self._runs[side.words, script]
        hidden = {kind for each in self.ignored for kind in _READINGS.get(each, ())}
        trace = [
            replace(
                snapshot,
                readings=[each for each in snapshot.readings if each.kind not in hidden],
                shared_draws=[] if "draws" in self.ignored else snapshot.shared_draws,
            )
            for snapshot in run.trace
        ]
        return Run(run.record, trace)

    def _run(self, scripts: Sequence[str], sides: Sequence[Side]) -> None:
        """A script that fails, hangs or crashes ends its process, so those after it run again."""
        slots = max(1, self.measurer.executor.slots // len(sides))
        while batches := [each for side in sides for each in self._batches(side, scripts, slots)]:
            cells = [side.cell_for(batch) for side, batch in batches]
            for (side, batch), run in zip(
                batches, runs.measure(self.measurer, cells, is_ours=True), strict=True
            ):
                for script, own in zip(batch, _split(run), strict=False):
                    self._runs[side.words, script] = own

    def _batches(
        self, side: Side, scripts: Sequence[str], slots: int
    ) -> Iterator[tuple[Side, list[str]]]:
        todo = [each for each in dict.fromkeys(scripts) if (side.words, each) not in self._runs]
        count = max(min(slots, len(todo)), math.ceil(len(todo) / _MOST_IN_A_PROCESS))
        return ((side, todo[start::count]) for start in range(count))


def _split(run: Run) -> Iterator[Run]:
    """The run of each script that a process began. Only the last can have failed."""
    passed = replace(run.record, outcome="pass", signature=None, message=None, missing=None)
    trace: list[Snapshot] = []
    for snapshot in run.trace:
        if snapshot.moment == "ended":
            yield Run(passed, trace)
            trace = []
        else:
            trace.append(snapshot)
    yield Run(run.record, trace)


def _lost_by_reload(run: Run) -> list[Difference]:
    """The second fit is the saved model's own, and the third is the loaded model's."""
    first_failed = any(each.moment == "raised" and each.fit == 1 for each in run.trace)
    if run.failed:
        return [runs.stop_of(run)] if run.steps and not first_failed else []
    names = {each.name for step in run.steps if step.fit == 2 for each in step.readings}
    saved, loaded = ([_by_name(s, names) for s in run.steps if s.fit == fit] for fit in (2, 3))
    return compare(saved, loaded, [], "before saving").differences


def _by_name(snapshot: Snapshot, saved: set[str]) -> Snapshot:
    """A loaded model's weights are new variables with the old names, or with the ends of those."""

    def key(name: str) -> str:
        return min(
            (each for each in saved if f"/{each}".endswith(f"/{name}")), key=len, default=name
        )

    kept = (each for each in snapshot.readings if each.kind in ("update", "statistics", "log"))
    readings = [replace(each, key=key(each.name)) for each in kept]
    return replace(snapshot, at="", readings=readings, shared_draws=[])
