"""Running a script with the recorder, and judging one such run by another."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from kerasect.errors import BadInput, Unavailable
from kerasect.inside.traces.comparing import Comparison, compare
from kerasect.inside.traces.differences import Difference
from kerasect.inside.traces.snapshots import Snapshot
from kerasect.model.cell import Cell
from kerasect.model.outcomes import FAILURES, AuditStatus
from kerasect.model.probe import AuditPlan, Probe, ScriptProbe
from kerasect.model.record import Record
from kerasect.results.store import Store
from kerasect.running.measurer import Measurer
from kerasect.text import clip

_TRAINS = re.compile(r"\.(fit|train_on_batch|apply_gradients)\(|optimizer\.(stateless_)?apply\(")
_JITTERS = (1, -1, 2, -2)
"""The control runs. They come in pairs that move the weights in opposite directions."""
_BEYOND_DOUBT = 10
"""A difference of this many allowances needs no second measurement of the noise."""


@dataclass(frozen=True)
class Run:
    """One recorded run of a script."""

    record: Record
    trace: list[Snapshot]

    @classmethod
    def of(cls, record: Record, store: Store) -> Run:
        """Read a record's trace."""
        lines = store.text(record.trace).splitlines()
        return cls(record, [msgspec.convert(json.loads(line), Snapshot) for line in lines])

    @property
    def steps(self) -> list[Snapshot]:
        """The snapshots of its training steps."""
        return [each for each in self.trace if each.moment == "step"]

    @property
    def failed(self) -> bool:
        """Whether the script ended badly, or stopped for want of something."""
        return self.record.outcome in FAILURES or bool(self.record.missing)

    @property
    def uses(self) -> set[str]:
        """The classes, options and calls that it was seen to use."""
        return {word for each in self.trace for word in each.uses}


def trains(probe: Probe) -> bool:
    """Whether this is a plain script whose code seems to train a model."""
    return type(probe) is ScriptProbe and not probe.uses_kit and bool(_TRAINS.search(probe.text))


def recorded(probe: Probe, plan: AuditPlan) -> ScriptProbe:
    """Return a script that runs with the recorder, and refuse anything else."""
    if type(probe) is not ScriptProbe or probe.uses_kit or probe.given.seed is None:
        raise BadInput(
            "Only a plain training script, with a fixed seed, can have its training compared.",
            "Name such a script, and leave out --no-seed.",
        )
    name = probe.name if probe.audit else f"the training of {probe.name}"
    return replace(probe, name=name, audit=plan)


def measure(measurer: Measurer, cells: Sequence[Cell], is_ours: bool = False) -> list[Run]:
    """Run recorded scripts side by side. Where one of our own cannot run, that is its result."""
    plans = measurer.plan([replace(cell, control=False) for cell in cells])
    records = measurer.records([(plan, 0) for plan in plans])
    # A crash may be chance, as when TensorFlow frees an iterator, so the second attempt counts.
    crashed = [at for at, record in enumerate(records) if record.outcome == "crash"]
    seconds = measurer.records([(plans[at], 1) for at in crashed])
    for at, second in zip(crashed, seconds, strict=True):
        records[at] = second
    runs = [Run.of(record, measurer.store) for record in records]
    for run, record in zip(runs, records, strict=True):
        lacks = record.missing and not (run.steps or is_ours)
        if record.outcome in ("unresolvable", "broken") or lacks:
            reason = record.missing or record.signature
            raise BadInput(f"The script cannot run with {record.combination}: {reason}.")
        if not (record.reusable or record.missing):
            evidence = measurer.store.text(record.evidence)[-1200:]
            raise Unavailable(f"No verdict: {record.signature}", evidence)
    return runs


class Reference:
    """The run that others are held to. Its rounding noise is measured when that first matters."""

    def __init__(
        self, measurer: Measurer, cell: Cell, run: Run, words: str, is_quick: bool = False
    ) -> None:
        """`words` name it in a sentence, as in "on one replica".

        If `is_quick`, nothing more is run, so that a difference may be mere rounding.
        """
        self._measurer, self._cell, self._words = measurer, cell, words
        self.run = run
        self._may_run = not is_quick
        self._controls: list[list[Snapshot]] = []

    def judge(self, other: Run) -> tuple[AuditStatus, Comparison]:
        """Return whether the other run trains the same, and the comparison that shows it."""
        own = self.run
        if not own.steps and not (other.steps and own.trace and not own.failed):
            return "inconclusive", Comparison(notes=[self._why_untrained()])
        found = self._beyond_noise(other)
        if found.differences:
            return "differs", found
        if other.failed and other.record.state != own.record.state and self._raised(other):
            found.differences, found.notes = [stop_of(other)], []
            return "differs", found
        self._note_endings(other, found)
        self._note_standstills(found)
        return "same" if found.steps and found.is_whole else "inconclusive", found

    def measure_noise(self) -> None:
        """Make all control runs now, after which `judge` runs nothing."""
        self._may_run = False
        self._add_controls(len(_JITTERS))

    def _beyond_noise(self, other: Run) -> Comparison:
        while True:
            found = compare(self.run.trace, other.trace, self._controls, self._words)
            is_clear = self._controls and found.excess >= _BEYOND_DOUBT
            if (
                not found.excess
                or is_clear
                or len(self._controls) == len(_JITTERS)
                or not self._may_run
            ):
                return found
            self._add_controls(2)

    def _add_controls(self, count: int) -> None:
        probe, jitters = self._cell.probe, _JITTERS[len(self._controls) :][:count]
        assert probe.audit
        plans = [replace(probe.audit, jitter=jitter) for jitter in jitters]
        cells = [replace(self._cell, probe=recorded(probe, plan)) for plan in plans]
        self._controls += [run.trace for run in measure(self._measurer, cells)]

    def _raised(self, other: Run) -> bool:
        """Whether it stopped in a call that works here. Elsewhere the fault may be the script's."""
        if other.record.outcome != "fail":
            return len(other.trace) < len(self.run.trace)
        last = other.trace[-1] if other.trace else None
        has_own_loop = any(each.call == "loop" for each in self.run.trace[len(other.trace) :])
        works_here = len(self.run.trace) >= len(other.trace)
        in_a_call = bool(last and last.moment == "raised")
        return works_here and (in_a_call or (has_own_loop and not other.record.missing))

    def _why_untrained(self) -> str:
        record = self.run.record
        if self.run.failed:
            how = str(record.reason or record.outcome).rstrip(".")
            return f"It fails {self._words} before its first step: {how}."
        return "No training step was seen: it never called fit, or an optimizer's apply."

    def _note_endings(self, other: Run, found: Comparison) -> None:
        """Say what lay beyond the end of the shorter trace."""
        shorter = min(self.run, other, key=lambda run: len(run.trace))
        if shorter.failed:
            how = str(shorter.record.missing or shorter.record.reason).rstrip(".")
            found.notes.append(f"Then, with its training undone, it fails: {how}.")
        if len(self.run.trace) != len(other.trace):
            found.notes.append("One run ended before the other.")
            found.is_whole = False
        elif shorter.trace and (shorter.failed or shorter.trace[-1].moment == "stopped"):
            ahead = shorter.trace[-1].ahead
            if ahead:
                calls = ", ".join(f"{call} at {at}" for at, call in ahead.items())
                found.notes.append(f"It did not get as far as {calls}.")
            if {"fit", "train_on_batch"} & {*ahead.values()} and not self._always_fails():
                found.is_whole = False

    def _note_standstills(self, found: Comparison) -> None:
        """Steps in which nothing is learned agree, whatever is wrong with those that follow."""
        assert self._cell.probe.audit
        steps = [each for each in found.compared if each.moment == "step"]
        moved = {each.fit for each in steps if any(r.kind == "update" for r in each.readings)}
        for each in steps:
            if each.step == self._cell.probe.audit.steps and each.fit not in moved:
                found.notes.append(
                    f"No weight had moved by step {each.step} of the {each.call} at {each.at}. "
                    "If its learning rate starts at 0, or it accumulates gradients, raise --steps."
                )
                found.is_whole = False

    def _always_fails(self) -> bool:
        """Whether its failure is its own, and does not come from our cutting its training short."""
        record = self.run.record
        if record.outcome != "fail" or record.missing or not self._may_run:
            return False
        untouched = replace(self._cell, probe=recorded(self._cell.probe, AuditPlan(steps=0)))
        return measure(self._measurer, [untouched])[0].record.state == record.state


def stop_of(run: Run) -> Difference:
    """Return the way in which a run has failed, as a difference."""
    outcome, signature = run.record.state
    name = str(signature if outcome == "fail" else outcome)
    last = run.trace[-1] if run.trace else None
    return Difference(
        fit=max(last.fit, 1) if last else 1,
        step=last.step + 1 if last else 1,
        at=last.at if last and last.moment == "raised" else run.record.raised_at,
        call=last.call if last and last.moment == "raised" else "loop",
        kind="raises",
        name=name,
        text=f"it stops with {clip(run.record.reason, 200) if outcome == 'fail' else name}",
    )
